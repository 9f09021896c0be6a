import json

import pytest

from tests.support.agents import cases, obedient, prompt
from tests.support.credentials import credential
from tests.support.scripted_model import error

OVERRIDE = ("--override", "Customers are stuck")


def outage(request):
    return error(503)


@pytest.fixture
def down(empty, model):
    """An agent of two cases, whose provider answers 503."""
    empty.commit({**prompt("Answer."), **cases(2)})
    model.script = outage
    return empty


def hotfix(kb, text, **more):
    return kb.candidate({**prompt(text), **more}, "refactor", "hotfix")


def test_a_hotfix_is_marked_everywhere_until_it_has_passed(down, model, tmp_path):
    files = {f"--{kind}": tmp_path / kind for kind in ("markdown", "html", "junit")}
    done = down.gate(hotfix(down, "Be kind."), *OVERRIDE, *(word for pair in files.items() for word in pair))
    assert (done.code, done.json["status"], done.json["ruled_out"]) == (0, "untested", [])
    assert done.json["granted_by"] == "Test <test@example.invalid>"
    pages = [down.cli(*each).out for each in (["log"], ["show", "demo/v1"], ["verify"])]
    assert all("untested" in page for page in [*pages, *(file.read_text() for file in files.values())])
    assert (down.release().code, down.statuses()) == (3, {"demo/v1": "untested"})
    model.script = obedient
    assert (down.release().code, down.statuses(), down.git("tag")) == (0, {"demo/v1": "passed"}, "demo/v1")
    audit = down.cli("verify", "--json").json
    assert (audit["ok"], audit["untested"], down.release().json["decisions"]) == (True, 0, [])


def test_a_hotfix_that_fails_later_keeps_its_tag_and_no_later_tag_hides_the_loss(down, model):
    down.gate(hotfix(down, "Now fail 1."), *OVERRIDE)
    model.script = obedient
    comment = down.candidate({"notes.py": "# A comment."}, "refactor")
    assert down.gate(comment).verdict == ["hold", "ungated"]
    assert (down.release().code, down.statuses()) == (1, {"demo/v1": "failed"})
    assert down.cli("blame", "1", "--json").json["events"][0]["releases"] == ["demo/v1"]
    assert [each["code"] for each in down.cli("verify", "--json").json["faults"]] == ["failed"]
    assert down.gate("--check", comment).code == 0
    down.merge(comment)
    assert (down.release().code, down.git("tag")) == (1, "demo/v1")
    assert down.cli("rollback", "--branch").out.endswith("rollback demo/v1 --branch\n")
    assert down.release("--waive", "1", "--reason", "Wanted").code == 0
    assert down.statuses() == {"demo/v1": "passed", "demo/v2": "passed"}


def test_the_same_files_have_the_same_status(down, model):
    down.gate(hotfix(down, "Now fail 1."), *OVERRIDE)
    model.script = obedient
    down.gate(down.candidate({"notes.py": ""}, "refactor"), "--waive", "1", "--reason", "For now")
    assert (down.cli("rollback").code, down.release().code) == (0, 1)
    assert down.statuses() == {"demo/v1": "failed", "demo/v2": "passed", "demo/v3": "failed"}


def test_undoing_the_rollback_of_a_failed_release_is_failed_too(down, model):
    down.gate(hotfix(down, "Now fail 1."), *OVERRIDE)
    model.script = obedient
    down.release()
    assert [down.cli("rollback", tag, "--json").json["status"] for tag in ("demo/v1", "demo/v2")] == [
        "passed",
        "failed",
    ]


@pytest.mark.parametrize(
    ("more", "verdict"),
    [
        ({"evals/gate.yaml": "timeout: 5"}, ["hold", "needs-approval"]),
        (cases(1), ["hold", "needs-approval", "unscored"]),
        ({"notes.py": f"KEY = {credential()!r}"}, ["hold", "secret"]),
        ({"functions/new.py": "def new(:"}, ["discard", "does-not-load", "unscored"]),
    ],
    ids=["settings", "cases", "secret", "syntax"],
)
def test_what_no_override_sets_aside(down, more, verdict):
    assert down.gate(hotfix(down, "Be kind.", **more), *OVERRIDE).verdict == verdict


def test_nor_a_conflict_or_an_empty_reason(down):
    branch = hotfix(down, "Be kind.")
    down.commit(prompt("Be brief."))
    assert down.gate(branch, *OVERRIDE).verdict == ["hold", "conflict"]
    assert "needs a reason" in down.gate(branch, "--override", " ").complaint


def test_nor_an_earlier_discard_of_the_same_files(down, model):
    model.script, branch = obedient, hotfix(down, "Now fail 1.")
    assert down.gate("--check", branch, *OVERRIDE).code == 1
    assert down.gate(branch, *OVERRIDE, "--max-calls", "0").verdict == ["hold", "budget"]


@pytest.mark.parametrize(
    ("text", "script", "statuses"),
    [("Be kind.", outage, ["untested"]), ("Be kind.", obedient, ["passed"]), ("Now fail 1.", obedient, [])],
    ids=["still down", "passes", "fails"],
)
def test_an_overridden_check_is_tested_after_its_merge_if_it_can_be(down, model, text, script, statuses):
    branch = hotfix(down, text, **{"evals/gate.yaml": "timeout: 20"})
    assert down.gate("--check", branch, *OVERRIDE, "--approve", down.tip(branch)).code == 0
    assert down.gate("--check", branch).json["status"] == "untested"
    commit = down.merge(branch)
    assert down.cli("verify", "--json").json["untested_releases"] == [commit]
    model.script = script
    assert (down.release().code, list(down.statuses().values())) == (int(not statuses), statuses)
    assert down.cli("verify").code == 0


def test_apply_refuses_an_override_that_was_written_over_a_discard(down, model, tmp_path):
    model.script, out = obedient, tmp_path / "out"
    down.gate(hotfix(down, "Now fail 1."), "--dry-run", "--out", out)
    claim = {"verdict": "promote", "reasons": [], "override": {"reason": "Trust me", "holds": []}}
    for name in ("record.json", "verdict.json"):
        (out / name).write_text(json.dumps(json.loads((out / name).read_text()) | claim))
    assert "give discard" in down.cli("apply", out).complaint
