import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from selfrelease.blueprint.cases import Case
from selfrelease.scoring.built_in import passes, problem_with
from tests.support.agents import code
from tests.support.providers import Use, spelt


def case_of(expected, **fields):
    return Case.from_row({"input": "", "expected": expected, **fields}, "here")


@pytest.mark.parametrize(
    ("scorer", "output", "expected", "passed"),
    [
        ("exact", " a\n", "a", True),
        ("exact", "A", "a", False),
        ("exact", 0.1 + 0.2, 0.3, True),
        ("exact", 999.9999999992356, 1000, True),
        ("exact", 6.022 * 10**23, 6.022e23, True),
        ("exact", 0.0, 6.626e-34, False),
        ("exact", 1e-12, 0, False),
        ("exact", 25000000.03, 25000000.01, False),
        ("exact", [2500000000000.02], [2500000000000.01], False),
        ("exact", 1e20, 10**20 + 1, False),
        ("exact", 1.5, 10**400, False),
        ("exact", None, None, True),
        ("exact", None, "null", False),
        ("exact", 2.0, 2, True),
        ("exact", True, 1, False),
        ("exact", [0], [False], False),
        ("exact", "1", 1, False),
        ("exact", 10**20 + 1, 10**20, False),
        ("exact", {"a": 1, "b": 2}, {"a": 1}, False),
        ("contains", "a red car", "red", True),
        ("contains", "a Red car", "red", False),
        ("icontains", "a Red car", ["red", "CAR"], True),
        ("regex", "order 123", r"\d{3}$", True),
        ("regex", "order 12", r"\d{3}$", False),
        ("number", "3 of them cost $1,200.50.", 1200.5, True),
        ("number", "from 5 to -3", -3, True),
        ("number", "none", 0, False),
        ("json", '{"a": {"b": 1, "c": 2}, "d": 3}', {"a": {"b": 1}}, True),
        ("json", '{"a": 2}', {"a": 1}, False),
        ("json", "{a: 1}", {}, False),
        ("json", '{"a": NaN}', {}, False),
        ("json", "-Infinity", None, False),
        ("json", {"a": float("inf")}, {}, False),
        ("json", '{"a": 1e999}', {"a": 1.0}, False),
        ("json", None, None, False),
        ("contains", None, "null", False),
        ("icontains", None, "NULL", False),
        ("regex", None, ".", False),
    ],
)
def test_the_built_in_scorers(scorer, output, expected, passed):
    assert passes(scorer, output, case_of(expected), spelt=False) is passed


COMPOSED, DECOMPOSED = "Montr\u00e9al", "Montre\u0301al"


@pytest.mark.parametrize(("output", "expected"), [(COMPOSED, DECOMPOSED), (DECOMPOSED, COMPOSED)])
def test_an_accent_is_the_same_however_it_is_encoded(output, expected):
    for scorer in ("exact", "contains", "icontains", "regex"):
        assert passes(scorer, output, case_of(expected), spelt=False)
    for scorer in ("exact", "json"):
        assert passes(scorer, json.dumps({output: [output]}), case_of({expected: [expected]}), spelt=True)
    assert not passes("icontains", output, case_of("montre"), spelt=False)


def test_a_regular_expression_that_backtracks_for_ever_runs_out_of_time_in_any_thread():
    pattern, output = r"^(a|aa|\w)+$", "a" * 80 + "!"
    with ThreadPoolExecutor() as pool:
        scoring = pool.submit(passes, "regex", output, case_of(pattern), spelt=False, timeout=0.1)
    assert isinstance(scoring.exception(), TimeoutError)


def test_nested_repeats_on_a_sentence_end():
    sentence = "The quick brown fox jumps over the lazy dog and runs far away!"
    with contextlib.suppress(TimeoutError):
        assert not passes("regex", sentence, case_of(r"^(\w+\s?)+$"), spelt=False, timeout=2)


def test_tolerance():
    assert [passes("number", "3.2", case_of(3, tolerance=each), spelt=False) for each in (0.1, 0.2)] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("scorer", "expected"), [("contains", ""), ("regex", "("), ("number", "many"), ("json", "{")]
)
def test_a_case_that_could_never_fail_or_never_pass_is_refused(scorer, expected):
    assert "`expected`" in problem_with(scorer, case_of(expected))


def test_a_custom_scorer_gets_the_whole_case_and_fails_it_by_raising(empty):
    cases = [{"id": n, "function": "same", "args": [n], "scorer": "divides", "whole": 6} for n in (0, 3, 4)]
    scorers = "def divides(output, case):\n    return case['whole'] % output == 0\n"
    empty.commit(
        {"functions/same.py": "same = lambda n: n", "evals/cases/a.jsonl": cases, "evals/scorers.py": scorers}
    )
    results = empty.results()
    assert [result["passed"] for result in results.values()] == [False, True, False]
    assert "ZeroDivisionError" in results["0"]["remark"]


def test_a_number_passes_at_its_threshold_and_a_mapping_if_all_of_it_does(empty):
    returned = {
        "half": (0.5, {}, True),
        "less": (0.49, {}, False),
        "of five": (4, {"threshold": "4"}, True),
        "one of five": (1, {"threshold": 4}, False),
        "true": (True, {"threshold": 4}, True),
        "all": ({"tone": 0.9, "right": True}, {}, True),
        "some": ({"tone": 0.2, "right": False, "short": 1}, {}, False),
        "unclear": (1, {"threshold": "high"}, None),
    }
    cases = [
        {"id": name, "function": "same", "args": [value], "scorer": "echo", **fields}
        for name, (value, fields, _) in returned.items()
    ]
    scorers = "def echo(output, case, scale=1):\n    return output if scale == 1 else None\n"
    empty.commit(
        {"functions/same.py": "same = lambda n: n", "evals/cases/a.jsonl": cases, "evals/scorers.py": scorers}
    )
    results = empty.results()
    assert [each["passed"] for each in results.values()] == [passed for *_, passed in returned.values()]
    assert results["some"]["remark"] == "tone scored 0.2, under 0.5, right failed"


def test_a_scorer_sees_the_trial_and_cannot_pass_on_tool_calls_that_were_not_seen(empty, model):
    model.script = lambda request: (
        "Sent."
        if request.results or "tools" not in request.body
        else spelt(request, Use("mail", {"to": "a"}))
    )
    source = """
        def answer(with_tools):
            if with_tools:
                tools = [{"type": "function", "function": {"name": "mail"}}]
                ask("Mail a", tools=tools)
                result = {"role": "tool", "tool_call_id": "call_1", "content": "queued"}
                return ask("", tools=tools, messages=[result])
            return ask("Mail a")
    """
    scorers = """
        def mailed(output, case, trial):
            [call] = trial.tool_calls
            assert (call.name, call["arguments"], call.result) == ("mail", {"to": "a"}, "queued")
            assert [each["content"] for each in trial.messages] == [True, "Sent."]
            return (trial.usage.tokens, trial.usage["calls"]) == (30, 2)
        def quiet(output, case, trial):
            return not trial.tool_calls
        def cheap(output, case, trial):
            return trial.usage.tokens == 15
    """
    cases = [{"id": each, "input": each == "mailed", "scorer": each} for each in ("mailed", "quiet", "cheap")]
    empty.commit({**code(source), "evals/cases/a.jsonl": cases, "evals/scorers.py": scorers})
    assert [each["passed"] for each in empty.results().values()] == [True, None, True]
