import json

import pytest

from tests.support.knowledge_base import BREAK, FIX, feature
from tests.support.remote import Remote


def test_check_changes_no_ref_but_the_audit_branch_and_needs_no_approval_for_other_paths(kb):
    branch = kb.candidate({**FIX, "/README.md": "Hello\n"})
    before = kb.refs().splitlines()
    done = kb.gate("--check", branch)
    assert (done.verdict, done.json["mode"], done.json["releases"]) == (["promote"], "check", [])
    assert "README.md" in done.json["warnings"][0]
    assert [row for row in kb.refs().splitlines() if "selfrelease/audit" not in row] == before


@pytest.mark.parametrize("named", [[], ["rc/change"], ["origin/rc/change"]])
def test_a_detached_clone_with_only_remote_branches_gates_and_pushes(kb, named):
    kb.candidate(FIX)
    remote = Remote(kb)
    done = remote.detached_clone("origin/rc/change").gate(*named, "--push", "origin")
    assert (done.verdict, done.json["warnings"]) == (["promote"], [])
    assert remote.tip() == remote.tip("demo/v1")
    assert (remote.subjects(), "rc/" in remote.refs()) == (["Promote rc/change: The change"], False)


def test_a_shallow_clone_gets_the_command_that_mends_it(kb):
    kb.candidate(FIX)
    clone = Remote(kb).clone("--depth=1")
    command = clone.gate("rc/change").complaint.split("`")[1]
    clone.git(*command.replace("'", "").split()[1:])
    assert clone.gate("rc/change").verdict == ["promote"]


def test_of_two_clones_one_wins_and_the_other_succeeds_on_a_rerun(kb):
    for name in ("one", "other"):
        kb.candidate(feature(name), "feature", name)
    remote = Remote(kb)
    winner, loser = remote.clone(), remote.clone()
    hook = loser.path("/.git/hooks/pre-push")
    hook.write_text(
        f'#!/bin/sh\nrm "$0"\ncd {winner.folder} && {winner.command} gate rc/one --push origin >&2\n'
    )
    hook.chmod(0o755)
    assert loser.gate("rc/other", "--push", "origin").verdict == ["hold", "main-moved"]
    assert loser.gate("rc/other", "--push", "origin").json["releases"] == ["demo/v2"]
    assert remote.subjects() == ["Promote rc/other: The other", "Promote rc/one: The one"]
    assert (loser.tip(), loser.git("status", "--porcelain")) == (remote.tip(), "")
    assert remote.clone().cli("verify").code == 0


def test_a_refused_push_changes_nothing_anywhere(kb):
    kb.candidate(FIX)
    remote = Remote(kb)
    hook = remote.path("/hooks/update")
    hook.write_text('#!/bin/sh\ntest "$1" != refs/heads/main\n')
    hook.chmod(0o755)
    before = remote.refs(), kb.tip()
    done = kb.gate("rc/change", "--push", "origin")
    assert (done.code, "refused the push" in done.err, (remote.refs(), kb.tip())) == (3, True, before)


@pytest.fixture
def save(kb, tmp_path):
    def run(files, *flags):
        kb.gate(kb.candidate(files), "--dry-run", "--out", tmp_path / "out", *flags)
        return tmp_path / "out"

    return run


def test_apply_releases_what_a_dry_run_saved_once_and_without_a_sandbox(kb, save, monkeypatch):
    tests = {"evals/tests/test_it.py": "def test_it():\n    assert 1\n"}
    out = save({**FIX, **tests})
    monkeypatch.setattr("subprocess.run", None)  # no interpreter is inspected, so none is started
    first, again = (kb.cli("apply", out, "--json") for _ in range(2))
    monkeypatch.undo()
    assert first.json["releases"] == again.json["releases"] == ["demo/v1"]
    assert first.flips["added"] == ["test_it.py::test_it"]
    assert kb.git("rev-list", "--first-parent", "--count", "selfrelease/audit") == "2"


def edited(path, change):
    value = json.loads(path.read_text())
    change(value)
    path.write_text(json.dumps(value))


def without_the_regression(out):
    rows = (out / "flips/demo.jsonl").read_text().splitlines(keepends=True)
    (out / "flips/demo.jsonl").write_text("".join(row for row in rows if '"regressed"' not in row))


def with_a_lax_policy(out):
    lax = {"max_regression_rate": 1, "min_fixes_per_regression": 0}
    edited(out / "record.json", lambda record: record["blueprints"]["demo"]["policy"].update(lax))


@pytest.mark.parametrize("also", [lambda out: None, without_the_regression, with_a_lax_policy])
def test_apply_refuses_an_edited_verdict(kb, save, also):
    out = save(BREAK)
    edited(out / "verdict.json", lambda verdict: verdict.update(verdict="promote"))
    assert "was edited" in kb.cli("apply", out).complaint
    edited(out / "record.json", lambda record: record.update(verdict="promote", reasons=[]))
    also(out)
    before = kb.refs()
    assert "is refused" in kb.cli("apply", out).complaint
    assert kb.refs() == before


def test_apply_refuses_results_that_do_not_fit_the_commits(kb, save):
    out = save(FIX)
    assert "saved as a release" in kb.cli("apply", out, "--check").complaint
    assert "it is about" in kb.cli("apply", out, "--candidate", "main").complaint
    other = kb.tip(kb.candidate(BREAK, name="other"))
    kb.git("branch", "-f", "rc/change", other)
    assert "has moved on" in kb.cli("apply", out).complaint
    edited(out / "record.json", lambda record: record.update(commit=other))
    assert "not that of its commits" in kb.cli("apply", out).complaint


def test_apply_holds_once_main_has_moved(kb, save):
    out = save(FIX)
    kb.commit({"/README.md": "Hello\n"})
    assert kb.cli("apply", out, "--json").verdict == ["hold", "main-moved"]
