import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.improving import MENDED, engine, proposed
from tests.support.leaks import in_git
from tests.support.machine import lacking
from tests.support.made_up import shaped_key
from tests.support.roles import asked
from tests.support.scripted_model import in_turn, tool_call

pytestmark = pytest.mark.long

DEMO = "blueprints/demo"
MEND = f"sed -i s/abs// {DEMO}/agent.py"
BREAK = f"sed -i s/abs/-abs/ {DEMO}/agent.py"
KEY = shaped_key("command")


def declaring(intent):
    return f"printf {shlex.quote(intent)} > {DEMO}/intents/mine.yaml"


def test_its_edits_and_its_intent_become_the_candidate(agent, model, sealed_home):
    agent.commit({"old.txt": "Old.", "gone.txt": "Gone.", "/.gitignore": "*.log\nlib/"})
    (sealed_home / "login").write_text("mine")
    fetch = (
        f"import urllib.request as web; web.urlopen('{model.url}/chat/completions', b'{{\"messages\": []}}')"
    )
    steps = [
        'test "$(cat ~/login)" = mine && echo kept > ~/state',
        shlex.join([sys.executable, "-c", fetch]),
        f"{MEND}; git mv {DEMO}/old.txt {DEMO}/new.txt; git commit -qam Mine; rm {DEMO}/gone.txt",
        f"mkdir {DEMO}/__pycache__; touch {DEMO}/__pycache__/a.pyc {DEMO}/a.log {DEMO}/evals/.cache NOTES.md",
        f"mkdir {DEMO}/lib; touch {DEMO}/lib/added.py {DEMO}/lib/lost.py; git add -f {DEMO}/lib/added.py",
        declaring("kind: fix\nsummary: Sign it\nunseen_share: 0\nscope: [x]\ntargets: {tags: [none]}"),
    ]
    model.script = engine(None, agent="ok")
    done = agent.cli("propose", "--proposer", f"set -e; {'; '.join(steps)}")
    assert (done.out, (sealed_home / "state").read_text()) == ("rc/sign-it\n", "kept\n")
    assert [line for line in done.err.splitlines() if line.startswith("Left out")] == [
        f"Left out, as ignored by git: {DEMO}/lib/lost.py.",
        f"Left out, as new and hidden: {DEMO}/evals/.cache.",
        "Left out, as no part of demo: NOTES.md.",
    ]
    gated = agent.gate("rc/sign-it")
    assert (gated.verdict, gated.json["intent"]["unseen_share"]) == (["promote"], 0.25)
    assert gated.json["intent"]["scope"] == ["agent.py", "gone.txt", "lib/added.py", "new.txt", "old.txt"]


def test_evolve_briefs_it_on_the_diagnosis_the_failures_and_earlier_attempts(agent, sealed_home):
    second_time = 'grep -q "Earlier attempts" "$SELFRELEASE_BRIEF"'
    command = f'cp "$SELFRELEASE_BRIEF" ~/brief; if {second_time}; then {MEND}; else {BREAK}; fi; '
    command += declaring("kind: refactor\nsummary: Tidy\n")
    rounds = agent.cli("evolve", "--json", "--quick", "--proposer", command).json["rounds"]
    assert [(each["verdict"], each["intent"]["kind"]) for each in rounds] == [
        ("discard", "fix"),
        ("promote", "fix"),
    ]
    brief = (sealed_home / "brief").read_text()
    parts = (
        "`wrong_sign`, in 100%",
        "a minus in",
        "+    return str(-abs(",
        "input: please double the number -",
    )
    assert [part for part in parts if part not in brief] == []


def test_it_needs_no_model_of_ours_and_can_run_the_cases_of_its_copy(agent, monkeypatch):
    monkeypatch.delenv("SELFRELEASE_MODEL")
    run = f"{agent.command} run --json | grep -c '\"passed\": false'"
    branch = proposed(agent, "--proposer", f'test "$({run})" -gt 0 && {MEND} && test "$({run})" = 0')
    assert (branch, agent.gate(branch).verdict) == ("rc/mend-failing-cases", ["promote"])


def test_a_request_is_its_task_and_the_examples_become_cases(kb):
    write = f"printf 'def triple(n):\\n    return 3 * n\\n' > {DEMO}/functions/triple.py"
    command = f'test "$(grep -c -e "Triple it" -e "triple(2) == 6" "$SELFRELEASE_BRIEF")" = 2 && {write}'
    done = kb.gate(proposed(kb, "Triple it", "--example", "triple(2) == 6", "--proposer", command))
    assert (done.verdict, done.json["intent"]["kind"], len(done.flips["fixed"])) == (
        ["promote"],
        "feature",
        1,
    )


