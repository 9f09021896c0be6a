import pytest

from selfrelease.proposers.selfevolve import pytest_modules
from selfrelease.proposers.selfevolve.checks import Check
from selfrelease.proposers.selfevolve.descriptor import descriptor_of
from selfrelease.proposers.selfevolve.requirement import Requirement, Statement
from selfrelease.proposers.selfevolve.source import definition, function_module
from tests.support.roles import fenced


def test_a_module_is_kept_whole():
    module = "def turn(n):\n    return TURNS[n]\n\nTURNS = {}\nfor n in range(4):\n    TURNS[n] = 90 * n\n"
    assert function_module(fenced(module), "turn") == module


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("assert f(1) == 2, 'why'", ["f(1) == 2"]),
        ("def test_a():\n    assert f(1) is None\n    f(2) == 3", ["f(1) == None", "f(2) == 3"]),
        ("with pytest.raises(KeyError):\n    f('a')", ["f('a') raises KeyError"]),
        ("def test_a():\n    x = f(1)\n    assert x == 2", ["test_model_a"]),
        ("class TestF:\n    def test_a(self):\n        assert f(1)", ["TestF"]),
        ("for n in range(3):\n    assert f(n) == n", ["test_model_"]),
    ],
)
def test_each_test_of_a_pytest_module_is_found(source, found):
    tests = pytest_modules.tests_from(fenced(source), "f")
    assert [str(test)[: len(start)] for test, start in zip(tests, found, strict=True)] == found


def test_a_signature_may_come_with_a_body():
    statement = Statement(signature="def f(n: int) -> int: return n", behaviour="The same.")
    assert Requirement.stated(statement).signature == "def f(n: int) -> int"


def test_the_descriptor_follows_the_signature():
    function = definition("def pick(items: list[int], key, limit: int | None = None): ...", "pick")
    parameters = descriptor_of(function, "")["function"]["parameters"]
    assert parameters["required"] == ["items", "key"]
    assert parameters["properties"] == {
        "items": {"type": "array", "items": {"type": "integer"}},
        "key": {},
        "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
    }


@pytest.mark.parametrize(
    "text", ["f(open('x')) == 1", "f(1) == g(2)", "f(1)", "a.f(1) == 2", "f(**x) == 1", "f(1e999) == 1"]
)
def test_an_example_holds_literals_only(text):
    with pytest.raises(ValueError, match="Python literals"):
        Check.parse(text, "person")
