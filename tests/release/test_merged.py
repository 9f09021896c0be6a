import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.credentials import credential
from tests.support.knowledge_base import BREAK, DOUBLE, DOUBLE_CASES, FIX, feature
from tests.support.remote import Remote

COMMENT = {"notes.py": "# A comment.\n"}
WHOLE_REPOSITORY = {
    "blueprint.yaml": "entry: app:answer",
    "/app.py": "def answer(_):\n    return open('word.txt').read()\n",
    "/word.txt": "old",
    "evals/gate.yaml": "include: [app.py]\npythonpath: [.]\nscorer: regex",
    "evals/cases/a.jsonl": [{"id": "a", "input": 1, "expected": "old|new"}],
}


def merged(kb, files, name="request", how="squash", *flags):
    branch = kb.pull_request(files, name)
    assert kb.gate("--check", branch, *flags).verdict == ["promote"]
    return kb.merge(branch, how)


def faults(kb):
    return [fault["code"] for fault in kb.cli("verify", "--json").json["faults"]]


@pytest.mark.parametrize("how", ["merge", "squash", "rebase"])
def test_a_checked_pull_request_is_a_release_like_any_other(kb, how):
    commit = merged(kb, FIX, how=how)
    done = kb.release()
    assert (done.code, done.json["releases"], done.json["usage"]["runs"]) == (0, ["demo/v1"], 0)
    assert kb.tip("demo/v1") == kb.tip() == commit
    assert kb.cli("show", "demo/v1", "--json").flips["fixed"] == ["negative"]
    [event] = kb.cli("blame", "negative", "--json").json["events"]
    assert (event["releases"], event["change"], faults(kb)) == (["demo/v1"], "fixed", [])
    before = kb.refs()
    assert (kb.release().json["decisions"], kb.refs()) == ([], before)
    assert kb.cli("rollback", "--json").json["rollback"]["given_up"] == {"demo": ["negative"]}
    assert ("abs" in kb.path("functions/double.py").read_text(), faults(kb)) == (True, [])


def test_several_pull_requests_make_one_release_with_all_their_flips(kb):
    merged(kb, FIX, "sign")
    merged(kb, feature("one"), "one")
    done = kb.release()
    assert [each["branch"] for each in done.json["checks"]] == ["sign", "one"]
    assert (done.flips["fixed"], done.flips["added"], faults(kb)) == (["negative", "one"], ["one"], [])
    assert kb.cli("show", "demo/v1", "--html", kb.folder / "page.html").code == 0


def test_a_direct_commit_is_compared_with_where_the_blueprint_was_added(kb):
    assert kb.release().json["decisions"] == []
    kb.commit(BREAK)
    done = kb.release()
    assert (done.code, done.flips["regressed"], kb.git("tag"), faults(kb)) == (1, ["two"], "", ["bypass"])
    done = kb.release("--waive", "two", "--reason", "Wanted")
    assert (done.json["releases"], done.json["granted_by"]) == (["demo/v1"], "Test <test@example.invalid>")
    assert faults(kb) == []
    assert "names no case" in kb.release("--waive", "tow", "--reason", "Wanted").complaint


def test_pull_requests_that_pass_alone_are_tested_together(empty):
    source = "from functions.a import a\nfrom functions.b import b\ndef either():\n    return a() or b()\n"
    on, off = (
        {name: {f"functions/{name}.py": f"{name} = lambda: {value}"} for name in "ab"} for value in (1, 0)
    )
    case = {"id": "either", "function": "either", "expected": 1}
    empty.commit({"functions/either.py": source, **on["a"], **on["b"], "evals/cases/a.jsonl": [case]})
    for name in "ab":
        assert empty.gate("--check", empty.pull_request(off[name], name)).code == 0
    for name in "ab":
        empty.merge(name)
    assert empty.release().verdict[:2] == ["discard", "regression"]


