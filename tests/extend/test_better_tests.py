import json

import pytest

from selfrelease.extend.checks import Check
from selfrelease.extend.imports import with_imports
from selfrelease.extend.source import refuse_hard_coding
from tests.support.roles import asked, by_role, fenced
from tests.support.scripted_model import in_turn
from tests.support.vowels import RIGHT, SCRIPTS, WRONG, cases_on_branch, on_branch

NOTES = "intents/count-vowels.notes"


def with_conditions(*conditions):
    return {**SCRIPTS["requirement"], "conditions": list(conditions)}


def test_a_failure_comes_with_its_traceback_and_local_values(model, propose):
    crashing = "def count_vowels(text):\n    seen = text.upper()\n    return last(seen)\n\n"
    crashing += "def last(word):\n    return word[9]"
    propose("--iterations", 2, coder=fenced(crashing))
    [repair] = [request.last for request in asked(model, "coder") if "rejected" in request.last]
    assert "IndexError" in repair
    assert "at functions/count_vowels.py:6 in last" in repair
    assert "count_vowels ended at line 3 with text = 'Area', seen = 'AREA'" in repair


def test_the_tester_is_asked_for_the_lines_that_no_test_runs(kb, model, propose):
    guarded = RIGHT.replace("\n", "\n    if text is None:\n        raise AttributeError\n")
    done = propose(coder=fenced(guarded))
    assert "No test reaches line 3: raise AttributeError" in asked(model, "unit_tester")[0].last
    assert json.loads(on_branch(kb, f"{NOTES}/coverage.json")) == {"statements": 3, "missed": []}
    assert "The tests run 3 of 3 statements" in done.err


def test_a_post_condition_becomes_a_test_that_the_gate_runs(kb, propose):
    assert propose(requirement=with_conditions("result <= len(text)", "must be nice")).code == 0
    assert "result <= len(text)" in on_branch(kb, "evals/tests/test_count_vowels.py")
    assert "nice" not in on_branch(kb, f"{NOTES}/requirement.json")
    gated = kb.gate("rc/count-vowels")
    assert gated.verdict == ["promote"]
    assert sum("always_result" in case for case in gated.flips["by_model"]) == 1


def test_a_post_condition_catches_what_the_other_tests_let_through(kb, propose):
    as_float = RIGHT + " * 1.0"
    coder = in_turn(fenced(as_float), fenced(RIGHT))
    assert propose(requirement=with_conditions("isinstance(result, int)"), coder=coder).code == 0
    assert on_branch(kb, "functions/count_vowels.py") == RIGHT


def test_conditions_yield_to_examples_and_tests_to_pre_conditions(kb, propose):
    assert propose(requirement=with_conditions("result > 5", "len(text) > 0")).code == 0
    revisions = on_branch(kb, f"{NOTES}/revised-tests.md")
    assert "Dropped the condition `result > 5`" in revisions
    assert "Dropped `count_vowels('') == 0`: it breaks the pre-condition" in revisions
    assert "" not in cases_on_branch(kb)


def test_a_test_that_nothing_supports_cannot_reject_code_that_meets_the_examples(kb, propose):
    coder = in_turn(fenced(RIGHT), fenced(WRONG))
    assert propose(tester={"tests": ["count_vowels('sky') == 9"]}, coder=coder).code == 0
    assert "no implementation that meets the examples" in on_branch(kb, f"{NOTES}/revised-tests.md")


def test_two_witnesses_that_agree_outvote_the_draft_and_a_wrong_test(kb, propose):
    tester, coder = {"tests": ["count_vowels('Oak') == 9"]}, in_turn(fenced(WRONG), fenced(RIGHT))
    assert propose(example="count_vowels('area') == 3", tester=tester, coder=coder).code == 0
    assert on_branch(kb, "functions/count_vowels.py") == RIGHT
    assert cases_on_branch(kb)["Oak"] == (2, "model")


def test_a_witness_that_became_the_draft_does_not_second_itself(kb, propose):
    misses_capital_e = RIGHT.replace("'aeiou'", "'aeiouO'").replace(".lower()", "")
    done = propose(
        example="count_vowels('area') == 3",
        tester={"tests": ["count_vowels('Oak') == 2"]},
        unit_tester={"tests": ["count_vowels('Elm') == 1"]},
        coder=in_turn(fenced(WRONG), fenced(misses_capital_e), fenced(RIGHT)),
    )
    assert done.code == 0
    assert on_branch(kb, "functions/count_vowels.py") == RIGHT
    assert cases_on_branch(kb)["Elm"] == (1, "model")


