import json
import socket

import pytest

from selfrelease.scoring.taxonomy import Taxonomy
from tests.support.improving import (
    FINDING,
    MENDED,
    NEGATED,
    SCRIPT,
    UNSIGNED,
    engine,
    finish,
    note,
    proposed,
    rewriting,
)
from tests.support.roles import asked, fenced
from tests.support.scripted_model import call, error, in_turn, tool_call, tool_calls


def diagnosis_with(agent, model, *scripts):
    model.script = engine(rewriting(MENDED), diagnoser=in_turn(*map(fenced, scripts)))
    assert agent.gate(proposed(agent)).verdict == ["promote"]
    return note(agent, "diagnosis.json")


def test_the_scripts_output_is_the_diagnosis(agent, model):
    agent.commit({"evals/gate.yaml": "unseen_share: 0"})
    diagnosis = diagnosis_with(agent, model, SCRIPT)
    [pattern] = diagnosis["patterns"]
    assert (pattern["symptom"], pattern["trigger"], pattern["prevalence"]) == (
        "wrong_sign",
        "a minus in 6 inputs",
        1,
    )
    assert (len(pattern["representatives"]), diagnosis["fell_back"]) == (3, None)
    assert "a minus in 6 inputs" in asked(model, "synthesizer")[0].last


def test_a_script_that_fails_goes_back_with_its_error(agent, model):
    assert (
        diagnosis_with(agent, model, "def diagnose(records):\n    return 1 / 0", SCRIPT)["fell_back"] is None
    )
    assert "ZeroDivisionError: division by zero at _script.py:2" in asked(model, "diagnoser")[1].last


@pytest.mark.parametrize(
    "body", ["return {'a': 1}", "return [{'symptom': 'wrong_sign', 'trigger': '', 'cases': ['made-up']}]"]
)
def test_plain_counts_stand_in_for_a_script_that_keeps_failing(agent, model, body):
    diagnosis = diagnosis_with(agent, model, f"def diagnose(records):\n    {body}")
    assert "in 3 attempts" in diagnosis["fell_back"]
    assert len(asked(model, "diagnoser")) == 3
    assert diagnosis["patterns"][0]["trigger"] == FINDING["description"]


@pytest.mark.parametrize("role", ["critic", "diagnoser"])
def test_a_role_that_is_refused_does_not_end_the_round(agent, model, role):
    model.script = engine(rewriting(MENDED), **{role: error(400, "The content filter stopped it")})
    assert agent.gate(proposed(agent)).verdict == ["promote"]
    assert note(agent, "diagnosis.json")["patterns"][0]["prevalence"] == 1


def test_the_script_gets_none_of_what_the_agent_is_granted(agent, model, monkeypatch):
    monkeypatch.setenv("AGENT_TOKEN", "secret-value")
    agent.commit({"evals/gate.yaml": "network: true\npublish_live_data: true\nenv: [AGENT_TOKEN]"})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        reaching = [
            "import os; os.environ['AGENT_TOKEN']",
            f"import socket; socket.create_connection({listener.getsockname()})",
            "import agent",
        ]
        scripts = [SCRIPT.replace("    failed =", f"    {line}\n    failed =") for line in reaching]
        assert "in 3 attempts" in diagnosis_with(agent, model, *scripts)["fell_back"]


def test_the_taxonomy_outlives_a_discard_and_a_clone(agent, model, tmp_path):
    model.script = engine(rewriting(NEGATED))
    agent.gate(proposed(agent))
    agent.git("clone", "-q", ".", tmp_path / "clone")
    clone = type(agent)(tmp_path / "clone")
    model.requests.clear()
    model.script = engine(rewriting(MENDED), critic={**FINDING, "symptom": "The signs incorrect"})
    clone.gate(proposed(clone))
    assert 'Labels in use: ["wrong_sign"]' in asked(model, "critic")[0].system
    assert note(clone, "taxonomy.json") == {"labels": ["wrong_sign"]}


