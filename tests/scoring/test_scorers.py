import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from selfrelease.blueprint.cases import Case
from selfrelease.scoring.assertions import meets_assertions, passes, problem_with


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


def asserting(kind, value=None):
    return Case.from_row({"input": "", "assert": [{"type": kind, "value": value}]}, "here")


@pytest.mark.parametrize("kind", ["is-json", "contains", "regex", "equals", "starts-with", "icontains-any"])
def test_no_answer_meets_neither_an_assertion_nor_its_negation(kind):
    cases = [asserting(kind, "null"), asserting(f"not-{kind}", "sorry")]
    assert [meets_assertions(None, case) for case in cases] == [False, False]


COMPOSED, DECOMPOSED = "Montr\u00e9al", "Montre\u0301al"


@pytest.mark.parametrize(("output", "expected"), [(COMPOSED, DECOMPOSED), (DECOMPOSED, COMPOSED)])
def test_an_accent_is_the_same_however_it_is_encoded(output, expected):
    for scorer in ("exact", "contains", "icontains", "regex"):
        assert passes(scorer, output, case_of(expected), spelt=False)
    for kind in ("equals", "contains", "icontains-all", "starts-with", "regex"):
        assert meets_assertions(output, asserting(kind, expected))
        assert not meets_assertions(output, asserting(f"not-{kind}", expected))
    for scorer in ("exact", "json"):
        assert passes(scorer, json.dumps({output: [output]}), case_of({expected: [expected]}), spelt=True)
    assert not passes("icontains", output, case_of("montre"), spelt=False)


def test_a_regular_expression_that_backtracks_for_ever_runs_out_of_time_in_any_thread():
    pattern, output = r"^(a|aa|\w)+$", "a" * 80 + "!"
    with ThreadPoolExecutor() as pool:
        scoring = [
            pool.submit(passes, "regex", output, case_of(pattern), spelt=False, timeout=0.1),
            pool.submit(meets_assertions, output, asserting("not-regex", pattern), 0.1),
        ]
    assert [type(each.exception()) for each in scoring] == [TimeoutError, TimeoutError]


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
