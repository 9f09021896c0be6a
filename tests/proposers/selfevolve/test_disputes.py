"""Code and a model's test disagree."""

import pytest

from tests.support.roles import asked, asserting, by_role, fenced
from tests.support.scripted_model import in_turn
from tests.support.vowels import RIGHT, SCRIPTS, WRONG, cases_on_branch, on_branch

REVISIONS = "intents/count-vowels.notes/revised-tests.md"
LOWER_CASE = "count_vowels('area') == 3"


def test_right_tests_are_not_outvoted_by_wrong_code_however_often_it_is_written(kb, model, propose):
    tests = asserting("count_vowels('Oak') == 2", "count_vowels('Elm') == 1", "count_vowels('Ash') == 1")
    stubborn = propose(
        "--iterations", 2, example=LOWER_CASE, tester=tests, recheck=tests, coder=fenced(WRONG)
    )
    assert (stubborn.code, "FAIL count_vowels('Oak') == 2" in stubborn.err) == (1, True)
    coder = in_turn(fenced(WRONG), fenced(RIGHT))
    assert propose(example=LOWER_CASE, tester=tests, recheck=tests, coder=coder).code == 0
    assert (on_branch(kb, "functions/count_vowels.py"), cases_on_branch(kb)["Oak"]) == (RIGHT, (2, "model"))


def test_only_the_tester_gives_a_test_a_new_value_and_it_is_told_none(kb, model, propose):
    wrong = [f"count_vowels({word!r}) == 71" for word in ("Area", "queue" * 11, "idea", "sky")]
    again = asserting(f"count_vowels({'queue' * 11!r}) == 44", "count_vowels('idea') == 72")
    assert propose(tester=asserting(*wrong), recheck=again).code == 0
    assert cases_on_branch(kb) == {
        "Area": (3, "person"),
        "queue" * 11: (44, "model"),
        None: ("AttributeError", "model"),
    }
    [question] = asked(model, "recheck")
    assert "assert count_vowels('idea') == ..." in question.last
    assert [each for each in ("71", "44", "sum(") if each in question.last] == []
    revisions = on_branch(kb, REVISIONS)
    assert "Withdrew `count_vowels('sky') == 71`" in revisions
    assert "Withdrew `count_vowels('idea') == 72`" in revisions
    assert "Withdrew `count_vowels('sky') == 71`" in asked(model, "final")[0].last


def test_a_test_stands_if_the_tester_gives_no_usable_answer(propose):
    tests = asserting("count_vowels('Oak') == 2")
    done = propose("--iterations", 1, example=LOWER_CASE, tester=tests, recheck="(", coder=fenced(WRONG))
    assert (done.code, "FAIL count_vowels('Oak')" in done.err) == (1, True)


@pytest.mark.parametrize(
    "tests",
    [
        fenced("with pytest.raises(ValueError): count_vowels('a')"),
        SCRIPTS["tester"],
        asserting("count_vowels('a') == 1", "count_vowels('e') == 5", "count_vowels('i') == 5"),
    ],
    ids=["only errors", "only empty results", "mostly withdrawn"],
)
def test_with_no_example_weak_tests_release_nothing(kb, model, tests):
    model.script = by_role(**{**SCRIPTS, "tester": tests, "recheck": "pass"})
    done = kb.cli("propose", "Count the vowels")
    assert (done.code, "Too few tests are left" in done.err) == (1, True)


@pytest.mark.parametrize(
    ("opening", "problem"),
    [
        ("import nowhere\ndef test_a():", "cannot run: ModuleNotFoundError"),
        ("def test_a(no_fixture):", "cannot run: fixture"),
        ("if __name__ == '__main__':", "never calls count_vowels"),
        ("def check_it():", "Nothing calls `check_it`"),
    ],
)
def test_a_test_that_would_not_run_goes_back_before_any_code_is_written(model, propose, opening, problem):
    broken = fenced(f"{opening}\n    assert count_vowels('a')")
    assert "The tester wrote no usable tests" in propose(tester=broken).err
    assert problem in asked(model, "tester")[1].last


def test_a_unittest_class_is_a_test_too(propose):
    tests = fenced(
        "import unittest\nclass VowelTests(unittest.TestCase):\n"
        "    def test_capital(self):\n        self.assertEqual(count_vowels('A'), 1)"
    )
    done = propose("--iterations", 1, example=LOWER_CASE, tester=tests, recheck=tests, coder=fenced(WRONG))
    assert (done.code, "FAIL VowelTests" in done.err) == (1, True)


def test_a_unit_test_that_reuses_a_name_is_kept_beside_the_first(propose):
    first, second = (fenced(f"def test_some():\n    assert count_vowels({word!r}) > 0") for word in "aA")
    scripts = {"tester": first, "unit_tester": second, "recheck": "(", "coder": fenced(WRONG)}
    done = propose("--iterations", 1, example=LOWER_CASE, **scripts)
    assert (done.code, "FAIL test_model_some_2" in done.err) == (1, True)