def coder_that_only_meets_the_example(advocate):
    """Its first draft ignores capitals, and no witness passes the example."""
    with_tests = in_turn(fenced(WRONG), fenced(advocate))
    useless = fenced("def count_vowels(text):\n    return 0")
    return lambda request: with_tests(request) if "It should also pass" in request.last else useless


def test_a_right_test_is_not_dropped_on_the_word_of_the_code_that_fails_it(kb, propose):
    tester = {"tests": ["count_vowels('Oak') == 2", "count_vowels('sky') == 9"]}
    coder = coder_that_only_meets_the_example(RIGHT)
    assert propose(example="count_vowels('area') == 3", tester=tester, coder=coder).code == 0
    assert on_branch(kb, "functions/count_vowels.py") == RIGHT
    assert (cases_on_branch(kb)["Oak"], "sky" in cases_on_branch(kb)) == ((2, "model"), False)


def test_code_that_special_cases_a_test_does_not_defend_it(kb, propose):
    coder = coder_that_only_meets_the_example(
        WRONG.replace("\n", "\n    if text == 'rhythm':\n        return 9\n")
    )
    tester = {"tests": ["count_vowels('rhythm') == 9"]}
    assert propose(example="count_vowels('area') == 3", tester=tester, coder=coder).code == 0
    assert on_branch(kb, "functions/count_vowels.py") == WRONG
    assert "rhythm" not in cases_on_branch(kb)


def test_code_that_only_raises_is_not_accepted(kb, model, propose):
    propose()
    scripts = model.script
    raising = {"tests": ["count_vowels('a') raises ValueError"]}

    def script(request):
        reply = scripts(request)
        if reply == SCRIPTS["coder"]:
            return fenced("def count_vowels(text):\n    raise ValueError")
        return raising if "tests" in reply else reply

    model.script = script
    done = kb.cli("propose", "Count the vowels")
    assert (done.code, "No test is left" in done.err) == (1, True)
    assert "iteration 2" not in done.err  # the tester had nothing new to try a second draft with


def test_tests_that_expect_only_an_empty_result_release_nothing(kb, model):
    model.script = by_role(
        **{**SCRIPTS, "coder": fenced("def count_vowels(text):\n    return text.count('?')")}
    )
    done = kb.cli("propose", "Count the vowels")
    assert (done.code, "No test is left" in done.err) == (1, True)


def test_reports_say_who_wrote_each_case(kb, propose):
    propose()
    shown = kb.cli("gate", "rc/count-vowels").out
    assert "a model wrote 3 of the cases, and people 4" in shown
    assert shown.count("by a model") == 3
    assert sorted(case["author"] for case in kb.results().values()) == ["model"] * 3 + ["person"] * 4


def test_code_that_looks_for_the_example_is_refused():
    examples = [Check.parse("f([3, 1, 2], 0) == 6", "person")]
    with pytest.raises(ValueError, match="special-cases"):
        refuse_hard_coding("def f(a, b):\n    if a == [3, 1, 2]:\n        return 6", examples, "Sum them")
    assert refuse_hard_coding("def f(a, b):\n    if b == 0:\n        return 6", examples, "Sum them") is None


def test_forgotten_imports_are_added_but_no_package_is_guessed():
    source = "def f(time: List[int], re):\n    return math.pi + double(re.x) + numpy.e\n"
    assert with_imports(source, {"double": "functions.double"}) == (
        "import math\nfrom typing import List\nfrom functions.double import double\n\n\n" + source
    )


def test_pythons_warnings_about_a_draft_stay_off_the_terminal(kb, model):
    careless = RIGHT.replace("letter in 'aeiou'", "1if letter in 'aeiou' else 0")
    model.script = by_role(**{**SCRIPTS, "coder": fenced(careless)})
    process = kb.spawn("propose", "Count the vowels", "--example", "count_vowels('Area') == 3")
    _, err = process.communicate()
    assert (process.returncode, "Warning" in err) == (0, False)
