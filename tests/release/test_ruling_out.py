"""A promotion rules named losses out, through the real command, cache and proxy."""

import json
import re

import pytest

from selfrelease.decision import screening
from tests.benchmarks.real_gates import one_gate
from tests.support.agents import agent, cases, code, prompt
from tests.support.knowledge_base import FIX, KnowledgeBase
from tests.support.noisy_agent import Luck, noisy_agent, version, warm_up
from tests.support.scripted_model import in_turn

ALL = ["breaks", "halves", "wide-loss"]


def gate(kb, *arguments):
    return kb.cli("gate", "--json", *arguments)


def histories(kb):
    """What the latest gate knew of each case when it began."""
    rows = map(json.loads, kb.record("flips/demo.jsonl").splitlines())
    return {row["id"]: row.get("history") for row in rows}


def test_a_promotion_says_what_it_ruled_out_and_a_quick_one_what_it_did_not(kb):
    branch = kb.candidate(FIX)
    quick = kb.cli("gate", branch, "--quick", "--dry-run")
    assert re.search(r"Not ruled out\n.*halves: .*This was a quick gate.*Next: .* --quick\n", quick.out, re.S)
    done = gate(kb, branch)
    assert (done.json["ruled_out"], done.json["quick"], done.flips["not_ruled_out"]) == (ALL, False, [])
    assert kb.cli("show", "demo/v1", "--json").json["ruled_out"] == ALL
    assert kb.cli("verify").code == 0


def test_the_real_gate_does_just_what_its_simulation_does():
    wrong, _, agrees = one_gate("fixes 10%, halves a solid case", 0, known=0)
    assert (wrong, agrees) == (False, True)


def test_a_path_that_the_model_takes_only_sometimes_is_tested(empty, model):
    source = "answer = lambda n: %r if n == 0 and ask(n) == 'tool' else 'ok'"
    agent(empty, source % "ok", 3)
    model.script = in_turn(*["direct", "tool"] * 100)
    empty.cli("run")
    done = gate(empty, empty.candidate(code(source % "broken"), "refactor"))
    assert (done.verdict, done.flips["regressed"]) == (["discard", "regression"], ["0"])


@pytest.mark.parametrize("rates", [[1, 1, 0], [0.9, 0.5, 0.7, 0.2, 1]], ids=["steady", "noisy"])
def test_mains_samples_are_bought_once(tmp_path, rates):
    with noisy_agent(tmp_path, Luck(0, {"main": rates})) as kb:
        gates = [gate(kb, kb.candidate({"notes.py": f"# {name}"}, "refactor", name)).json for name in "abc"]
    first, *later = (each["usage"]["model_calls"] for each in gates)
    assert ([each["ruled_out"] for each in gates], first > len(rates), later) == ([ALL] * 3, True, [0, 0])


def test_a_fresh_clone_starts_from_the_trail_and_a_fixed_case_from_its_fix(tmp_path):
    with noisy_agent(tmp_path, Luck(0, {"main": [1, 0, 0], "a": [1, 1, 0], "b": [1, 1, 0]})) as kb:
        assert gate(kb, kb.candidate(version("a"), name="a")).flips["fixed"] == ["1"]
        kb.git("clone", "-q", ".", tmp_path / "clone")
        clone = KnowledgeBase(tmp_path / "clone")
        assert gate(clone, clone.candidate(version("b"), "refactor", "b")).verdict == ["promote"]
    passed, failed = zip(*histories(clone).values(), strict=True)
    assert (min(passed[:2]) > 5, failed[:2], passed[2], failed[2] > 2) == (True, (0, 0), 0, True)


def test_a_merged_pull_request_brings_its_own_history(tmp_path):
    with noisy_agent(tmp_path, Luck(0, {"main": [1, 0], "a": [1, 1], "b": [1, 1]})) as kb:
        branch = kb.candidate(version("a"), name="a")
        assert gate(kb, branch, "--check").verdict == ["promote"]
        kb.git("merge", "-q", branch)
        gate(kb, kb.candidate(version("b"), "refactor", "b"), "--check")
    assert histories(kb)["1"][1] == 0


def test_history_that_main_contradicts_is_dropped(tmp_path):
    luck = Luck(0, {name: [1, 1] for name in ("main", "a", "b", "c")})
    with noisy_agent(tmp_path, luck) as kb:
        for name in "abc":
            assert gate(kb, kb.candidate(version(name), "refactor", name)).verdict == ["promote"]
            luck.rates = {name: [1, 0] for name in luck.rates}
    assert histories(kb)["1"][0] == 0


@pytest.mark.parametrize(("change", "is_kept"), [("a case", True), ("a commit", False), ("the model", False)])
def test_history_is_dropped_when_main_changes_behind_the_gate(tmp_path, change, is_kept):
    with noisy_agent(tmp_path, Luck(0, {"main": [1, 0, 1], "a": [1, 0, 1]})) as kb:
        kb.cli("run")
        kb.commit({"evals/cases/more.jsonl": [{"id": "more", "input": 2, "expected": "ok"}]})
        if change == "a commit":
            kb.commit({"notes.py": "# Anything"})
        gate(
            kb,
            kb.candidate(version("a"), "refactor"),
            *(["--model", "other"] if change == "the model" else []),
        )
    assert histories(kb)["1"] == ([0, 1] if is_kept else None)