def test_a_hard_scorer_overrides_the_critic(agent, model):
    model.script = engine(rewriting(MENDED), critic={**FINDING, "passed": True})
    assert agent.gate(proposed(agent)).verdict == ["promote"]
    assert '"passed": false, "symptom": "wrong_sign"' in note(agent, "critic.jsonl")


def test_only_true_duplicates_are_merged():
    labels = [
        "Missing date",
        "missing-dates",
        "noDate",
        "missing data",
        "too long",
        "too short",
        "Wrong format",
        "incorrect formatting",
        "format is wrong",
        "positive_labelled_negative",
        "negative_labelled_positive",
        "usd_to_eur",
        "eur_to_usd",
    ]
    assert Taxonomy(labels).labels == [
        "missing_date",
        "missing_data",
        "too_long",
        "too_short",
        "wrong_format",
        *labels[-4:],
    ]


def test_the_critic_of_failures_is_blind_but_the_synthesizer_is_told_the_line(agent, model):
    agent.commit({"agent.py": "def answer(text):\n    return 1 / 0  # MARKER\n"})
    proposed(agent)
    assert not any("MARKER" in each.text or "agent.py" in each.text for each in asked(model, "critic"))
    assert "at agent.py:2 in answer" in asked(model, "synthesizer")[0].last


def test_what_does_not_fit_the_context_is_fetched(agent, model):
    filler = "".join(f"def unused_{number}():\n    return {number}\n" for number in range(400))
    cases = [{"input": f"{'words ' * 300}{-number}", "expected": str(-2 * number)} for number in range(1, 30)]
    agent.commit(
        {
            "/selfrelease.yaml": "engine: {context_characters: 9000}",
            "agent.py": filler + UNSIGNED + filler,
            **{f"module_{number}.py": filler for number in range(20)},
            "evals/cases/n.jsonl": cases,
        }
    )
    reads = (tool_call("read", path="agent.py", line=line) for line in range(1, 900, 100))
    mend = tool_calls(call("edit", path="agent.py", old="abs(", new="("), finish())
    model.script = engine(
        in_turn(
            *reads, tool_call("search", pattern=r"ABS\("), tool_call("read", path="(brief)", line=30), mend
        )
    )
    assert agent.gate(proposed(agent)).verdict == ["promote"]
    prompts = asked(model, "diagnoser") + asked(model, "synthesizer")
    assert max(len(json.dumps(each.body["messages"])) for each in prompts) <= 9100
    first, *_, last = asked(model, "synthesizer")
    assert all(
        part in first.last for part in ("there to read or search: ", "This goes on in the file (brief)")
    )
    assert "(It goes on at line " in asked(model, "synthesizer")[1].last
    assert (last.results[0], last.results[-2][:14]) == (
        "(This result was dropped to make room.)",
        "agent.py:802: ",
    )


SIX_CALLS = """
import json
from openai import OpenAI

def answer(text):
    turns = [{"role": "system", "content": "Look things up."}, {"role": "user", "content": text}]
    for number in range(7):
        reply = OpenAI().chat.completions.create(model="m", messages=turns).choices[0].message
        turns.append(reply.model_dump(exclude_none=True))
        seen = f"{'long ' * 300}result number {number}"
        if reply.tool_calls:
            turns.append({"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": seen})
        else:
            turns.append({"role": "user", "content": f"Observation: {seen}"})
    return "no idea"
"""


def test_the_synthesizer_sees_the_whole_trace_with_each_step_once(agent, model):
    agent.commit({"agent.py": SIX_CALLS, "evals/cases/n.jsonl": [{"input": "1", "expected": "2"}]})

    def by_both_means(request):
        turns = len(request.body["messages"])
        return tool_call("look", page=turns) if turns < 8 else f"Action: look {turns}"

    model.script = engine(rewriting(MENDED), agent=by_both_means)
    proposed(agent)
    trace = asked(model, "synthesizer")[0].last.partition("# Runs that fail")[2]
    steps = ["system: Look things up.", *(f"{'long ' * 300}result number {n}" for n in range(6)), "look 14"]
    assert [trace.count(step) for step in steps] == [1] * 8
    assert sorted(steps, key=trace.index) == steps
    assert trace.count('tool call: look({"page": 4})') == 1
