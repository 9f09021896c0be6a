import subprocess

import pytest

from tests.support.knowledge_base import DOUBLE, DOUBLE_WITH_A_BUG, KnowledgeBase

FUNCTION = "functions/double.py"


@pytest.fixture
def branch(kb):
    kb.commit({"/notes.txt": "one\n", "/.gitignore": "*.log\n"})
    return kb.candidate({FUNCTION: DOUBLE, "data/new.txt": "new"})


def test_the_candidate_that_is_checked_out_is_gated_and_kept(kb, branch):
    kb.git("switch", "-q", branch)
    assert kb.gate().verdict == ["promote"]
    assert kb.git("branch", "--show-current") == branch
    assert kb.git("status", "--porcelain") == ""


def test_a_detached_checkout_is_left_alone(kb, branch):
    kb.git("switch", "-q", "--detach")
    assert kb.gate(branch).verdict == ["promote"]
    assert kb.path(FUNCTION).read_text() == DOUBLE_WITH_A_BUG


def test_unrelated_edits_survive_a_release(kb, branch):
    kb.write({"/notes.txt": "two\n", "/staged.txt": "staged", "/untracked.txt": "mine"})
    kb.git("add", "staged.txt")
    before = kb.git("status", "--porcelain")
    assert kb.gate(branch).verdict == ["promote"]
    assert kb.git("status", "--porcelain") == before
    assert (kb.path(FUNCTION).read_text(), kb.path("/notes.txt").read_text()) == (DOUBLE, "two\n")


@pytest.mark.parametrize("path", [FUNCTION, "data/new.txt", "data"])
def test_an_edit_in_the_way_holds_and_is_kept(kb, branch, path):
    kb.write({path: "mine"})
    before = kb.refs()
    assert kb.gate(branch).verdict == ["hold", "dirty-checkout"]
    assert (kb.refs(), kb.path(path).read_text()) == (before, "mine")


def test_an_ignored_file_is_not_overwritten(kb, branch):
    kb.path("/.git/info/exclude").write_text("new.txt\n")
    kb.write({"data/new.txt": "mine"})
    assert kb.gate(branch).verdict == ["hold", "dirty-checkout"]
    assert kb.path("data/new.txt").read_text() == "mine"


def test_main_follows_in_another_worktree(kb, branch, tmp_path):
    kb.git("worktree", "add", "-q", tmp_path / "linked", branch)
    assert KnowledgeBase(tmp_path / "linked").gate().verdict == ["promote"]
    assert (kb.path(FUNCTION).read_text(), kb.git("status", "--porcelain")) == (DOUBLE, "")


def test_a_bare_repository(kb, branch, tmp_path):
    kb.git("clone", "-q", "--bare", ".", tmp_path / "bare.git")
    bare = KnowledgeBase(tmp_path / "bare.git")
    assert bare.gate(branch).verdict == ["promote"]
    assert bare.tip("demo/v1") == bare.tip()
    assert bare.results()["negative"]["passed"]


def test_main_moving_during_the_gate_holds(empty, model):
    empty.commit({"prompts/system.md": "old", "evals/cases/a.jsonl": [{"input": "hi", "expected": "new"}]})
    branch = empty.candidate({"prompts/system.md": "new"})

    def move_main(request):
        empty.git("commit", "-q", "--allow-empty", "-m", "Meanwhile")
        return request.system

    model.script = move_main
    assert empty.gate(branch).verdict == ["hold", "main-moved"]
    assert "audit" not in empty.refs()


EDIT_FIRST = "git -c sequence.editor='sed -i 1s/pick/edit/' rebase -i"
RESOLVE = "git commit -qa --allow-empty --no-edit"
STOPPED = {
    "rebase": ("rebase", f"{EDIT_FIRST} HEAD~1"),
    "rebase --apply": ("rebase", "git rebase --apply rival"),
    "rebase --update-refs": ("rebase", f"git switch -c top; {EDIT_FIRST} --update-refs HEAD~1"),
    "am": ("am", "git format-patch -1 --stdout rival | git am"),
    "merge": ("merge", "git merge --no-commit -s ours rival"),
    "cherry-pick": ("cherry-pick", "git cherry-pick rival; git add -u"),
    "cherry-pick series": ("cherry-pick", f"git cherry-pick rival rc/change; {RESOLVE}"),
    "revert": ("revert", "git revert --no-commit HEAD"),
}


def shell(folder, script):
    subprocess.run(script, shell=True, cwd=folder, capture_output=True)


@pytest.fixture
def rival(kb, branch):
    """A branch whose last commit conflicts with main's."""
    kb.git("switch", "-qc", "rival")
    kb.commit({"/notes.txt": "theirs\n"})
    kb.git("switch", "-q", "main")
    kb.commit({"/notes.txt": "ours\n"})


@pytest.mark.parametrize(("command", "script"), STOPPED.values(), ids=STOPPED)
def test_a_command_that_has_stopped_on_main_holds_until_it_ends(kb, branch, rival, command, script):
    shell(kb.folder, script)
    before, held = kb.refs(), kb.gate(branch)
    assert (held.verdict, kb.refs()) == (["hold", "dirty-checkout"], before)
    assert f"`git {command} --abort`" in held.out
    kb.git(command, "--abort")
    assert kb.gate(branch).verdict == ["promote"]


def test_a_rebase_of_main_in_another_worktree_holds_a_rollback(kb, branch, tmp_path):
    kb.gate(branch)
    kb.git("switch", "-q", "--detach")
    kb.git("worktree", "add", "-q", tmp_path / "linked", "main")
    shell(tmp_path / "linked", f"{EDIT_FIRST} HEAD~1")
    before, held = kb.refs(), kb.cli("rollback", "--json")
    assert (held.verdict, kb.tip()) == (["hold", "dirty-checkout"], kb.tip("demo/v1"))
    assert str(tmp_path / "linked") in held.out
    assert "demo/v2" not in before + kb.refs()


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("git bisect start HEAD HEAD~2", "bisect reset"),
        (f"git switch rival; {EDIT_FIRST} HEAD~1", "rebase --abort"),
        ("git switch rival; git merge main", "merge --abort"),
        (f"git switch rc/change; {EDIT_FIRST} HEAD~1", "rebase --continue"),
    ],
    ids=["bisect", "rebase of another", "merge into another", "rebase of the candidate"],
)
def test_a_command_that_cannot_lose_the_release_does_not_hold(kb, branch, rival, start, end):
    shell(kb.folder, start)
    assert kb.gate(branch).verdict == ["promote"]
    kb.git(*end.split())
    assert kb.tip() == kb.tip("demo/v1")