def test_old_failures_do_not_excuse_the_loss_of_a_gain_that_went_unseen(tmp_path):
    with noisy_agent(tmp_path, Luck(0, {"main": [0.5, 1], "a": [1, 1], "b": [0.5, 1]})) as kb:
        warm_up(kb, 20)
        assert gate(kb, kb.candidate(version("a"), "refactor", "a")).flips["fixed"] == []
        assert gate(kb, kb.candidate(version("b"), "refactor", "b")).flips["regressed"] == ["0"]
    assert histories(kb)["0"][1] == 0


def test_a_promotion_names_its_gain_and_what_rests_on_stored_replies(tmp_path):
    with noisy_agent(tmp_path, Luck(0, {"main": [0, 1], "a": [0.55, 1]})) as kb:
        fix = kb.cli("gate", kb.candidate(version("a"), intent="targets: {cases: ['0']}"))
        comment = kb.cli("gate", kb.candidate({"notes.py": "# More"}, "refactor", "comment"))
    assert re.search("It fixes 1 case|Its targets pass more often", fix.out.splitlines()[1])
    assert "For 2 cases this rests on main's stored replies" in comment.out


def test_targets_that_name_no_case_are_an_error_and_lose_no_branch(kb):
    branch = kb.candidate(FIX, intent="targets: {cases: [negatve]}")
    assert "name no case: negatve" in gate(kb, branch).complaint
    assert branch in kb.refs()


def test_after_a_confirmed_loss_no_other_blueprint_is_paid_for(empty, model):
    def both(text):
        files = {**prompt(text), **cases(1)}
        return files | {f"/blueprints/other/{path}": content for path, content in files.items()}

    empty.commit(both("ok"))
    model.script = lambda request: request.system
    done = gate(empty, empty.candidate(both("no"), "refactor"))
    assert (done.verdict, list(done.json["blueprints"]), done.json["ruled_out"]) == (
        ["discard", "regression"],
        ["demo"],
        [],
    )


def test_a_suspect_that_stays_open_holds_and_the_same_command_goes_on(empty, model, monkeypatch):
    monkeypatch.setattr(screening, "MOST_RUNS", 7)
    screening._loss_standing.cache_clear()
    empty.commit({**prompt("old"), **cases(1)})
    model.script = lambda request: "ok" if request.system == "old" else "no"
    branch = empty.candidate(prompt("new"), "refactor")
    held = gate(empty, branch)
    done = gate(empty, branch)
    screening._loss_standing.cache_clear()
    assert (held.verdict, done.verdict) == (["hold", "undecided"], ["discard", "regression"])
    assert done.json["usage"]["cached_runs"] == held.json["usage"]["runs"]


def test_a_budget_that_ends_before_the_screening_holds(empty, model):
    empty.commit({**prompt("old"), **cases(3)})
    done = gate(empty, empty.candidate(prompt("new"), "refactor"), "--max-calls", 9)
    assert (done.verdict, done.json["ruled_out"]) == (["hold", "budget"], [])


def test_a_critical_case_that_both_sides_now_fail_holds_until_it_is_waived(empty, model):
    empty.commit({**prompt("old"), **cases(3, critical=True)})
    empty.cli("run")
    model.script = lambda request: "no" if request.last == "0" else "ok"
    branch = empty.candidate(prompt("new"), "refactor")
    assert empty.gate(branch).verdict == ["hold", "blind"]
    assert empty.gate(branch, "--waive", "0", "--reason", "The provider changed").verdict == ["promote"]


def test_apply_refuses_a_saved_gate_whose_screening_was_cut(kb, tmp_path):
    gate(kb, kb.candidate(FIX), "--dry-run", "--out", tmp_path / "saved")
    file = tmp_path / "saved/flips/demo.jsonl"
    rows = [json.loads(line) for line in file.read_text().splitlines()]
    for row in rows:
        row["trials"] = [each for each in row["trials"] if each["stage"] != "screen"]
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert "the commits and the results give hold" in kb.cli("apply", tmp_path / "saved").complaint


def test_the_cost_is_estimated_before_it_is_spent(empty, model):
    prices = "prices: {scripted: {input: 1000, output: 2000}}"
    empty.commit({**prompt("old"), **cases(8), "/selfrelease.yaml": prices})
    estimates = []
    for name in "ab":
        done = gate(empty, empty.candidate(prompt(name), "refactor", name))
        estimates.append(
            re.findall(r"about \d+ runs, (\d+) model calls(?: at one a run|, \$(\d+\.\d+))", done.err)
        )
    [(_, unknown), (_, measured)], [(calls, usd)] = estimates
    assert (unknown, bool(measured)) == ("", True)
    assert int(calls) == pytest.approx(done.json["usage"]["model_calls"], rel=0.2)
    assert float(usd) == pytest.approx(done.json["usage"]["usd"], rel=0.2)


def test_the_progress_says_what_is_still_open(kb, monkeypatch):
    monkeypatch.setattr("selfrelease.cli.console.QUIET_SECONDS", 0)
    monkeypatch.setattr("selfrelease.cli.console.SECONDS_BETWEEN_LOG_LINES", 0)
    assert "demo: still to rule out halves (2), wide-loss" in gate(kb, kb.candidate(FIX)).err
