import json
import signal
import threading

import pytest

from tests.support.improving import CASES, MENDED, NEGATED, UNSIGNED, engine, note, rewriting
from tests.support.roles import asked
from tests.support.scripted_model import error

pytestmark = pytest.mark.long


def evolve(kb, *arguments, stdin=None):
    return kb.cli("evolve", "--json", "--quick", *arguments, stdin=stdin)


def outcomes(done):
    return [each["verdict"] for each in done.json["rounds"]] + [done.json["stopped"]["code"]]


def useless(count):
    return [f"{UNSIGNED}# attempt {number}\n" for number in range(count)]


def test_a_fault_in_the_code_goes_through_a_discard_and_then_a_release(agent, model):
    model.script = engine(rewriting(NEGATED, MENDED))
    done = agent.cli("evolve")
    assert done.code == 0
    assert "Round 1  DISCARD " in done.out
    assert "Round 2  PROMOTE " in done.out
    assert "ruled out  breaks, halves, wide-loss.\n" in done.out
    assert "Stopped, nothing-fails" in done.out
    assert agent.git("show", "demo/v1:blueprints/demo/agent.py") + "\n" == MENDED

    lesson = asked(model, "synthesizer")[1].last
    assert "+    return str(-abs(" in lesson
    assert "Refused: it broke cases that passed before." in lesson
    assert 'It broke "please double the number' in lesson
    assert "a minus in %d inputs" in asked(model, "diagnoser")[1].last
    assert len(asked(model, "critic")) <= 6  # no failure is labelled twice

    kept = agent.git("ls-tree", "-r", "--name-only", "selfrelease/audit~1").split()
    notes = ("critic.jsonl", "diagnostic.py", "diagnostic-output.json", "diagnosis.json", "transcript.md")
    assert {"change.diff", *(f"notes/{name}" for name in notes)} <= set(kept)


def test_an_agent_that_passes_nothing_is_not_stuck_on_a_useless_candidate(agent, model):
    agent.commit({"agent.py": "answer = str\n"})
    model.script = engine(rewriting("answer = repr\n", MENDED))
    assert outcomes(evolve(agent)) == ["discard", "promote", "nothing-fails"]


def test_a_quick_run_says_what_it_leaves_open(agent, model):
    model.script = engine(rewriting(MENDED))
    assert "not halves, wide-loss. This was a quick gate" in agent.cli("evolve", "--quick").out


def test_the_same_tree_is_never_gated_twice(agent, model):
    model.script = engine(rewriting(NEGATED))
    assert outcomes(evolve(agent)) == ["discard", "no-candidate"]
    agent.commit({"evals/holdout/later.jsonl": [{"input": "9", "expected": "18"}]})
    again = evolve(agent)
    assert (again.code, outcomes(again)) == (1, ["discard", "no-candidate"])


def test_a_persons_discarded_tree_is_not_proposed_again(agent, model):
    agent.gate(agent.candidate({"agent.py": NEGATED}))
    model.script = engine(rewriting(NEGATED, MENDED))
    assert outcomes(evolve(agent)) == ["promote", "nothing-fails"]


def test_it_stops_at_the_round_limit_and_after_three_discards(agent, model):
    model.script = engine(rewriting(*useless(4)))
    assert outcomes(evolve(agent, "--rounds", "1")) == ["discard", "rounds"]
    done = evolve(agent)
    assert outcomes(done) == ["discard"] * 3 + ["repeated-discards"]
    assert [each["intent"]["attempts"] for each in done.json["rounds"]] == [8] * 3


def test_a_budget_pauses_it_and_no_finished_call_is_bought_again(agent, model):
    codes = [evolve(agent, "--max-calls", "2") for _ in range(2)]
    assert [(each.code, outcomes(each)) for each in codes] == [(3, ["budget"])] * 2
    assert outcomes(evolve(agent)) == ["promote", "nothing-fails"]
    labelled = [request.last for request in asked(model, "critic")]
    assert len(labelled) == len(set(labelled))
    assert len(asked(model, "diagnoser")) == 1


def test_a_hold_pauses_it_and_the_same_candidate_is_gated_next(agent, model):
    agent.write({"agent.py": UNSIGNED + "# mine\n"})
    held = evolve(agent)
    assert (held.code, held.json["stopped"]["code"]) == (3, "hold")
    agent.git("checkout", ".")
    calls = len(asked(model, "synthesizer"))
    assert outcomes(evolve(agent)) == ["promote", "nothing-fails"]
    assert len(asked(model, "synthesizer")) == calls


def test_an_outage_is_a_pause(agent, model):
    model.script = engine(error(503))
    done = evolve(agent)
    assert (done.code, outcomes(done)) == (3, ["hold"])


def test_after_a_kill_it_goes_on_from_git_alone(agent, model, tmp_path):
    reached, killed, write = threading.Event(), threading.Event(), rewriting(NEGATED, MENDED)

    def stalls_in_round_two(request):
        if "was discarded" in request.last and not killed.is_set():
            reached.set()
            killed.wait(60)
            return "too late"
        return write(request)

    model.script = engine(stalls_in_round_two)
    process = agent.spawn("evolve", "--quick", SELFRELEASE_CACHE=str(tmp_path / "lost"))
    assert reached.wait(60)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    killed.set()
    done = evolve(agent)
    assert outcomes(done) == ["discard", "promote", "nothing-fails"]
    assert [each["round"] for each in done.json["rounds"]] == [1, 2]


def test_review_waits_declines_and_accepts(agent, model):
    model.script = engine(rewriting(MENDED + "# ugly\n", MENDED))
    waiting = evolve(agent, "--review", stdin="")
    assert (waiting.code, outcomes(waiting)) == (3, ["review"])
    assert "+# ugly" in waiting.err
    assert "selfrelease/audit" not in agent.refs()

    done = evolve(agent, "--review", stdin="no\nno such comments\nyes\n")
    assert outcomes(done) == ["discard", "promote", "nothing-fails"]
    assert done.json["rounds"][0]["reasons"][0]["code"] == "declined"
    assert "no such comments" in asked(model, "synthesizer")[-1].text


def test_unseen_and_sealed_cases_reach_no_proposer(agent, model):
    share = 0.5
    sealed = [{"id": "SEALED-id", "input": "SEALED-input -9", "expected": "SEALED-answer"}]
    agent.commit({"evals/holdout/s.jsonl": sealed, "evals/gate.yaml": f"unseen_share: {share}"})
    agent.commit({"all-cases.json": json.dumps(CASES + sealed)})
    agent.cli("holdout")
    model.script = engine(rewriting(NEGATED, MENDED))
    done = evolve(agent)
    rows = map(json.loads, agent.record("flips/demo.jsonl").splitlines())
    unseen_ids = {row["id"] for row in rows if row.get("unseen")}
    unseen = [case for case in CASES if case["id"] in unseen_ids]
    assert done.json["rounds"][1]["blueprints"]["demo"]["unseen"] == {
        "cases": 12 * share,
        "main": sum(not case["expected"].startswith("-") for case in unseen),
        "candidate": 12 * share,
    }
    assert not any("SEALED" in request.text for request in model.requests)
    read = "".join(request.last for role in ("diagnoser", "synthesizer") for request in asked(model, role))
    read += note(agent, "critic.jsonl") + json.dumps(note(agent, "diagnostic-output.json"))
    assert [case["id"] for case in unseen if case["input"] in read or f'"{case["id"]}"' in read] == []
