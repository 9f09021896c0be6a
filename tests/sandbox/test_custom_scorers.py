import pytest

# Shaped like numpy's scalars, as numpy is not a dependency.
SCORERS = """
    import re, regex
    from unittest import mock

    def scalar(value):
        methods = {"item": lambda _: value, "__bool__": lambda _: bool(value)}
        return type("bool", (), {"__module__": "numpy", "shape": (), **methods})()

    def score(source):
        return eval(source)
"""


@pytest.fixture
def score(start):
    sandbox = start({"evals/scorers.py": SCORERS})
    return lambda source: sandbox.run({"kind": "scorer", "name": "score"}, {"args": [source]}, 60)


def test_truth_values_and_matches_are_verdicts(score):
    passing = ["True", "1", "1.0", "re.match('a', 'a')", "regex.match('a', 'a')", "scalar(True)"]
    failing = ["False", "0", "None", "scalar(False)"]
    outputs = {source: score(source).output for source in passing + failing}
    assert outputs == dict.fromkeys(passing, True) | dict.fromkeys(failing, False)


def test_numbers_and_mappings_are_scores(score):
    assert [score(each).output for each in ("2", "scalar(0.3)", "{'a': 0.3, 'b': None}")] == [
        2,
        0.3,
        {"a": 0.3, "b": False},
    ]


def test_anything_else_is_nonsense(score):
    sources = ["'FAIL'", "''", "{}", "{'pass': 'no'}", "[]", "float('nan')", "float('inf')", "mock.ANY"]
    assert {source: score(source).failure.kind for source in sources} == dict.fromkeys(sources, "nonsense")
    assert score("'FAIL'").failure.message.endswith("a number, or a mapping of those, not 'FAIL'")


def test_a_scorer_that_raises_is_told_apart(score):
    assert score("len(1)").failure.kind == "exception"
