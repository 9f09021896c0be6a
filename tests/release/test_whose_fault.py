"""Whose fault an error is, and where the gate is too blind to promote."""

import pytest

from tests.support.agents import ASK, agent, cases, code, prompt
from tests.support.knowledge_base import KnowledgeBase
from tests.support.roles import by_role
from tests.support.scripted_model import ScriptedModel, error, in_turn

NO_CREDIT = error(400, "Your credit balance is too low")
WITH_A_FALLBACK = """
    def answer(n):
        try: return ask(n, %r)
        except OSError: return "ok" if n > 1 else "sorry"
"""


@pytest.mark.parametrize("refusal", [NO_CREDIT, error(404, "no such model"), error(403, "key disabled")])
@pytest.mark.parametrize("warm", [True, False], ids=["after run", "cold"])
def test_a_provider_that_refuses_everything_is_an_outage(empty, model, refusal, warm):
    agent(empty, WITH_A_FALLBACK % "old", 4)
    if warm:
        empty.cli("run")
    model.script = lambda request: refusal
    branch = empty.candidate(code(WITH_A_FALLBACK % "harmful"), "refactor")
    done = empty.gate(branch)
    assert done.verdict == ["hold", "unscored"]
    [counted] = done.json["refusals"]
    assert (counted["status"], counted["message"]) == (refusal.status, refusal.body["error"]["message"])
    model.script = lambda request: "no" if request.system == "harmful" else "ok"
    assert empty.gate(branch).verdict == ["discard", "regression"]


@pytest.mark.parametrize(
    "refusal", [error(403, "Your input was flagged"), error(400, "filtered", code="content_filter")]
)
def test_a_refusal_of_one_cases_text_names_that_case_alone(empty, model, refusal):
    empty.commit({**prompt("old"), **cases(4)})
    model.script = lambda request: refusal if request.last == "0" else "ok"
    done = empty.gate(empty.candidate(prompt("new"), "refactor"))
    assert (done.verdict, done.flips["blind"], done.flips["stable_pass"]) == (["promote"], ["0"], 3)
    assert done.json["refusals"] == [
        {"status": refusal.status, "message": refusal.body["error"]["message"], "calls": 2}
    ]
    assert "refused 2 requests" in empty.cli("show", "demo/v1").out


@pytest.mark.parametrize("broken", ["model: gone", "parameters: {bad: 1}"])
def test_a_refusal_that_the_candidate_causes_is_its_fault(empty, model, broken):
    empty.commit({**prompt("hi"), **cases(2)})
    model.script = lambda request: error(400) if "gone" in request.text or "bad" in request.body else "ok"
    assert empty.gate(empty.candidate({"blueprint.yaml": broken}, "refactor")).verdict[0] == "discard"


def test_a_candidate_can_replace_a_model_that_is_gone(empty, model):
    empty.commit({**prompt("hi"), **cases(2), "blueprint.yaml": "model: gone"})
    model.script = lambda request: error(404) if request.body["model"] == "gone" else "ok"
    assert empty.gate(empty.candidate({"blueprint.yaml": "model: new"})).verdict == ["promote"]


def test_a_refusal_that_ends_before_the_check_is_not_held_against_the_agent(empty, model):
    empty.commit({**prompt("hi"), **cases(1)})
    model.script = in_turn(NO_CREDIT, "ok")
    assert empty.results()["0"]["passed"]


def test_a_request_past_the_proxys_limits_is_told_the_limit(empty, model):
    source = """
        def answer(n):
            try: ask("x" * (33 << 20)) if n else ask(0, deep=json.loads("[" * 200 + "]" * 200))
            except urllib.error.HTTPError as error: return error.read().decode()
    """
    agent(empty, source, 2)
    deep, large = (each["output"] for each in empty.results().values())
    assert ("100 deep" in deep, "32 MB" in large, model.requests) == (True, True, [])


