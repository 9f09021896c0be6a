import json

import pytest

from tests.support.knowledge_base import DOUBLE
from tests.support.roles import ACCEPT, asked, asserting, by_role, fenced
from tests.support.scripted_model import in_turn, tool_call
from tests.support.vowels import RIGHT, SCRIPTS

SHOP = {
    "/src/shop/__init__.py": "",
    "/src/shop/cart.py": """
        class Cart:
            def __init__(self, *prices):
                self.prices = prices

            def postage(self):
                return 495 if self.prices else 0
    """,
    **{
        f"/src/shop/{name}.py": f"def {name}():\n    pass\n" * 40
        for name in ("mail", "tax", "stock", "users")
    },
    "evals/gate.yaml": "include: [src/shop]\npythonpath: [src]\n",
}
CART_TESTS = """
import pytest
from shop.cart import Cart

def total(cart):
    return "the tester's own copy"

@pytest.fixture
def test_cart():
    return Cart(2, 3)

def test_two(test_cart):
    assert total(test_cart) == 500  # with postage

@pytest.mark.parametrize(("prices", "cents"), [((), 0), ((5,), 500)])
def test_rows(prices, cents):
    assert total(Cart(*prices)) == cents
"""


def write(kb, model, signature, tests, code, **others):
    scripts = {
        "requirement": {"signature": signature, "behaviour": "As asked."},
        **dict.fromkeys(("tester", "unit_tester", "recheck"), tests),
        **dict.fromkeys(("intermediate", "final"), ACCEPT),
        "coder": fenced(code),
    }
    model.script = by_role(**scripts | others)
    done = kb.cli("propose", f"Total of the prices: {signature}", "--iterations", 2)
    assert done.code == 0, done.err
    return done.out.strip()


def test_a_change_that_breaks_a_caller_is_discarded(kb, model):
    code = "from functions.double import double\n\ndef quadruple(n):\n    return double(double(n))"
    assert kb.gate(write(kb, model, "def quadruple(n: int)", asserting("quadruple(5) == 20"), code)).code == 0
    done = kb.gate(kb.candidate({"functions/double.py": "def double(n):\n    return min(n * 2, 10)\n"}))
    assert done.verdict == ["discard", "regression"]
    assert [case.partition("-")[0] for case in done.flips["regressed"]] == ["quadruple"]


def test_an_import_cycle_is_refused_from_a_model_and_from_a_person(kb, model, propose):
    late_import = DOUBLE + "\ndef unused():\n    from functions.count_vowels import count_vowels\n"
    kb.commit({"functions/double.py": late_import})
    cyclic = "from functions.double import double\n" + RIGHT
    assert propose(coder=in_turn(fenced(cyclic), fenced(RIGHT))).code == 0
    assert "count_vowels -> double -> count_vowels" in asked(model, "coder")[1].last
    branch = kb.candidate({"functions/count_vowels.py": cyclic})
    assert "import cycle: count_vowels -> double -> count_vowels" in kb.gate(branch).complaint


def test_a_codebase_is_shown_whole_and_its_pytest_tests_are_kept_as_written(kb, model):
    kb.commit(SHOP)
    wrong = "from shop.cart import Cart\n\ndef total(cart: Cart) -> int:\n    return sum(cart.prices) + 495"
    right = wrong.replace("495", "cart.postage()")
    coder = in_turn(fenced(wrong), fenced(right))
    done = kb.gate(write(kb, model, "def total(cart: Cart) -> int", fenced(CART_TESTS), "", coder=coder))
    assert all("return 495 if self.prices" in request.text for request in model.requests)
    assert "# with postage" in asked(model, "final")[0].last
    assert "FAIL test_model_rows[prices0-0]: assert 495 == 0" in asked(model, "coder")[1].last
    assert (done.verdict, len(done.flips["fixed"]), len(done.flips["by_model"])) == (["promote"], 3, 3)
    tests = kb.path("evals/tests/test_total.py").read_text()
    assert ("# with postage" in tests, "own copy" in tests) == (True, False)
    assert (kb.path("functions/total.py").read_text().strip(), kb.path("tools/total.json").exists()) == (
        right,
        False,
    )


def test_a_large_data_file_can_be_read_and_computed_on_and_no_test_takes_the_codes_value(kb, model):
    rows = "".join(f"item{number};{number}\n" for number in range(3000))
    kb.commit(
        {
            "data/prices.csv": "name;price\n" + rows + "gift;n/a\n",
            "data/logo.png": b"\x89PNG\0",
            "/selfrelease.yaml": "engine: {context_characters: 20000}",
        }
    )
    prices = "[line.strip().split(';')[1] for line in open('data/prices.csv')]"
    total = f"sum(int(each) for each in {prices} if each.isdigit())"
    recheck = in_turn(
        tool_call("read", path="data/prices.csv", line=3001),
        tool_call("run", script=f"print({total})\nimport functions.total"),
        tool_call("finish", answer=asserting("total() == 4498500")),
    )
    code = f"def total():\n    return {total}"
    assert (
        kb.gate(write(kb, model, "def total()", asserting("total() == 4.6"), code, recheck=recheck)).code == 0
    )
    first, *_, last = asked(model, "recheck")
    assert ("data/prices.csv (" in first.last, "4498500" in first.last) == (True, False)
    assert last.results[0] == "item2999;2999\ngift;n/a"
    assert last.results[1].startswith("4498500\nModuleNotFoundError: No module named 'functions.total'")
    assert json.loads(kb.path("evals/cases/total.jsonl").read_text())["expected"] == 4498500


@pytest.mark.parametrize(
    "scripts",
    [
        {"requirement": {**SCRIPTS["requirement"], "packages": [{"name": "VowelPro", "module": "vp4"}]}},
        {"coder": fenced(f"try:\n    import vowelpro\nexcept ImportError:\n    pass\n{RIGHT}")},
    ],
    ids=["in the requirement", "in a draft"],
)
def test_a_package_that_the_request_names_and_is_not_installed_ends_it(kb, model, scripts):
    model.script = by_role(**SCRIPTS | scripts)
    done = kb.cli("propose", "Count the vowels with VowelPro", "--example", "count_vowels('Area') == 3")
    assert (done.code, "rc/" in kb.refs()) == (1, False)
    assert "needs vowelpro, which is not installed" in done.err.lower()


def test_any_other_missing_package_is_feedback(model, propose):
    packages = [{"name": "numpy9", "module": "numpy9"}, {"name": "text", "module": "yaml"}]
    coder = in_turn(fenced("import vowel_counter_pro\n" + RIGHT), fenced(RIGHT))
    assert propose(requirement={**SCRIPTS["requirement"], "packages": packages}, coder=coder).code == 0
    assert "No module named 'vowel_counter_pro'" in asked(model, "coder")[1].last
