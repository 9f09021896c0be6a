import pytest

from selfrelease.extend import written_tests
from selfrelease.extend.checks import Check
from selfrelease.extend.descriptor import descriptor_of
from selfrelease.extend.source import definition, module_from
from tests.support.roles import fenced


def test_demonstrations_and_tests_are_left_out_of_the_module():
    kept = "import math\nTAU = 2 * math.pi\n\ndef turn(n):\n    return n * TAU"
    assert (
        module_from(fenced(f"{kept}\n\ndef test_turn(): pass\nx = turn(1)\nprint(x)"), "turn") == kept + "\n"
    )


def test_a_pytest_test_gets_the_assert_and_the_module_that_the_model_missed():
    reply = fenced("from store import Cart\n\ndef test_empty():\n    total(Cart()) == 0")
    [test] = written_tests.tests_from(reply, "total", {"Cart": "shop.cart"})
    assert test.body == "from shop.cart import Cart\nassert total(Cart()) == 0"


def test_pytest_tests_are_taken_out_of_their_class_unless_they_need_it():
    reply = fenced(
        "class TestTotal:\n"
        "    def test_empty(self):\n        assert total([]) == 0\n"
        "    def test_shared(self):\n        assert total(self.cart) == 5\n"
        "    def test_fixture(self, cart):\n        assert total(cart) == 5"
    )
    [test] = written_tests.tests_from(reply, "total", {})
    assert (test.title, test.body) == ("empty", "assert total([]) == 0")


def test_the_descriptor_follows_the_signature():
    function = definition("def pick(items: list[int], key, limit: int | None = None): ...", "pick")
    parameters = descriptor_of(function, "", [Check.parse("pick([1], 'a') == 1", "person")])["function"][
        "parameters"
    ]
    assert parameters["required"] == ["items", "key"]
    assert parameters["properties"] == {
        "items": {"type": "array", "items": {"type": "integer"}},
        "key": {"type": "string"},
        "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
    }


@pytest.mark.parametrize(
    "text", ["f(open('x')) == 1", "f(1) == g(2)", "f(1)", "a.f(1) == 2", "f(**x) == 1", "f(1e999) == 1"]
)
def test_an_example_holds_literals_only(text):
    with pytest.raises(ValueError, match="Python literals"):
        Check.parse(text, "person")