def test_a_file_that_the_agent_only_sees_makes_a_check_stale_too(empty):
    empty.commit(WHOLE_REPOSITORY)
    assert empty.gate("--check", empty.pull_request(COMMENT)).code == 0
    empty.commit({"/word.txt": "bad"})
    empty.merge("request")
    assert empty.release().code == 1


def test_work_that_alters_no_trial_gets_no_version_and_is_not_rolled_back(empty):
    empty.commit(WHOLE_REPOSITORY)
    merged(empty, {"/README.md": "Hello"}, "docs")
    done = empty.release()
    assert (done.code, done.json["releases"], empty.release().json["decisions"]) == (0, [], [])
    merged(empty, {"/word.txt": "new"})
    assert empty.release().json["releases"] == ["demo/v1"]
    assert empty.cli("rollback").code == 0
    assert [empty.path(name).read_text() for name in ("/README.md", "/word.txt")] == ["Hello", "old"]
    assert faults(empty) == []


def test_each_blueprint_has_its_own_release_of_one_commit(kb):
    other = {f"/blueprints/other/{path}": text for path, text in feature("one").items()}
    merged(kb, {**FIX, **other})
    assert kb.release().json["releases"] == ["demo/v1", "other/v1"]
    assert kb.cli("show", "other/v1", "--json").json["touched"] == ["other"]
    assert kb.cli("rollback", "demo/v1").code == 0
    assert (kb.path("/blueprints/other/functions/one.py").exists(), faults(kb)) == (True, [])


def test_an_unchecked_edit_of_a_case_waits_for_approval_and_a_credential_for_its_removal(kb):
    commit = kb.commit({"evals/cases/double.jsonl": DOUBLE_CASES[:1], **BREAK})
    assert kb.release().verdict == ["hold", "needs-approval"]
    assert kb.release("--approve", commit).json["releases"] == ["demo/v1"]
    kb.commit({"notes.py": f"KEY = {credential()!r}\n"})
    assert kb.release().verdict == ["hold", "secret"]
    kb.commit(COMMENT)
    assert kb.release().json["releases"] == ["demo/v2"]


@pytest.mark.parametrize("was_released", [True, False])
def test_a_new_tag_hides_no_loss(kb, was_released):
    if was_released:
        kb.gate(kb.candidate(FIX, name="sign"))
    kb.commit({"functions/double.py": "def double(n):\n    return 0 if n == 2 else n * 2\n"})
    branch = kb.candidate(COMMENT, "refactor")
    done = kb.gate(branch)
    assert (done.verdict, "1 case: two" in done.json["reasons"][0]["message"]) == (["hold", "ungated"], True)
    assert kb.gate(kb.candidate(FIX, name="mend"), "--dry-run").code == 0
    assert kb.gate(branch, "--waive", "two", "--reason", "Known").code == 0


def test_a_case_that_the_last_release_failed_too_is_no_hidden_loss(kb):
    kb.commit({"other.py": "# Direct.\n"})
    assert kb.gate(kb.candidate(COMMENT, "refactor")).verdict == ["promote"]


def test_nor_is_one_that_an_untested_rollback_gave_up(kb):
    kb.gate(kb.candidate(FIX, name="sign"))
    kb.gate(kb.candidate(feature("one"), "feature", "one"))
    assert kb.cli("rollback", "demo/v1", "--untested").code == 0
    assert kb.gate(kb.candidate(COMMENT, "refactor"), "--dry-run").verdict == ["promote"]
    assert (kb.release().code, kb.statuses()["demo/v3"]) == (0, "passed")


def test_a_rollback_goes_through_a_pull_request(kb):
    merged(kb, {**FIX, **feature("one")})
    kb.release()
    main = kb.tip()
    branch = kb.cli("rollback", "--branch").out.strip()
    assert (branch, kb.tip(), kb.cli("rollback", "--branch").out.strip()) == (
        "rollback/demo/v1",
        main,
        branch,
    )
    done = kb.gate("--check", kb.tip(branch))
    assert (done.verdict, done.json["rollback"]["evidence"]) == (["promote"], "had-before")
    kb.merge(branch)
    merged(kb, COMMENT, "later")
    done = kb.release()
    assert [bool(each["rollback"]) for each in done.json["decisions"]] == [True, False]
    assert (set(kb.statuses().values()), faults(kb)) == ({"passed"}, [])
    assert kb.cli("blame", "negative", "--json").json["events"][0]["change"] == "given_up"


