"""What counts as a sample: a trial counts once, and only a gate's own trials decide."""

import json
import time
import venv
from collections import Counter

import pytest

from selfrelease.proxy import replay
from selfrelease.release import resuming
from tests.support.agents import agent, cases, code, prompt
from tests.support.knowledge_base import KnowledgeBase
from tests.support.roles import by_role
from tests.support.scripted_model import error, in_turn

COMMENT = "\n# A comment."


def test_one_slip_of_the_critic_is_no_regression(empty, model):
    empty.commit({**prompt("old"), **cases(3), "evals/gate.yaml": "scorer: critic\nrubric: Be right."})
    slips = in_turn(False, True)

    def critic(request):
        passed = slips(request) if '"new 1"' in request.last else True
        return {"description": "Seen.", "passed": passed, "symptom": "none"}

    model.script = by_role(agent=lambda request: f"{request.system} {request.last}", critic=critic)
    done = empty.gate(empty.candidate(prompt("new"), "refactor"))
    assert (done.verdict, done.flips["noisy"]) == (["promote"], ["1"])


@pytest.mark.parametrize(
    ("on_main", "changed"),
    [
        ("schema={'a': 1, 'b': 2}", "schema={'b': 2, 'a': 1}"),
        ("query='?mode=good'", "query='?mode=bad'"),
        ("headers={'OpenAI-Beta': 'good'}", "headers={'OpenAI-Beta': 'bad'}"),
    ],
    ids=["key order", "query", "header"],
)
def test_whatever_can_change_the_answer_reaches_the_provider(empty, model, on_main, changed):
    agent(empty, f"answer = lambda n: ask(n, {on_main})")

    def script(request):
        seen = [request.path, request.headers.get("Openai-Beta", ""), json.dumps(request.body.get("schema"))]
        return "no" if any("bad" in each or each.startswith('{"b"') for each in seen) else "ok"

    model.script = script
    branch = empty.candidate(code(f"answer = lambda n: ask(n, {changed})"), "refactor")
    assert empty.gate(branch).verdict == ["discard", "regression"]


def test_ids_and_client_versions_do_not_stop_a_replay(empty, model):
    source = "answer = lambda n: ask(n, headers={'X-Request-Id': os.urandom(4).hex(), 'User-Agent': '%s'})"
    agent(empty, source % "1.0")
    assert empty.gate(empty.candidate(code(source % "2.0"), "refactor")).verdict == ["promote"]
    assert len(model.requests) == 1


def slowly(request):
    time.sleep(0.7 if request.last == "0" else 0)
    return "ok"


def test_a_replay_takes_as_long_as_the_call_did(empty, model):
    agent(empty, "answer = lambda n: ask(n)")
    model.script = slowly
    done = empty.gate(empty.candidate(code("answer = lambda n: ask(n, timeout=0.2)"), "refactor"))
    assert done.verdict == ["discard", "regression"]


def test_a_reply_that_outlasts_both_sides_is_no_fix(empty, model):
    source = "answer = lambda n: ask(n, timeout=0.2 if n == 0 else 30)"
    agent(empty, source, 3)
    model.script = slowly
    done = empty.gate(empty.candidate(code(source + COMMENT)))
    assert (done.verdict, done.flips["blind"]) == (["discard", "no-gain"], ["0"])


def test_the_proxys_own_retry_does_not_count_against_a_clients_timeout(empty, model):
    agent(empty, "answer = lambda n: ask(n, timeout=1)")
    model.script = in_turn(error(503, headers={"Retry-After": "1.5"}), "ok")
    assert empty.results()["0"]["passed"]
    assert len(model.requests) == 2


@pytest.mark.parametrize("critical", [True, False])
def test_an_earlier_slip_of_main_excuses_no_failure(empty, model, critical):
    agent(empty, "answer = lambda n: ask(n)", 3, critical=critical)
    model.script = lambda request: "slip" if request.last == "0" else "ok"
    empty.cli("run")
    model.script = lambda request: "ok"
    done = empty.gate(empty.candidate(code("answer = lambda n: ask(n) if n else 1 / 0"), "refactor"))
    assert (done.verdict, done.flips["regressed"]) == (["discard", "regression"], ["0"])


def test_a_stored_slip_does_not_hide_the_path_that_a_candidate_breaks(empty, model):
    source = "answer = lambda n: %r if n or ask(n) == 'ok' else 'slip'"
    agent(empty, source % "ok", 2, critical=True)
    model.script = in_turn("slip", "ok")
    empty.cli("run")
    broken = "answer = lambda n: 'ok' if n else 'no' if ask(n) == 'ok' else 'slip'"
    assert empty.gate(empty.candidate(code(broken), "refactor")).flips["regressed"] == ["0"]


def test_a_provider_that_gets_too_slow_for_an_agent_with_a_fallback_holds(empty, model):
    source = """
        def answer(n):
            try: return ask(n, %r, 0.5) if n == 0 else "ok"
            except OSError: return "sorry"
    """
    agent(empty, source % "old", 3)
    empty.cli("run")
    model.script = slowly
    branch = empty.candidate(code(source % "harmful"), "refactor")
    assert empty.gate(branch).verdict == ["hold", "blind"]
    model.script = lambda request: "no" if request.system == "harmful" else "ok"
    assert empty.gate(branch).verdict == ["discard", "regression"]


@pytest.mark.parametrize("spell", [slowly, lambda request: ""], ids=["slow", "empty"])
def test_a_providers_bad_spell_is_not_replayed(empty, model, spell):
    source = """
        def answer(n):
            try: return ask(n, timeout=0.5) and %r if n == 0 else "ok"
            except OSError: return "sorry"
    """
    agent(empty, source % "ok", 2)
    model.script = spell
    assert not empty.results()["0"]["passed"]
    model.script = lambda request: "ok"
    assert empty.gate(empty.candidate(code(source % "no"), "refactor")).flips["regressed"] == ["0"]
    assert empty.results()["0"]["passed"]


