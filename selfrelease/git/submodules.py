"""Finds a submodule's pinned commit among the repositories that a clone holds."""

import contextlib
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from selfrelease.core.errors import InputError
from selfrelease.git.repository import GitError, Repository
from selfrelease.git.snapshot import Snapshot

# A partial clone would otherwise fetch what it lacks.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}


class Submodules:
    """A clone's submodules. A commit's id fixes its files, so a candidate's .gitmodules is never read."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._opened: dict[Path, Repository | None] = {}

    def files_of(self, path: str, commit: str) -> Snapshot | None:
        """The commit's files, or None if this clone lacks it. `path` is from the outermost tree's root."""
        for git_dir in self._places(path):
            if (module := self._open(git_dir)) and module.commit_of(commit) == commit:
                with contextlib.suppress(GitError):  # it has the commit, but not all that is in it
                    return Snapshot.of(module, commit)
        return None

    def _places(self, path: str) -> Iterator[Path]:
        """The likeliest first. All are tried, as a submodule keeps its first name when it is moved."""
        yield from (checkout / path / ".git" for checkout in self._checkouts)
        yield from sorted(self._kept, key=lambda git_dir: git_dir.name != os.path.basename(path))

    @cached_property
    def _checkouts(self) -> list[Path]:
        return [worktree.path for worktree in self._repository.worktrees()]

    @cached_property
    def _kept(self) -> list[Path]:
        git_dir = self._repository.git_dir
        folders = [git_dir / "modules", *git_dir.glob("worktrees/*/modules")]
        return [found for folder in folders for found in _git_dirs_in(folder)]

    def _open(self, git_dir: Path) -> Repository | None:
        if git_dir not in self._opened:
            self._opened[git_dir] = None
            if os.path.exists(git_dir):
                # The work tree that its settings name may be gone, and none is needed.
                place = {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(git_dir.parent)}
                with contextlib.suppress(InputError):
                    self._opened[git_dir] = Repository(git_dir.parent, place | _OFFLINE)
        return self._opened[git_dir]


def _git_dirs_in(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        if "HEAD" in files and "objects" in folders:
            yield Path(parent)
            folders[:] = ["modules"]
