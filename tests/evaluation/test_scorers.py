import pytest

from selfrelease.blueprint.cases import Case
from selfrelease.scoring.assertions import passes, problem_with


def case_of(expected, **fields):
    return Case.from_row({"input": "", "expected": expected, **fields}, "here")


@pytest.mark.parametrize(
    ("scorer", "output", "expected", "passed"),
    [
        ("exact", " a\n", "a", True),
        ("exact", "A", "a", False),
        ("exact", 0.1 + 0.2, 0.3, True),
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
        ("number", "pages 10-12", 12, True),
        ("number", "none", 0, False),
        ("json", '{"a": {"b": 1, "c": 2}, "d": 3}', {"a": {"b": 1}}, True),
        ("json", '{"a": 2}', {"a": 1}, False),
        ("json", "{a: 1}", {}, False),
    ],
)
def test_the_built_in_scorers(scorer, output, expected, passed):
    assert passes(scorer, output, case_of(expected), spelt=False) is passed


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