def test_mains_replies_are_replayed_only_so_long(empty, model, monkeypatch):
    agent(empty, "answer = lambda n: ask(n).strip('!')", 2)
    empty.cli("run")
    model.script = lambda request: "ok" if request.last == "1" else "ok!"
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + replay.SHARED_SECONDS)
    assert empty.gate(empty.candidate(code("answer = lambda n: ask(n)"), "refactor")).flips["regressed"] == [
        "0"
    ]


def test_a_slip_of_main_in_this_gate_excuses_no_critical_failure(empty, model):
    agent(empty, "answer = lambda n: ask(n) if n == 0 else 'ok'", 3, critical=True)
    model.script = in_turn("slip", "ok")
    done = empty.gate(empty.candidate(code("answer = lambda n: 'ok' if n else 'no'"), "refactor"))
    assert done.flips["regressed"] == ["0"]


def failing_below(number):
    return lambda request: "no" if int(request.last) < number else "ok"


@pytest.mark.parametrize(
    ("then", "now", "kind", "verdict"),
    [(0, 7, "refactor", ["promote"]), (7, 0, "fix", ["discard", "no-gain"])],
    ids=["worse", "better"],
)
def test_a_provider_that_drifts_for_both_sides_makes_no_flip(empty, model, then, now, kind, verdict):
    empty.commit({**prompt("old"), **cases(30)})
    model.script = failing_below(then)
    empty.cli("run")
    model.script = failing_below(now)
    done = empty.gate(empty.candidate(prompt("new"), kind))
    assert (done.verdict, done.flips["pooled"]) == (verdict, {"wins": 0, "losses": 0})
    assert done.flips["main"]["passed"] == done.flips["candidate"]["passed"] == 30 - now


@pytest.mark.parametrize("earlier", [("run", "rc/change"), ("gate", "rc/change", "--dry-run")])
def test_a_candidates_earlier_pass_does_not_count_again(empty, model, earlier):
    empty.commit({**prompt("old"), **cases(2)})
    branch = empty.candidate(prompt("new"), "refactor")
    assert empty.cli(*earlier).code == 0
    model.script = lambda request: "ok" if request.system == "old" else "no"
    assert empty.gate(branch).verdict == ["discard", "regression"]


def test_a_change_that_reaches_no_case_replays_the_critic_too(empty, model):
    source = "answer = lambda n: ask(n)"
    agent(empty, source, 4, "scorer: critic\nrubric: Be right.")
    model.script = by_role(agent="ok", critic={"description": "", "passed": True, "symptom": "none"})
    empty.cli("run")
    usage = empty.gate(empty.candidate(code(source + COMMENT), "refactor")).json["usage"]
    assert (usage["model_calls"], usage["replayed_calls"]) == (0, 16)


def test_a_package_that_is_patched_in_place_is_seen_by_both_sides(empty, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    [packages] = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "helper").mkdir()
    (packages / "helper/__init__.py").write_text("WORD = 'no'")
    source = "import helper\nanswer = lambda n: 'ok' if n else %s"
    agent(empty, source % "helper.WORD", 2, f"python: {tmp_path}/env/bin/python")
    empty.cli("run")
    (packages / "helper/__init__.py").write_text("WORD = 'ok'")
    assert empty.gate(empty.candidate(code(source % "'no'"), "refactor")).flips["regressed"] == ["0"]


@pytest.mark.parametrize("where", ["a dry run", "the audit branch", "the same branch"])
def test_a_discarded_change_gets_no_new_roll_of_the_dice(empty, model, tmp_path, where):
    empty.commit({**prompt("old"), **cases(2)})
    branch = empty.candidate(prompt("new"), "refactor")
    model.script = lambda request: "no" if (request.system[:3], request.last) == ("new", "0") else "ok"
    assert empty.gate(branch, *(["--dry-run"] if where == "a dry run" else ["--check"])).code == 1
    if where == "the audit branch":
        empty.git("clone", "-q", ".", tmp_path / "clone")
        empty = KnowledgeBase(tmp_path / "clone")
    if where == "the same branch":
        empty.git("switch", "-q", branch)
        empty.commit(prompt("new, reworded"))
        empty.git("switch", "-q", "main")
    lucky_once, usual = Counter(), model.script
    model.script = lambda request: (
        lucky_once.update([request.text]) or "ok" if request.text not in lucky_once else usual(request)
    )
    assert empty.gate(branch).verdict == ["discard", "regression"]


def test_each_discard_makes_the_same_gain_harder_to_confirm(empty, model):
    empty.commit({**prompt("old"), **cases(2)})
    branch = empty.candidate(prompt("new"))
    for _ in range(2):
        assert empty.gate(branch, "--dry-run").verdict == ["discard", "no-gain"]
    empty.gate(branch)
    assert json.loads(empty.record("record.json"))["blueprints"]["demo"]["discards"] == 2


def test_a_held_gate_keeps_its_trials_for_a_day_and_no_longer(empty, model, monkeypatch):
    empty.commit({**prompt("old"), **cases(3)})
    branch = empty.candidate(prompt("new"), "refactor")
    cached = []
    for seconds in (resuming.RESUME_SECONDS, resuming.RESUME_SECONDS, 0):
        monkeypatch.setattr(resuming, "RESUME_SECONDS", seconds)
        done = empty.gate(branch, "--max-calls", 2 if not cached else 0, "-j", 1)
        assert done.verdict == ["hold", "budget"]
        cached.append(done.json["usage"]["cached_runs"])
    assert cached == [0, 2, 0]