def test_the_critic_sees_all_of_a_long_answer_and_of_a_long_run(empty, model):
    source = "answer = lambda n: [ask(step) for step in range(30)] and 'a' * 7500 + ' RUDE ' + 'a' * 7500"
    agent(empty, source, settings="scorer: critic\nrubric: Be kind.")
    finding = {"description": "", "passed": False, "symptom": "rude"}
    model.script = by_role(agent=lambda request: f"step {request.last} " + "b" * 2000, critic=finding)
    empty.cli("run")
    seen = model.requests[-1].last
    assert " RUDE " in seen
    assert all(f"step {step} " + "b" * 2000 in seen for step in range(30))


def test_what_is_too_long_for_the_critic_is_unscored(empty, model):
    empty.commit({**prompt("old"), **cases(1), "evals/gate.yaml": "scorer: critic"})
    model.script = by_role(agent="ok", critic=error(400, "maximum context length"))
    assert empty.gate(empty.candidate(prompt("new"), "refactor")).verdict == ["hold", "unscored"]


@pytest.fixture
def service():
    """A service of the agent's or the scorer's own, which they reach over the open network."""
    server = ScriptedModel()
    yield server
    server.close()


def calling(service):
    return f"""
def service(value):
    request = urllib.request.Request("{service.url}/x", json.dumps({{"value": value}}).encode())
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""


def test_a_scorer_whose_service_fails_leaves_the_case_unscored(empty, service):
    scorer = ASK + calling(service) + "graded = lambda output, case: service(output) == 'ok'"
    agent(empty, "answer = lambda n: 'old'", 2, "scorer: graded\nnetwork: true")
    empty.commit({"evals/scorers.py": scorer})
    once = in_turn(error(503), "ok")
    service.script = lambda request: once(request) if request.body["value"] == "new" else "ok"
    branch = empty.candidate(code("answer = lambda n: 'new'"), "refactor")
    assert [empty.gate(branch).verdict for _ in range(2)] == [["hold", "unscored"], ["promote"]]


@pytest.mark.parametrize("returned", ["'FAIL'", "{'passed': 'no'}", "regex_that_never_ends"])
def test_a_scorer_that_gives_no_verdict_leaves_the_case_unscored(empty, returned):
    agent(empty, "answer = lambda n: 'a' * 60 + '!'", settings="scorer: odd\ntimeout: 1")
    empty.commit({"evals/scorers.py": f"odd = lambda output, case: {returned}"})
    if "regex" in returned:
        empty.commit(cases(1, scorer="regex", expected="^(a|aa|a?)+$"))
    done = empty.cli("run", "--json")
    assert (done.code, done.json["cases"][0]["passed"]) == (3, None)


def test_a_trial_that_used_the_network_is_not_reused(empty, service):
    swallowing = (
        calling(service)
        + "def answer(n):\n    try: return service(n) if n else 'ok'\n    except OSError: return 'no'"
    )
    agent(empty, swallowing, 3, "network: true")
    service.script = lambda request: error(503)
    empty.cli("run")
    service.script = lambda request: "ok"
    done = empty.gate(empty.candidate(code("answer = lambda n: 'no' if n else 'ok'"), "refactor"))
    assert done.flips["regressed"] == ["1", "2"]


@pytest.mark.parametrize(("handler", "reason"), [("raise", "unscored"), ("return 'sorry'", "blind")])
def test_a_service_that_is_down_throughout_holds_with_the_network_open(empty, service, handler, reason):
    source = calling(service) + "def answer(n):\n    try: return service(%r) if n < 2 else 'ok'\n"
    source += f"    except OSError: {handler}"
    agent(empty, source % "right", 5, "network: true")
    empty.cli("run")
    service.script = lambda request: error(529)
    branch = empty.candidate(code(source % "wrong"), "refactor")
    assert empty.gate(branch).verdict == ["hold", reason]
    empty.cli("run")
    assert empty.gate(branch).verdict == ["hold", reason]


def test_a_hidden_outage_holds_with_replies_replayed_and_after_a_run_in_a_new_clone(
    empty, model, service, tmp_path
):
    source = calling(service) + "def answer(n):\n    try: return ask(n) and service(%r) if n < 2 else 'ok'\n"
    source += "    except OSError: return 'sorry'"
    agent(empty, source % "first", 5, "network: true")
    assert empty.gate(empty.candidate(code(source % "right"), "refactor", "first")).code == 0
    service.script = lambda request: error(503)
    branch = empty.candidate(code(source % "wrong"), "refactor")
    empty.git("clone", "-q", ".", tmp_path / "clone")
    for each in (empty, KnowledgeBase(tmp_path / "clone")):
        each.cli("run")
        assert each.gate(branch).verdict == ["hold", "blind"]


def test_a_scorer_that_raises_on_most_cases_holds(empty):
    agent(empty, "answer = lambda n: 'ok'", 10, "scorer: picky")
    empty.commit({"evals/scorers.py": "picky = lambda output, case: case['input'] > 7 or case['typo']"})
    done = empty.gate(empty.candidate(code("answer = lambda n: 'ok' if n > 7 else 'no'"), "refactor"))
    assert done.verdict == ["hold", "blind"]
    assert done.flips["blind_by_error"] == [
        {"error": "the scorer raised KeyError: 'typo'", "cases": list("01234567")}
    ]


def raising(expression, where="n == 0"):
    return f"answer = lambda n: {expression} if {where} else 'ok'"


@pytest.mark.parametrize(
    ("expression", "settings"),
    [
        ("os.environ['CRM_TOKEN']", ""),
        ("os.getenv('CRM_TOKEN', 'no')", "env: [CRM_TOKEN]"),
        ("__import__('not_installed')", ""),
    ],
)
def test_a_case_that_lacks_a_variable_or_a_package_holds_until_it_is_waived(empty, expression, settings):
    agent(empty, raising(expression), 4, settings)
    branch = empty.candidate(code(raising(expression) + " # changed"), "refactor")
    assert empty.gate(branch).verdict == ["hold", "blind"]
    assert empty.gate(branch, "--waive", "0", "--reason", "Known").verdict == ["promote"]


def test_a_case_that_needs_the_network_while_it_is_off_holds(empty, service):
    agent(empty, calling(service) + raising("service(n)"), 4)
    branch = empty.candidate(code(calling(service) + raising("service(n + 1)")), "refactor")
    assert (empty.gate(branch).verdict, service.requests) == (["hold", "blind"], [])


def test_a_known_failure_is_listed_and_does_not_hold(empty):
    agent(empty, raising("{}['NO']"), 4)
    done = empty.cli("gate", empty.candidate(code(raising("{}['NO']") + " # changed"), "refactor"))
    assert (done.code, "Blind on both sides (1)" in done.out) == (0, True)


def test_a_blind_case_that_main_passed_last_time_holds_in_any_clone(empty, tmp_path):
    agent(empty, "answer = lambda n: 'ok'", 4)
    assert empty.gate(empty.candidate(code("answer = lambda n: 'ok' # one"), "refactor", "one")).code == 0
    empty.commit(code(raising("1 / 0")))
    branch = empty.candidate(code(raising("1 / 0") + " # two"), "refactor")
    empty.git("clone", "-q", ".", tmp_path / "clone")
    for each in (empty, KnowledgeBase(tmp_path / "clone")):
        assert each.gate(branch).verdict == ["hold", "blind"]


@pytest.mark.parametrize(("intent", "verdict"), [("", "hold"), ("targets: {cases: ['1']}", "promote")])
def test_a_mostly_blind_suite_lets_only_a_targeted_fix_through(empty, intent, verdict):
    agent(empty, raising("1 / 0", "n"), 8)
    assert empty.gate(empty.candidate(code(raising("1 / 0", "n > 1")), intent=intent)).verdict[0] == verdict
