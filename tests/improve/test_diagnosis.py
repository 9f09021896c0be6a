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
    note,
    plan,
    proposed,
    rewriting,
    synthesizer,
)
from tests.support.roles import asked, fenced
from tests.support.scripted_model import in_turn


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
    assert "ZeroDivisionError: division by zero at diagnostic.py:2" in asked(model, "diagnoser")[1].last


@pytest.mark.parametrize(
    "body", ["return {'a': 1}", "return [{'symptom': 'wrong_sign', 'trigger': '', 'cases': ['made-up']}]"]
)
def test_plain_counts_stand_in_for_a_script_that_keeps_failing(agent, model, body):
    diagnosis = diagnosis_with(agent, model, f"def diagnose(records):\n    {body}")
    assert "failed 3 times" in diagnosis["fell_back"]
    assert len(asked(model, "diagnoser")) == 3
    assert diagnosis["patterns"][0]["trigger"] == FINDING["description"]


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
        assert "failed 3 times" in diagnosis_with(agent, model, *scripts)["fell_back"]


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
    ]
    assert Taxonomy(labels).labels == [
        "missing_date",
        "missing_data",
        "too_long",
        "too_short",
        "wrong_format",
    ]


def test_the_critic_of_failures_is_blind_but_the_synthesizer_is_told_the_line(agent, model):
    agent.commit({"agent.py": "def answer(text):\n    return 1 / 0  # MARKER\n"})
    proposed(agent)
    assert not any("MARKER" in each.text or "agent.py" in each.text for each in asked(model, "critic"))
    assert "at agent.py:2 in answer" in asked(model, "synthesizer")[0].last


def test_a_large_blueprint_and_suite_fit_the_budget_by_selection(agent, model):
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
    model.script = engine(synthesizer([plan("patch agent.py")], [{"search": "abs(", "replace": "("}]))
    assert agent.gate(proposed(agent)).verdict == ["promote"]
    prompts = asked(model, "diagnoser") + asked(model, "synthesizer")
    assert max(len(each.system + each.last) for each in prompts) <= 9000
    brief = asked(model, "synthesizer")[0].last
    assert all(
        part in brief for part in ("def answer(text)", "--- agent.py, lines ", "Files not shown: module_")
    )
    assert '"rewrite agent.py"' not in brief
