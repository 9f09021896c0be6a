"""A repository for one thread that reads many commits. One git process answers all its questions."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from selfrelease.git.repository import Repository

COMMITS_WALKED = 50
"""A question about more of them goes to a git of its own, which is then quicker."""

_ID = "[0-9a-f]{40,64}"


class _Commit(NamedTuple):
    tree: str
    parents: list[str]
    message: str


class Reader(Repository):
    def __init__(self, repository: Repository) -> None:
        vars(self).update(vars(repository))
        self._batch = self.start("cat-file", "--batch")
        self._commits: dict[str, _Commit | None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._batch.communicate()

    def _read_objects(self, names: Sequence[str]) -> list[bytes | None]:
        if len(names) > COMMITS_WALKED:
            return super()._read_objects(names)
        return [self._object(name)[1] for name in names]

    def commit_of(self, revision: str) -> str | None:
        return revision if self._commit(revision) else super().commit_of(revision)

    def tree_of(self, commit: str) -> str:
        return found.tree if (found := self._commit(commit)) else super().tree_of(commit)

    def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        waiting = [descendant]
        for commit in waiting:
            if commit == ancestor:
                return True
            if len(waiting) < COMMITS_WALKED and (found := self._commit(commit)):
                waiting += found.parents
        return super().is_ancestor(ancestor, descendant)

    def messages(self, *revisions: str) -> dict[str, str]:
        match revisions:
            case ("-1", commit) if found := self._commit(commit):
                return {commit: found.message}
            case (span,) if (ends := re.fullmatch(rf"({_ID})\.\.({_ID})", span)) and (
                line := self._line(*ends.groups())
            ):
                return line
        return super().messages(*revisions)

    def _line(self, base: str, commit: str) -> dict[str, str] | None:
        """The messages of the commits after the base, if they are few and none is a merge."""
        line: dict[str, str] = {}
        while commit != base:
            found = self._commit(commit)
            if not found or len(found.parents) != 1 or len(line) == COMMITS_WALKED:
                return None
            line[commit], commit = found.message, found.parents[0]
        return line

    def _commit(self, name: str) -> _Commit | None:
        if name not in self._commits and re.fullmatch(_ID, name):
            kind, content = self._object(name)
            head, _, message = (content or b"").decode(errors="replace").partition("\n\n")
            ids = re.findall(rf"^(?:tree|parent) ({_ID})$", head, re.MULTILINE)
            self._commits[name] = _Commit(ids[0], ids[1:], message) if kind == b"commit" else None
        return self._commits.get(name)

    def _object(self, name: str) -> tuple[bytes, bytes | None]:
        """Its kind and its content."""
        self._batch.stdin.write(f"{name}\n".encode())
        self._batch.stdin.flush()
        kind, size = self._batch.stdout.readline().split()[-2:]
        return (kind, self._batch.stdout.read(int(size) + 1)[:-1]) if size.isdigit() else (b"", None)
