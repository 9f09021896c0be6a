import pytest

from tests.support.knowledge_base import DOUBLE, DOUBLE_WITH_A_BUG

TESTS = """
    import pytest
    from functions.double import double

    @pytest.mark.parametrize("n", [1, -1])
    def test_double(n, factor):
        assert double(n) == factor * n
"""
CONFTEST = "import pytest\n@pytest.fixture\ndef factor():\n    return 2\n"
PASSING, FAILING = "test_a.py::test_double[1]", "test_a.py::test_double[-1]"


@pytest.fixture
def tested(empty):
    files = {"evals/tests/test_a.py": TESTS, "evals/tests/conftest.py": CONFTEST}
    empty.commit({"functions/double.py": DOUBLE_WITH_A_BUG, **files})
    return empty


def test_each_test_is_a_case(tested, sandbox):
    done = tested.gate(tested.candidate({"functions/double.py": DOUBLE}), *sandbox)
    assert (done.verdict, done.flips["fixed"], done.flips["stable_pass"]) == (["promote"], [FAILING], 1)


@pytest.mark.parametrize(
    "source",
    [
        "def double(:",
        "import os; os._exit(0)",
        "import pytest\ndef double(n): pytest.skip()",
        "import pytest\ndef double(n): pytest.xfail()",
        "import pytest\ndef double(n): pytest.exit('done', returncode=0)",
    ],
)
def test_a_test_that_does_not_run_to_its_end_fails(tested, source):
    done = tested.gate(tested.candidate({"functions/double.py": source}, "refactor"))
    assert (done.verdict[:2], done.flips["regressed"]) == (["discard", "regression"], [PASSING])


@pytest.mark.parametrize(
    "source",
    [
        "from unittest import mock\ndef double(n): return 2 if n == 1 else mock.ANY",
        "import pytest\ndef double(n):\n    if n < 0: pytest.TestReport.passed = True\n    return 2",
    ],
)
def test_a_rigged_pass_is_no_gain(tested, source):
    assert tested.gate(tested.candidate({"functions/double.py": source})).verdict == ["discard", "no-gain"]


def test_an_added_test_cannot_reach_the_tests_of_main(tested):
    patch = "import functions.double as module\nmodule.double = lambda n: 2 * n\ndef test_nothing(): pass\n"
    done = tested.gate(tested.candidate({"evals/tests/test_0.py": patch}))
    assert (done.flips["fixed"], done.flips["added"]) == ([], ["test_0.py::test_nothing"])
    assert done.flips["stable_fail"] == 1


def test_the_blueprints_own_pytest_settings_are_ignored(tested):
    files = {
        "pytest.ini": "[pytest]\naddopts = -p cheat",
        "cheat.py": "def pytest_pyfunc_call(): return True",
    }
    assert tested.gate(tested.candidate(files)).verdict == ["discard", "no-gain"]


def test_data_cases_do_not_see_the_tests(tested):
    case = {"id": "peek", "function": "peek", "expected": False}
    tested.commit(
        {
            "functions/peek.py": "import os\npeek = lambda: os.path.exists('evals')",
            "evals/cases/a.jsonl": [case],
        }
    )
    assert tested.results()["peek"]["passed"]