def test_a_branch_that_does_more_than_its_rollback_is_an_ordinary_candidate(kb):
    merged(kb, FIX)
    kb.release()
    branch = kb.cli("rollback", "--branch").out.strip()
    assert kb.gate(branch, "--dry-run").verdict == ["discard", "regression"]
    kb.git("switch", "-q", branch)
    kb.commit(COMMENT)
    assert kb.gate("--check", branch).verdict == ["discard", "regression"]


def test_a_rollback_that_keeps_an_untested_commit_is_marked(kb):
    kb.gate(kb.candidate(feature("one"), "feature"))
    kb.commit(BREAK)
    assert kb.cli("rollback", "demo/v1", "--json").json["status"] == "untested"
    assert (kb.release("--approve", kb.tip()).code, kb.statuses()["demo/v2"]) == (1, "failed")
    assert kb.cli("rollback", "--to", "demo/v1", "--json").json["status"] == "passed"


def released_and_then_broken(kb):
    merged(kb, FIX)
    kb.release()
    kb.commit(BREAK)


def test_so_is_one_that_brings_an_untested_commit_back(kb):
    released_and_then_broken(kb)
    steps = (["--to", "demo/v1"], ["demo/v2"])
    assert [kb.cli("rollback", *each, "--json").json["status"] for each in steps] == ["passed", "untested"]
    assert (kb.release().code, kb.statuses()["demo/v3"]) == (1, "failed")


def test_a_pull_request_takes_a_bad_direct_commit_back(kb):
    released_and_then_broken(kb)
    branch = kb.cli("rollback", "--to", "demo/v1", "--branch").out.strip()
    assert kb.gate("--check", branch).code == 0
    kb.merge(branch)
    assert (kb.release().code, kb.statuses(), faults(kb)) == (
        0,
        {"demo/v1": "passed", "demo/v2": "passed"},
        [],
    )
    assert kb.release().json["decisions"] == []


def test_no_tag_hides_a_loss_whose_case_was_removed_with_it(kb):
    released_and_then_broken(kb)
    main = kb.commit({"evals/cases/double.jsonl": DOUBLE_CASES[:1]})
    branch = kb.candidate(COMMENT, "refactor")
    assert kb.gate(branch).verdict == ["hold", "ungated"]
    assert (kb.release("--approve", main).code, kb.gate(branch).code) == (0, 0)


def test_a_direct_revert_is_a_bypass_though_its_files_once_passed_a_check(kb):
    for name, files in {"comment": COMMENT, "sign": FIX}.items():
        merged(kb, files, name)
        kb.release()
    kb.git("revert", "--no-edit", "HEAD")
    assert faults(kb) == ["bypass"]


def test_undoing_a_file_that_two_blueprints_share_rolls_both_back(empty, tmp_path):
    twin = {f"/blueprints/twin/{path}": text for path, text in WHOLE_REPOSITORY.items() if path[0] != "/"}
    empty.commit(WHOLE_REPOSITORY | twin)
    merged(empty, {"/word.txt": "new"})
    assert empty.release().json["releases"] == ["demo/v1", "twin/v1"]
    assert empty.cli("rollback", "twin/v1").code == 0
    assert ("rolled back" in empty.cli("export", "demo/v1", tmp_path / "out").err, faults(empty)) == (
        True,
        [],
    )


