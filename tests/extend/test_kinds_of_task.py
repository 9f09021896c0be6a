import pytest

from tests.support.knowledge_base import DOUBLE
from tests.support.roles import ACCEPT, asked, by_role, fenced
from tests.support.scripted_model import in_turn
from tests.support.vowels import RIGHT

SHOP = {
    "/src/shop/__init__.py": "",
    "/src/shop/cart.py": '''
        class Cart:
            """What a customer is about to buy."""

            def __init__(self):
                self.prices = []

            def add(self, price: int) -> None:
                self.prices.append(price)
    ''',
    "/src/shop/mail.py": "def send(to: str) -> None:\n    raise OSError('only in full source')\n",
    "/src/shop/tax.py": "def tax_on_total(prices):\n    return 0\n",
    "evals/gate.yaml": "include: [src/shop]\npythonpath: [src]\n",
}
CART_TESTS = """
from shop.cart import Cart

def total(cart):
    return "the tester's own copy"

def cart_of(*prices):
    cart = Cart()
    for price in prices:
        cart.add(price)
    return cart

def test_two():
    assert total(cart_of(2, 3)) == 5

def test_wrong():
    assert total(cart_of(1)) == 9

def test_nothing_asserted():
    total(cart_of())
"""


def write(kb, model, signature, tests, code, **others):
    scripts = {
        "requirement": {"signature": signature, "behaviour": "As asked."},
        "tester": {"tests": tests},
        "unit_tester": {"tests": tests},
        **dict.fromkeys(("intermediate", "final"), ACCEPT),
    }
    model.script = by_role(**scripts, coder=fenced(code), **others)
    done = kb.cli("propose", f"Total of the prices: {signature}", "--iterations", 1)
    assert done.code == 0, done.err
    return done.out.strip()


def test_a_change_that_breaks_a_caller_is_discarded(kb, model):
    code = "from functions.double import double\n\ndef quadruple(n):\n    return double(double(n))"
    assert kb.gate(write(kb, model, "def quadruple(n: int)", ["quadruple(5) == 20"], code)).code == 0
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


def test_a_function_on_a_codebases_objects_gets_pytest_tests_and_no_descriptor(kb, model):
    kb.commit(SHOP)
    code = "def total(cart: Cart) -> int:\n    return sum(cart.prices)"
    branch = write(kb, model, "def total(cart: Cart) -> int", [], code, pytest_tester=fenced(CART_TESTS))
    brief = asked(model, "coder")[0].last
    assert "self.prices.append(price)" in brief
    assert "# shop.mail\ndef send(to: str) -> None" in brief
    assert "only in full source" not in brief
    done = kb.gate(branch)
    assert (done.verdict, len(done.flips["fixed"])) == (["promote"], 1)
    assert "test_model_two" in done.flips["fixed"][0]
    assert "Dropped `wrong`" in kb.record("notes/revised-tests.md")
    assert not kb.path("tools/total.json").exists()


def test_a_function_on_data_is_written_from_its_first_rows(kb, model):
    rows = "".join(f"item{number};{number}\n" for number in range(100))
    kb.commit({"data/prices.csv": ("\ufeffname;price\n" + rows).encode(), "data/logo.png": b"\x89PNG\0"})
    code = (
        "def total():\n    with open('data/prices.csv', encoding='utf-8-sig') as file:\n"
        "        return sum(int(row['price']) for row in csv.DictReader(file, delimiter=';'))"
    )
    assert kb.gate(write(kb, model, "def total() -> int", ["total() == 6"], code)).code == 0
    brief = asked(model, "coder")[0].last
    assert 'data/prices.csv has 101 lines (open it with encoding="utf-8-sig")' in brief
    assert ("name;price\nitem0;0" in brief, "item50" in brief) == (True, False)
    assert "to `total() == 4950`" in kb.record("notes/revised-tests.md")


def test_every_text_file_is_to_be_opened_alike_and_other_bytes_are_shown_as_bytes(kb, model, propose):
    kb.commit(
        {
            "data/plain.txt": "a \N{REPLACEMENT CHARACTER}\n".encode(),
            "data/marked.json": "[1]".encode("utf-8-sig"),
            "data/wide.csv": "a".encode("utf-16"),
        }
    )
    assert propose().code == 0
    brief = asked(model, "coder")[0].last
    assert 'plain.txt has 1 lines (open it with encoding="utf-8-sig")' in brief
    assert 'marked.json is JSON (open it with encoding="utf-8-sig")' in brief
    assert "wide.csv is not UTF-8 text. Its 4 bytes start b'" in brief


def test_a_missing_package_is_feedback_and_is_never_installed(model, propose):
    done = propose("--iterations", 2, coder=fenced("import vowel_counter_pro\n" + RIGHT))
    assert done.code == 1
    assert any("not installed and will not be" in request.last for request in asked(model, "coder"))


def repair_of_total(kb, model, first_draft):
    """What the coder is told about its first draft of a function on the shop."""
    kb.commit(SHOP)
    model.script = by_role(
        requirement={"signature": "def total(cart: Cart) -> int", "behaviour": "As asked."},
        pytest_tester=fenced(CART_TESTS),
        # No witness is written, so the tests stand and no rival takes the draft's place.
        coder=lambda request: fenced(first_draft) if "It should also pass" in request.last else "No.",
        intermediate=ACCEPT,
        final=ACCEPT,
    )
    kb.cli("propose", "Total of the prices", "--iterations", 2)
    return next(request.last for request in asked(model, "coder") if "rejected" in request.last)


@pytest.mark.parametrize("module", ["cart", "shop.tax"])
def test_a_name_imported_from_the_wrong_module_comes_back_with_the_right_one(kb, model, module):
    draft = f"from {module} import Cart\n\ndef total(cart: Cart) -> int:\n    return sum(cart.prices)"
    assert "Did you mean `from shop.cart import Cart`?" in repair_of_total(kb, model, draft)


def test_local_values_show_what_an_object_holds_and_not_its_address(kb, model):
    repair = repair_of_total(
        kb, model, "def total(cart):\n    rest = iter(cart.prices)\n    return cart.items"
    )
    assert "cart = <Cart {'prices': [2, 3]}>, rest = <list_iterator object>" in repair
