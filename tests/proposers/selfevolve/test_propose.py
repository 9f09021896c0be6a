import json
from pathlib import Path

import pytest

from tests.support.roles import ACCEPT, asked, asserting, by_role, fenced, role_of
from tests.support.scripted_model import completion, error, in_turn
from tests.support.vowels import RIGHT, SCRIPTS, WRONG, cases_on_branch, on_branch


def test_a_request_becomes_a_release(kb, model, propose):
    main = kb.tip()
    done = propose()
    assert (done.code, done.out) == (0, "rc/count-vowels\n")
    assert (kb.tip(), kb.git("status", "--porcelain")) == (main, "")
    assert list(map(role_of, model.requests)) == list(SCRIPTS)
    earlier_turns = [request.body["messages"][:-1] for request in model.requests]
    assert "vowels" not in str(earlier_turns)  # each role gets a fresh call
    assert (
        "a model wrote 3 of the cases, and people 4"
        in kb.cli("gate", "--quick", "--dry-run", "rc/count-vowels").out
    )
    assert cases_on_branch(kb) == {
        "Area": (3, "person"),
        "": (0, "model"),
        "sky": (0, "model"),
        None: ("AttributeError", "model"),
    }
    assert json.loads(on_branch(kb, "tools/count_vowels.json"))["function"]["parameters"]["required"] == [
        "text"
    ]
    assert "`count_vowels`" in on_branch(kb, "prompts/routing.md")
    gated = kb.gate("rc/count-vowels")
    assert (gated.verdict, len(gated.flips["fixed"])) == (["promote"], 4)
    assert "Counts a, e, i, o, u." in kb.record("notes/transcript.md")


def test_the_tester_never_sees_the_code_but_is_told_what_no_test_has(kb, model, propose):
    guarded = RIGHT.replace("\n", "\n    if text is None:\n        raise AttributeError\n")
    done = propose(coder=fenced(guarded), intermediate={**ACCEPT, "untested": ["None for the text"]})
    assert "No test reaches line 3: raise AttributeError" in asked(model, "intermediate")[0].last
    assert "no test has: None for the text" in asked(model, "unit_tester")[0].last
    assert not any("sum(" in each.text for role in ("tester", "unit_tester") for each in asked(model, role))
    assert json.loads(on_branch(kb, "intents/count-vowels.notes/coverage.json")) == {
        "statements": 3,
        "missed": [],
    }
    assert "The tests run 3 of 3 statements" in done.err


def test_a_repair_that_still_fails_the_example_is_built_on(kb, model, propose):
    crashing = "def count_vowels(text):\n    return last(text)\n\ndef last(word):\n    return word[9]"
    assert propose(coder=in_turn(*map(fenced, [crashing, WRONG, RIGHT]))).code == 0
    _, second, third = (request.last for request in asked(model, "coder"))
    assert all(part in second for part in (crashing, "IndexError", "at functions/count_vowels.py:5 in last"))
    assert (WRONG in third, "it returned 2" in third) == (True, True)


def test_a_repair_that_changes_nothing_starts_anew_from_the_failure(model, propose):
    assert propose("--iterations", 2, coder=in_turn(*map(fenced, [WRONG, WRONG, RIGHT]))).code == 0
    anew = asked(model, "coder")[2].last
    assert (WRONG in anew, "it returned 2" in anew) == (False, True)


def test_an_adjudicator_cannot_accept_code_whose_tests_fail(kb, model, propose):
    broken = RIGHT + " if text else __import__('os')._exit(1)"
    assert propose("--iterations", 2, coder=fenced(broken)).code == 1
    assert len(asked(model, "intermediate")) == 2


def test_code_that_fails_an_example_costs_no_review_and_makes_no_branch(kb, model, propose):
    before = kb.refs()
    done = propose("--iterations", 2, coder=fenced(WRONG))
    assert (done.code, done.out, kb.refs()) == (1, "", before)
    assert not asked(model, "intermediate")
    assert "FAIL count_vowels('Area') == 3: it returned 2" in done.err.splitlines()[-1]
    transcript = done.err.rpartition("The transcript is in ")[2].partition(". More")[0]
    assert WRONG.splitlines()[1].strip() in Path(transcript).read_text()


def test_the_final_adjudicators_feedback_reaches_the_coder(model, propose):
    assert propose(final=in_turn({"verdict": "reject", "feedback": "Add a docstring."}, ACCEPT)).code == 0
    assert "Add a docstring." in asked(model, "coder")[-1].last


def test_an_example_that_no_code_meets_gives_no_candidate(propose):
    assert propose("--iterations", 2, example="count_vowels('Area') == 7").code == 1


@pytest.mark.parametrize(
    "reply",
    [
        completion(refusal="I cannot help."),
        completion("length", content=fenced(RIGHT)),
        f"```python\n{RIGHT}",
        f"<think>\n{fenced(RIGHT)}",
        fenced("def count_vowels(:"),
    ],
    ids=["refusal", "truncated", "open fence", "thinking", "syntax"],
)
def test_unusable_code_is_asked_for_again_within_bounds(kb, model, propose, reply):
    assert propose("--iterations", 1, coder=reply).code == 1
    assert (len(asked(model, "coder")), "rc/" in kb.refs()) == (3, False)


def test_broken_json_and_code_are_asked_for_again_and_fenced_json_is_read(propose):
    whole = f"```json\n{json.dumps(SCRIPTS['requirement'])}\n```"
    assert (
        propose(requirement=in_turn('{"signature": "def', whole), coder=in_turn("(", fenced(RIGHT))).code == 0
    )


def test_a_broken_signature_is_quoted_back_with_no_other_to_copy(model, propose):
    broken = json.dumps(SCRIPTS["requirement"] | {"signature": "python"})
    assert propose(requirement=in_turn(broken, json.dumps(SCRIPTS["requirement"]))).code == 0
    reminder = asked(model, "requirement")[1].last
    assert "The signature 'python' is not Python" in reminder
    assert "->" not in reminder


def test_an_outage_exits_with_3(propose):
    assert propose(coder=error(503)).code == 3


def test_what_json_cannot_say_becomes_a_pytest_test(kb, propose):
    assert propose(tester=asserting("count_vowels(b'') == 0")).code == 0
    assert "count_vowels(b'') == 0" in on_branch(kb, "evals/tests/test_count_vowels.py")
    assert kb.gate("rc/count-vowels").verdict == ["promote"]


def test_an_existing_function_is_modified(kb, model):
    model.script = by_role(
        **{
            **SCRIPTS,
            "requirement": {"signature": "def double(n: int) -> int", "behaviour": "Twice n."},
            "tester": asserting("double(-1) == -2"),
            "unit_tester": asserting("double(7) == 14"),
            "coder": fenced("def double(n: int) -> int:\n    return 2 * n"),
        }
    )
    assert kb.cli("propose", "Keep the sign", "--name", "double").out == "rc/double\n"
    assert {role_of(each) for each in model.requests if "abs(n)" in each.text} == {"coder"}
    done = kb.gate("rc/double")
    assert (done.verdict, done.json["intent"]["kind"]) == (["promote"], "fix")
    assert "negative" in done.flips["fixed"]


def test_pythons_warnings_about_a_draft_stay_off_the_terminal(kb, model):
    careless = RIGHT.replace("letter in 'aeiou'", "1if letter in 'aeiou' else 0")
    model.script = by_role(**{**SCRIPTS, "coder": fenced(careless)})
    process = kb.spawn("propose", "Count the vowels", "--example", "count_vowels('Area') == 3")
    _, err = process.communicate()
    assert (process.returncode, "Warning" in err) == (0, False)