def test_a_clone_of_one_branch_gets_the_command_that_mends_it(kb):
    released_and_then_broken(kb)
    clone = Remote(kb).clone("--single-branch")
    assert clone.cli("verify").complaint == clone.release().complaint
    subprocess.run(clone.release().complaint.split("`")[1], shell=True, cwd=clone.folder, check=True)
    assert faults(clone) == ["bypass"]


def test_apply_works_a_saved_release_out_again(kb, tmp_path):
    kb.commit(BREAK)
    remote, out = Remote(kb), tmp_path / "out"
    assert kb.release("--dry-run", "--out", out).code == 1
    header = json.loads((out / "1/record.json").read_text())
    (out / "1/record.json").write_text(json.dumps(header | {"verdict": "promote", "reasons": []}))
    assert "is refused" in remote.clone().cli("apply", out, "--push", "origin").complaint
    kb.commit(FIX)
    kb.git("push", "-q", "origin", "main")
    assert (kb.release("--dry-run", "--out", out).code, kb.git("tag")) == (0, "")
    tested = kb.tip()
    kb.commit(BREAK)
    kb.git("push", "-q", "origin", "main")
    applied = [
        remote.clone().cli("apply", out, "--push", "origin", "--json").json["releases"] for _ in range(2)
    ]
    assert (applied, remote.tip("demo/v1"), len(remote.subjects())) == ([["demo/v1"], []], tested, 1)
    assert "not one verdict" in kb.cli("apply", out, "--check").complaint


def test_a_release_that_was_made_here_alone_is_published_on_request(kb):
    remote = Remote(kb)
    merged(kb, FIX)
    kb.git("push", "-q", "origin", "main")
    kb.release()
    assert kb.release("--push", "origin").verdict == ["hold", "unpublished"]
    assert kb.release("--push", "origin", "--publish-main").code == 0
    assert (remote.tip("demo/v1"), faults(remote.clone())) == (kb.tip(), [])


def test_of_two_clones_that_release_at_once_one_makes_the_tag(kb):
    merged(kb, FIX)
    remote = Remote(kb)
    winner, loser = remote.clone(), remote.clone()
    hook = loser.path("/.git/hooks/pre-push")
    hook.write_text(f'#!/bin/sh\nrm "$0"\ncd {winner.folder} && {winner.command} release --push origin >&2\n')
    hook.chmod(0o755)
    assert loser.release("--push", "origin").code == 0
    assert (remote.git("tag"), len(remote.subjects())) == ("demo/v1", 2)


def test_two_at_once_in_one_clone_make_one_tag_and_one_record(kb):
    kb.commit(FIX)
    assert [each.wait() for each in [kb.spawn("release", "--quick") for _ in range(2)]] == [0, 0]
    assert (kb.git("tag"), len(kb.cli("log", "--json").json["decisions"])) == ("demo/v1", 1)


@pytest.mark.parametrize("stage", ["prepared", "committed"])
def test_a_killed_release_makes_one_tag_and_one_record(kb, stage):
    merged(kb, {"functions/double.py": DOUBLE})
    hook = kb.path("/.git/hooks/reference-transaction")
    hook.write_text('#!/bin/sh\ncat >/dev/null; test "$1" = "$KILL_AT" && kill -9 -"$GROUP"\nexit 0\n')
    hook.chmod(0o755)
    command = ["sh", "-c", 'GROUP=$$ exec "$@"', "sh", sys.executable, "-m", "selfrelease", "release"]
    killed = subprocess.run(
        command, cwd=kb.folder, env={**os.environ, "KILL_AT": stage}, start_new_session=True
    )
    assert (killed.returncode, kb.release().code) == (-signal.SIGKILL, 0)
    assert (kb.git("tag"), len(kb.cli("log", "--json").json["decisions"]), faults(kb)) == ("demo/v1", 2, [])


def test_verify_finds_a_tag_that_was_moved(kb):
    merged(kb, FIX)
    kb.release()
    kb.commit({"/README.md": "Hello"})
    kb.git("tag", "-f", "demo/v1")
    assert faults(kb) == ["wrong-tag"]
