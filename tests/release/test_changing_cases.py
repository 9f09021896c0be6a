import json

import pytest

from tests.support.knowledge_base import DOUBLE_CASES, FIX, feature, jsonl

ZERO, TWO, NEGATIVE = DOUBLE_CASES
FILE = "evals/cases/double.jsonl"


def returning(for_two):
    return {"functions/double.py": f"def double(n):\n    return {for_two} if n == 2 else abs(n) * 2\n"}


def approved(kb, branch, *flags):
    return kb.gate(branch, "--approve", kb.tip(branch), *flags)


def test_the_approver_sees_both_expectations_and_both_answers(kb, tmp_path):
    branch, before = kb.candidate({FILE: [TWO | {"expected": 5}, NEGATIVE], **returning(7)}), kb.refs()
    pages = [tmp_path / "page.md", tmp_path / "page.html"]
    done = kb.gate(branch, "--markdown", pages[0], "--html", pages[1])
    assert (done.verdict, kb.refs()) == (["hold", "needs-approval"], before)
    assert done.flips["edited"] == [
        {"id": "two", "input": "double(2)", "before": "4", "after": "5", "main": "4", "candidate": "7"},
        {
            "id": "zero",
            "input": "double(0)",
            "before": "0",
            "after": "removed",
            "main": "0",
            "candidate": "0",
        },
    ]
    assert "would be discarded for regression" in done.json["warnings"][0]
    for page in [*(each.read_text() for each in pages), kb.cli("gate", branch, "--quick").out]:
        assert "Edited or removed cases (2)" in page
    assert approved(kb, branch).json["usage"]["cached_runs"] > 0


@pytest.mark.parametrize(
    "more", [{"evals/scorers.py": "# New."}, {"evals/holdout/a.jsonl": [ZERO | {"id": "z"}]}]
)
def test_nothing_runs_while_more_than_cases_waits_for_approval(kb, more):
    done = kb.gate(kb.candidate({FILE: [ZERO, TWO], **more}))
    assert (done.verdict, done.json["usage"]["runs"]) == (["hold", "needs-approval"], 0)


def test_an_edited_case_that_passed_must_pass_on_the_candidate(kb, tmp_path):
    edit = {FILE: [ZERO, TWO | {"expected": 5}, NEGATIVE]}
    branch = kb.candidate({**edit, **returning("'nonsense'"), **feature("one")}, "feature", "bad")
    done = approved(kb, branch, "--dry-run", "--out", tmp_path / "out")
    assert (done.verdict, done.flips["regressed"]) == (["discard", "regression"], ["two"])
    assert approved(kb, branch, "--dry-run", "--waive", "two", "--reason", "Later").code == 0
    assert kb.cli("apply", tmp_path / "out").code == 1
    done = approved(kb, kb.candidate({**edit, **returning(5)}, "feature"))
    assert (done.verdict, done.flips["fixed"], kb.cli("verify").code) == (["promote"], ["two"], 0)


def test_so_must_an_edited_test(empty):
    test = "from functions.double import double\ndef test_two():\n    assert double(2) == {}\n"
    empty.commit({**FIX, FILE: [ZERO], "evals/tests/test_it.py": test.format(4)})
    done = approved(empty, empty.candidate({"evals/tests/test_it.py": test.format(5)}, "refactor"))
    assert done.flips["regressed"] == ["test_it.py::test_two"]


def test_asking_for_less_is_no_gain(kb):
    branch = kb.candidate({FILE: [ZERO, TWO, NEGATIVE | {"expected": 6}], "notes.py": "# A fix."})
    assert approved(kb, branch).verdict == ["discard", "no-gain"]


def test_a_change_of_nothing_but_cases_is_a_refactor(kb):
    kb.write({FILE: [ZERO, TWO]})
    branch = kb.cli("propose", "--from-worktree", "-m", "Drop a case").out.strip()
    kb.git("checkout", "-q", ".")
    done = approved(kb, branch)
    assert (done.verdict, done.json["intent"]["kind"], done.flips["retired"]) == (
        ["promote"],
        "refactor",
        ["negative"],
    )
    assert kb.gate(kb.candidate({FILE: DOUBLE_CASES})).verdict == ["promote"]


def as_csv(rows):
    return "id,function,args,expected\n" + "".join(
        f"{r['id']},double,{r['args']},{r['expected']}\n" for r in rows
    )


@pytest.mark.parametrize(
    ("suffix", "saved"),
    [("jsonl", jsonl), ("json", lambda rows: json.dumps(rows, indent=2)), ("csv", as_csv)],
)
def test_two_teammates_each_append_a_case_to_one_file(empty, suffix, saved):
    path = f"evals/cases/all.{suffix}"
    empty.commit({**FIX, path: saved([ZERO])})
    branches = [empty.candidate({path: saved([ZERO, each])}, name=each["id"]) for each in (TWO, NEGATIVE)]
    rival = empty.candidate({path: saved([ZERO, TWO | {"expected": 5}])}, name="rival")
    assert [empty.gate(branch).verdict for branch in branches] == [["promote"]] * 2
    assert (sorted(empty.results()), empty.cli("verify").code) == (["negative", "two", "zero"], 0)
    assert "(the case two)" in empty.gate(rival).json["reasons"][0]["message"]
