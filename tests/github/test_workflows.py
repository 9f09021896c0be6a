import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from selfrelease import Agent, AgentResult
from selfrelease.github.setup import WORKFLOWS, workflow_files
from tests.support.actions import REPOSITORY, Actions, CommentApi
from tests.support.agents import cases, obedient, prompt
from tests.support.credentials import credential
from tests.support.improving import CASES, MENDED, NEGATED, UNSIGNED, engine, rewriting
from tests.support.knowledge_base import BREAK, FIX
from tests.support.machine import lacking
from tests.support.remote import Remote
from tests.support.scripted_model import error

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[2]
HALF_MENDED = (
    "def answer(text):\n    n = int(text.split()[-1])\n    return str(2 * (abs(n) if n % 2 else n))\n"
)
EVERY_WAY = [word for way in WORKFLOWS for word in ("--github", way)]


@pytest.fixture
def api():
    with CommentApi() as server:
        yield server
        server.shutdown()


def on_github(kb, api):
    assert kb.cli("init", *EVERY_WAY).code == 0
    remote = Remote(kb)
    return remote, Actions(remote, api)


def pushed(kb, files, name="change", **declared):
    branch = kb.candidate(files, name=name, **declared)
    kb.git("push", "origin", branch)
    return {
        "workflow_run": {"event": "push", "head_branch": branch, "head_repository": {"full_name": REPOSITORY}}
    }


def pull_request(kb, files, name="change", source=REPOSITORY):
    commit = kb.tip(kb.candidate(files, name=name))
    kb.git("push", "origin", f"{commit}:refs/pull/{name}/head")
    return {"pull_request": {"number": 7, "head": {"sha": commit, "repo": {"full_name": source}}}}


def codes(jobs):
    return [job.code for job in jobs.values()]


def test_release_discards_holds_and_promotes(kb, api):
    remote, actions = on_github(kb, api)
    main = remote.tip()
    jobs = actions.run("release", "workflow_run", pushed(kb, BREAK, "bad$(id)"))
    assert (codes(jobs), "Discard" in jobs["apply"].summary) == ([0, 1], True)

    event = pushed(kb, {**FIX, "/.github/workflows/selfrelease-release.yml": "the candidate's own copy"})
    jobs = actions.run("release", "workflow_run", event)
    assert (codes(jobs), "approval" in jobs["apply"].summary, remote.tip()) == ([0, 3], True, main)

    inputs = {"branch": "rc/change", "approve": kb.tip("rc/change")}
    assert codes(actions.run("release", "workflow_dispatch", inputs=inputs)) == [0, 0]
    assert (remote.tip("demo/v1"), "rc/" in remote.refs()) == (remote.tip(), False)
    assert [subject.split()[0] for subject in remote.subjects()] == ["Promote", "Discard"]


def test_a_forks_signal_starts_nothing(kb, api):
    _, actions = on_github(kb, api)
    event = pushed(kb, FIX)
    event["workflow_run"]["head_repository"]["full_name"] = "elsewhere/agent"
    assert actions.run("release", "workflow_run", event) == {}


def test_check_keeps_one_comment_up_to_date_and_serves_the_merge_queue(kb, api):
    remote, actions = on_github(kb, api)
    main = remote.tip()
    for _ in range(100):
        api.add("<!-- selfrelease -->\nPromote", "User")
    assert codes(actions.run("check", "pull_request", pull_request(kb, BREAK, "bad"))) == [0, 1]
    assert "Discard" in api.comments[100]["body"]
    event = pull_request(kb, FIX)
    assert codes(actions.run("check", "pull_request", event)) == [0, 0]
    assert ("Promote" in api.comments[100]["body"], len(api.comments)) == (True, 101)
    queued = {"merge_group": {"head_sha": event["pull_request"]["head"]["sha"]}}
    assert codes(actions.run("check", "merge_group", queued)) == [0, 0]
    assert (remote.tip(), len(remote.subjects())) == (main, 2)