@pytest.mark.parametrize("source", ["def triple(n): return 6", "pass"])
def test_no_kind_of_intent_gets_code_past_an_example(kb, source):
    command = f"echo '{source}' > {DEMO}/functions/triple.py; " + declaring("kind: refactor\nsummary: Add it")
    done = kb.cli(
        "propose",
        "Triple it",
        "--example",
        "triple(2) == 6",
        "--example",
        "triple(1) == 3",
        "--proposer",
        command,
    )
    assert (done.code, "The code fails an example" in done.err, "rc/" in kb.refs()) == (1, True, False)


def test_an_intent_that_cannot_be_read_does_not_lose_the_work(agent):
    done = agent.cli("propose", "Keep it", "--proposer", f"{MEND}; {declaring('summary: fix: the sign')}")
    assert (done.out, "Its intent is not used" in done.err) == ("rc/keep-it\n", True)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{MEND}; echo Out of credit; exit 7", "It exited with code 7. Its output ends: Out of credit"),
        ("no-such-agent", "not found"),
        ("true", "No file was changed"),
        (f"{MEND}; echo 'scorer: contains' > {DEMO}/evals/gate.yaml", "what judges"),
        (f"{MEND}; rm {DEMO}/evals/cases/n.jsonl", "what judges"),
        (f"{MEND}; echo 'main: other' > selfrelease.yaml", "what judges"),
        (f"{MEND}; echo {KEY} > {DEMO}/key.txt", "credential"),
        ('rm -rf "$PWD"', "what judges"),
    ],
    ids=["crash", "missing", "no edit", "policy", "cases", "settings", "key", "all gone"],
)
def test_a_command_that_goes_wrong_moves_no_ref(agent, command, message):
    before, done = agent.refs(), agent.cli("propose", "Keep the sign", "--proposer", command)
    assert (done.code, done.out, agent.refs()) == (1, "", before)
    assert (message in done.err, "Its output and its edits are in" in done.err) == (True, True)
    assert KEY not in in_git(agent) + done.err


def test_a_command_that_hangs_is_stopped_with_its_children(agent, sandbox):
    marker = f"600.{os.getpid()}"
    command = f"{MEND}; sleep {marker} & sleep {marker}"
    before, done = (
        agent.refs(),
        agent.cli("propose", "Mend", *sandbox, "--proposer", command, "--proposer-timeout", 1),
    )
    assert (done.code, agent.refs(), "stopped after 1 second" in done.err) == (1, before, True)
    assert subprocess.run(["pgrep", "-f", f"^sleep {marker}"], capture_output=True).stdout == b""


def test_a_program_that_is_installed_in_the_checkout_still_starts(agent, sandbox, monkeypatch):
    agent.commit({"/.gitignore": ".venv"})
    agent.write({"/.venv/pyvenv.cfg": "", "/.venv/bin/mender": f"#!/bin/sh\n{MEND}\n"})
    agent.path("/.venv/bin/mender").chmod(0o755)
    monkeypatch.setenv("PATH", f"{agent.path('/.venv/bin')}:{os.environ['PATH']}")
    assert proposed(agent, "Mend", *sandbox, "--proposer", "mender") == "rc/mend"


def test_mini_swe_agent_mends_the_agent_by_the_line_in_the_manual(agent, model, monkeypatch):
    if not shutil.which("mini"):
        lacking("mini-swe-agent is not installed")
    manual = (Path(__file__).parents[2] / "docs/coding-agents.md").read_text()
    [line] = re.findall(r"--proposer '(.*\bmini .*)'", manual)
    # Without these, LiteLLM would download a price list, and mini would stop at a model that has no price.
    variables = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "MSWEA_COST_TRACKING": "ignore_errors"}
    variables |= {"MSWEA_CONFIGURED": "true", "MSWEA_MODEL_NAME": "openai/scripted", "OPENAI_API_KEY": "none"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    steps = ['cat "$SELFRELEASE_BRIEF"', MEND, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
    model.script = engine(None, agent=in_turn(*(tool_call("bash", command=step) for step in steps)))
    done = agent.cli("evolve", "--json", "--quick", "--proposer", line)
    assert done.json["releases"] == ["demo/v1"], done.json["stopped"]
    assert "wrong_sign" in json.dumps(asked(model, "agent")[1].body)
    assert agent.path("agent.py").read_text() == MENDED.replace(
        "int(text.split()[-1])", "(int(text.split()[-1]))"
    )
