import subprocess

import pytest

from selfrelease.blueprint.project import Project
from selfrelease.git.repository import Repository
from tests.support.knowledge_base import KnowledgeBase


def behind(clone, remote=None):
    return Project.open(Repository(clone.folder), remote).behind()


@pytest.fixture
def clone(kb, tmp_path):
    """Its origin has two commits that it has yet to fetch."""
    kb.git("clone", "-q", ".", tmp_path / "clone")
    for number in "12":
        kb.commit({"/notes.txt": number})
    return KnowledgeBase(tmp_path / "clone")


@pytest.mark.parametrize("has_diverged", [False, True])
@pytest.mark.parametrize("checked_out", ["here", "elsewhere", "nowhere"])
def test_the_command_that_is_given_catches_up(kb, clone, tmp_path, checked_out, has_diverged):
    own = clone.commit({"/own.txt": "own"}) if has_diverged else clone.tip()
    if checked_out != "here":
        clone.git("switch", "-qc", "work")
    if checked_out == "elsewhere":
        clone.git("worktree", "add", "-q", tmp_path / "other place", "main")
    clone.git("fetch", "-q")
    sentence, command, _ = behind(clone).split("`")
    assert sentence == f"main is 2 commits behind origin/main{', and has 1 of its own' * has_diverged}: run "
    subprocess.run(command, shell=True, cwd=clone.folder, check=True, capture_output=True)
    assert behind(clone) is None
    assert {own, kb.tip()} <= set(clone.git("rev-list", "main").split())


def test_with_no_upstream_set_a_remote_branch_of_the_same_name_counts(clone):
    clone.git("branch", "--unset-upstream")
    clone.git("remote", "rename", "origin", "hub")
    clone.git("fetch", "-q", "hub")
    assert behind(clone) == "main is 2 commits behind hub/main: run `git merge --ff-only hub/main`."


def test_the_configured_upstream_counts_before_origin(kb, clone):
    kb.git("branch", "trunk", "main~1")
    clone.git("remote", "add", "-f", "team", kb.folder)
    clone.git("fetch", "-q", "origin")
    clone.git("branch", "-u", "team/trunk")
    assert behind(clone).startswith("main is 1 commit behind team/trunk:")


def test_main_is_not_behind_before_a_fetch_or_when_ahead_or_alone(kb, clone):
    clone.commit({"/own.txt": "own"})
    assert (behind(clone), behind(kb)) == (None, None)


def test_a_base_that_is_the_remote_main_is_never_behind(clone):
    clone.git("fetch", "-q")
    assert behind(clone, "origin") is None
    clone.git("switch", "-q", "--detach")
    clone.git("branch", "-D", "main")
    assert behind(clone) is None