def test_a_team_releases_deploys_overrides_and_rolls_back(empty, api, model, tmp_path):
    kb, model.script = empty, obedient
    kb.commit({**prompt("Now fail 0."), **cases(2)})
    assert kb.cli("init", "--github", "check").code == 0
    [deploy] = re.findall(
        r"^```yaml\n(.*?)^```", (ROOT / "docs/releasing.md").read_text(), re.MULTILINE | re.DOTALL
    )
    workflow = "/.github/workflows/selfrelease-check.yml"
    script = f'#!/bin/sh\nrm -rf {tmp_path}/live && cp -r "$1" {tmp_path}/live\n'
    kb.commit(
        {workflow: kb.path(workflow).read_text() + deploy.replace("./deploy", "sh deploy"), "/deploy": script}
    )
    remote = Remote(kb)
    actions = Actions(remote, api)

    def lands(branch, **labelled):
        kb.git("push", "-q", "origin", branch)
        head = {"sha": kb.tip(branch), "repo": {"full_name": REPOSITORY}}
        event = {"pull_request": {"number": 7, "title": "Stop $(the) bleeding", "head": head}}
        if labelled:
            assert codes(actions.run("check", "pull_request", event)) == [0, 3]
        assert codes(actions.run("check", "pull_request", event | labelled)) == [0, 0]
        kb.merge(branch)
        kb.git("push", "-q", "origin", "main")
        return actions.run("check", "push")

    branch = kb.pull_request(prompt("Answer."))
    assert codes(lands(branch)) == [0, 0, 0]
    calls = len(model.requests)
    assert (codes(actions.run("check", "push")), len(model.requests)) == ([0, 0], calls)
    assert (remote.tip("demo/v1"), Agent.load(tmp_path / "live").run(0).release) == (remote.tip(), "demo/v1")

    model.script = lambda request: error(503)
    jobs = lands(kb.pull_request(prompt("Now fail 1."), "hotfix"), label={"name": "selfrelease-override"})
    assert (codes(jobs), Agent.load(tmp_path / "live").release) == ([0, 0, 0], "demo/v2")
    assert all(words in jobs["tag"].summary for words in ("untested", "maintainer on GitHub", "bleeding"))

    model.script = obedient
    assert codes(actions.run("check", "push")) == [0, 1]
    kb.git("fetch", "-q", "origin")
    assert kb.statuses() == {"demo/v1": "passed", "demo/v2": "failed"}
    assert [kb.cli("verify", *flags).code for flags in ([], ["--deployed", tmp_path / "live"])] == [1, 1]

    assert codes(lands(kb.cli("rollback", "--branch").out.strip())) == [0, 0, 0]
    assert Agent.load(tmp_path / "live").run(1) == AgentResult("ok", "demo/v3")
    clone = remote.clone()
    assert [clone.cli("verify", *flags).code for flags in ([], ["--deployed", tmp_path / "live"])] == [0, 0]


def test_a_fork_that_may_not_comment_still_gets_its_verdict(kb, api):
    remote, actions = on_github(kb, api)
    api.forbidden = True
    job = actions.run("check", "pull_request", pull_request(kb, FIX, source="elsewhere/agent"))["verdict"]
    assert (job.code, "Promote" in job.summary, "403" in job.log) == (0, True, True)
    assert (api.comments, "audit" in remote.refs()) == ([], False)


def test_a_check_that_could_not_run_fails(kb, api):
    _, actions = on_github(kb, api)
    assert codes(actions.run("check", "pull_request", pull_request(kb, {"evals/cases/x.jsonl": "{"}))) == [
        1,
        1,
    ]


def test_a_credential_holds_the_release_until_a_person_clears_it(kb, api):
    remote, actions = on_github(kb, api)
    event = pushed(kb, {**FIX, "data/sample.txt": credential()})
    jobs = actions.run("release", "workflow_run", event)
    assert (codes(jobs), any(credential() in job.log + job.summary for job in jobs.values())) == (
        [0, 3],
        False,
    )
    inputs = {"branch": "rc/change", "not_secret": "blueprints/demo/data/sample.txt:1"}
    assert codes(actions.run("release", "workflow_dispatch", inputs=inputs)) == [0, 0]
    assert remote.tip("demo/v1") == remote.tip()


