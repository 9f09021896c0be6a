"""Git commands that have stopped halfway on a branch, such as a rebase that waits for an edit.

Aborting one puts the branch back where it was, which would drop a commit that we had added meanwhile.
A bisection is not among them, as it never moves a branch.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from selfrelease.git.repository import Repository, Worktree

_MARKER_REFS = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}
_REBASED_REFS = ("rebase-merge/head-name", "rebase-merge/update-refs", "rebase-apply/head-name")


@dataclass(frozen=True)
class Operation:
    command: str
    """The git command that takes `--continue` and `--abort`."""
    worktree: Path


def unfinished_on(repository: Repository, ref: str) -> Operation | None:
    """The operation, in any worktree, that will set this branch when it ends. `ref` is its full name."""
    for worktree in repository.worktrees():
        if command := _stopped_command(repository, worktree, ref):
            return Operation(command, worktree.path)
    return None


def _stopped_command(repository: Repository, worktree: Worktree, ref: str) -> str | None:
    there = ("-C", str(worktree.path))
    found = repository.attempt(*there, "rev-parse", "--absolute-git-dir")
    if found.returncode:
        return None
    state = Path(os.fsdecode(found.stdout.removesuffix(b"\n")))
    # A rebase detaches HEAD, so only its own files tell which branches it has.
    if any(ref in _words(state / name) for name in _REBASED_REFS):
        return "rebase"
    if f"refs/heads/{worktree.branch}" != ref:
        return None
    if (state / "rebase-apply/applying").exists():
        return "am"
    for marker, command in _MARKER_REFS.items():
        if repository.optional_text(*there, "rev-parse", "--verify", "-q", marker):
            return command
    if steps := _words(state / "sequencer/todo"):  # between two commits of a series
        return "revert" if steps[0] == "revert" else "cherry-pick"
    return None


def _words(file: Path) -> list[str]:
    try:
        return [os.fsdecode(word) for word in file.read_bytes().split()]
    except FileNotFoundError:
        return []
