import pytest

from tests.support.knowledge_base import BREAK, DOUBLE_WITH_A_BUG, FIX, feature
from tests.support.remote import Remote


@pytest.fixture
def story(kb):
    """A discard, a fix as v1 and a feature as v2, in a plain clone."""
    kb.gate(kb.candidate(BREAK, name="bad"))
    kb.gate(kb.candidate({**FIX, "prompts/routing.md": "- double\n"}, name="sign"))
    kb.gate(kb.candidate({**feature("one"), "prompts/routing.md": "- double\n- one\n"}, "feature", "one"))
    return Remote(kb).clone()


def faults(kb, *flags):
    done = kb.cli("verify", "--json", *flags)
    assert done.code == bool(done.json["faults"])
    return [fault["code"] for fault in done.json["faults"]]


def test_log_show_and_blame_tell_the_story(story):
    decisions = story.cli("log", "--json").json["decisions"]
    assert [(each["verdict"], each["releases"]) for each in decisions] == [
        ("promote", ["demo/v2"]),
        ("promote", ["demo/v1"]),
        ("discard", []),
    ]
    assert "demo: 1 fixed, 0 regressed, 67% to 100% of 3 cases" in story.cli("log").out
    shown = story.cli("show", "demo/v1", "--json").json
    for ref in ("rc/sign", "sign", shown["candidate"]["commit"][:9], decisions[1]["record"]):
        assert story.cli("show", ref, "--json").json == shown
    assert "+    return -abs(n) * 2" in story.cli("show", "rc/bad").out
    assert "No decision" in story.cli("show", "rc/never").complaint
    [event] = story.cli("blame", "negative", "--json").json["events"]
    assert (event["change"], event["releases"]) == ("fixed", ["demo/v1"])
    assert "No release has" in story.cli("blame", "two").out
    assert "no case" in story.cli("blame", "twoo").complaint


def test_rollback_undoes_an_earlier_release_as_a_new_one(story):
    before = story.tip()
    done = story.cli("rollback", "demo/v1", "--json")
    assert (done.json["releases"], done.json["rollback"]["given_up"]) == (["demo/v3"], {"demo": ["negative"]})
    assert (done.flips["regressed"], done.flips["stable_pass"]) == (["negative"], 3)
    assert "Tested: it loses no case but" in story.git("log", "-1", "selfrelease/audit")
    assert story.path("functions/double.py").read_text() == DOUBLE_WITH_A_BUG
    assert story.path("prompts/routing.md").read_text() == "- one\n"
    assert story.tip("main~2") == before
    assert "undone already" in story.cli("rollback", "demo/v1").complaint
    assert "should regain 1 case: negative" in story.cli("rollback", "demo/v3").out
    changes = [each["change"] for each in story.cli("blame", "negative", "--json").json["events"]]
    assert (changes, faults(story)) == (["regained", "given_up", "fixed"], [])


def test_rollback_holds_where_a_later_change_builds_on_the_release(story):
    story.commit({"functions/double.py": "def double(n):\n    return n + n\n"})
    assert story.cli("rollback", "demo/v1", "--json").verdict == ["hold", "conflict"]


def test_restore_brings_a_discarded_candidate_back(story):
    assert story.cli("restore", "rc/bad").out == "rc/bad\n"
    assert "-abs" in story.git("show", "rc/bad:blueprints/demo/functions/double.py")
    assert "not discarded" in story.cli("restore", "rc/sign").complaint
    story.git("branch", "-f", "rc/bad", "main")
    assert "Another branch" in story.cli("restore", "rc/bad").complaint


def test_verify_lists_a_change_that_went_round_the_gate(story):
    story.commit({"/README.md": "No blueprint's.\n", "/blueprints/new/blueprint.yaml": ""})
    assert faults(story) == []
    bypass = story.commit({"functions/double.py": DOUBLE_WITH_A_BUG})
    story.gate(story.candidate(feature("later"), "feature", "later"))
    assert story.cli("verify", "--json").json["faults"][0]["commit"] == bypass
    assert (faults(story), faults(story, "--since", bypass)) == (["bypass"], [])


@pytest.mark.parametrize("merge", [["--squash"], ["--no-ff", "--no-commit"], ["--ff-only"]])
def test_a_merged_change_that_passed_a_check_is_no_bypass(kb, merge):
    branch = kb.candidate({"functions/double.py": "unfinished\n"})
    kb.git("switch", "-q", branch)
    kb.commit(FIX)
    kb.git("switch", "-q", "main")
    assert kb.gate("--check", branch).code == 0
    kb.git("merge", *merge, branch)
    kb.git("commit", "--allow-empty", "-m", "Merge")
    assert (faults(kb), kb.cli("verify", "--json").json["checked"]) == ([], 1)
    if merge == ["--squash"]:
        assert kb.cli("show", "main", "--json").flips["fixed"] == ["negative"]


def test_a_merged_change_that_failed_its_check_is_one(kb):
    kb.gate("--check", kb.candidate(BREAK))
    kb.git("merge", "rc/change")
    assert faults(kb) == ["bypass"]


def test_verify_sees_a_release_that_was_tampered_with_forged_or_removed(story):
    story.write(BREAK)
    story.git("commit", "-a", "--amend", "--no-edit")
    assert faults(story) == ["untested-tree"]
    story.git("reset", "--hard", "demo/v1")
    assert faults(story) == ["rewritten"]
    story.git("reset", "--hard", "demo/v2")
    story.commit(BREAK, "Release demo v3: Trust me\n\nSelfrelease-Verdict: promote")
    assert faults(story) == ["no-record"]


def test_verify_works_each_decision_out_again(story):
    story.git("switch", "-q", "selfrelease/audit")
    flips = story.path("/flips/demo.jsonl")
    flips.write_text(flips.read_text().replace('"passed": true', '"passed": false'))
    story.git("commit", "-a", "--amend", "--no-edit")
    story.git("push", "-f", "origin", "selfrelease/audit")
    story.git("switch", "-q", "main")
    assert faults(story) == ["wrong-decision"]


def test_no_record_or_report_holds_a_key_or_a_passed_value(kb, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-records")
    monkeypatch.setenv("SHOP_TOKEN", "token-not-for-records")
    kb.commit({"evals/gate.yaml": "env: [SHOP_TOKEN]\n"})
    leak = "import os\ndef double(n):\n    raise ValueError(*os.environ.values())\n"
    kb.gate(kb.candidate({"functions/double.py": leak}), "--html", tmp_path / "report.html")
    kept = kb.git("log", "--all", "-p", "-m") + (tmp_path / "report.html").read_text()
    assert ("[$SHOP_TOKEN]" in kept, "not-for-records" in kept) == (True, False)