def test_mains_replies_are_not_bought_again_by_the_next_run(empty, api, model):
    empty.commit({"prompts/system.md": "One.", "evals/cases/a.jsonl": [{"input": "a", "expected": "ok"}]})
    _, actions = on_github(empty, api)
    for name, files in {"two": {"prompts/system.md": "two"}, "three": {"notes.py": "# Three."}}.items():
        bought = len(model.requests)
        event = pushed(empty, files, name, kind="refactor")
        assert codes(actions.run("release", "workflow_run", event)) == [0, 0]
        empty.git("pull", "-q", "origin", "main")
    assert (len(model.requests), empty.path("notes.py").exists()) == (bought, True)


def test_evolve_releases_from_a_job_that_cannot_write(empty, api, model):
    empty.commit(
        {"blueprint.yaml": "entry: agent:answer", "agent.py": UNSIGNED, "evals/cases/n.jsonl": CASES}
    )
    model.script = engine(rewriting(NEGATED, HALF_MENDED, MENDED))
    remote, actions = on_github(empty, api)
    assert codes(actions.run("evolve", "schedule")) == [0, 0]
    assert remote.git("show", "main:blueprints/demo/agent.py") + "\n" == MENDED
    assert (remote.tip("demo/v2"), len(remote.subjects())) == (remote.tip(), 3)
    assert codes(actions.run("evolve", "schedule")) == [0, 0]
    assert remote.clone().cli("verify").code == 0


def test_a_run_of_evolve_that_holds_more_than_releases_is_refused(kb, api, model, tmp_path):
    kb.commit(FIX)
    remote, _ = on_github(kb, api)
    main = remote.tip()
    kb.commit({"/README.md": "Slipped in.\n"})
    assert kb.cli("evolve", "--out", tmp_path / "out").code == 0
    done = remote.clone().cli("apply", tmp_path / "out", "--push", "origin")
    assert (done.code, "unpublished" in done.err, remote.tip()) == (3, True, main)
    kb.git("branch", "selfrelease/start", main)
    kb.git("bundle", "create", tmp_path / "out/evolved.bundle", "--branches", "HEAD")
    done = remote.clone().cli("apply", tmp_path / "out", "--push", "origin")
    assert ("no unaided release" in done.complaint, remote.tip()) == (True, main)


def test_no_job_has_both_a_write_credential_and_the_key():
    for text in workflow_files(WORKFLOWS, "main", "demo", None).values():
        for job in yaml.safe_load(text)["jobs"].values():
            steps = yaml.safe_dump(job["steps"], width=1000)
            runs_cases = any(
                word in steps
                for word in (
                    "OPENAI_API_KEY",
                    "selfrelease gate",
                    "selfrelease evolve",
                    "selfrelease release",
                )
            )
            assert not (runs_cases and "write" in job["permissions"].values())


def test_this_repository_runs_the_workflows_that_init_writes():
    for path, text in workflow_files(["release", "check"], "main", "triage", "./").items():
        assert (ROOT / path).read_bytes() == text


@pytest.mark.parametrize("action", [[], ["--action", "example/selfrelease@" + "a1" * 20]])
@pytest.mark.parametrize("linter", [["actionlint"], ["zizmor", "--offline", "."]], ids=lambda words: words[0])
def test_the_linters_accept_what_init_writes(empty, action, linter):
    program = shutil.which(linter[0], path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    if not program:
        lacking(f"{linter[0]} is not installed")
    assert empty.cli("init", *EVERY_WAY, *action).code == 0
    shutil.copy(ROOT / ".github/actionlint.yaml", empty.path("/.github"))
    done = subprocess.run([program, *linter[1:]], cwd=empty.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
