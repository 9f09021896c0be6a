"""A repository for one thread that reads many commits. Two standing git processes answer it."""

import os
import re
import secrets
from collections.abc import Sequence
from typing import NamedTuple, Self

from selfrelease.git.objects import ABSENT
from selfrelease.git.repository import Entry, GitError, Repository, is_safe
from selfrelease.git.snapshot import SUBMODULE

COMMITS_WALKED = 50
"""A question about more of them goes to a git of its own, which is then quicker."""

_ID = "[0-9a-f]{40,64}"
_END = f"end {secrets.token_hex(8)}\n".encode()
"""`diff-tree --stdin` repeats a line that names no object, which shows where its answer ends."""


class _Commit(NamedTuple):
    tree: str
    parents: list[str]
    message: str


class Reader(Repository):
    def __init__(self, repository: Repository) -> None:
        vars(self).update(vars(repository))
        self._batch = self.start("cat-file", "--batch-command")
        self._differ = self.start(
            "diff-tree", "-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none", "--stdin"
        )
        self._listed: tuple[str, dict[str, Entry]] | None = None
        self._commits: dict[str, _Commit | None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._batch.communicate()
        self._differ.communicate()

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

    def files_of(self, treeish: str) -> dict[str, Entry]:
        """Neighbouring commits differ in few files, so it starts from the last that it listed."""
        tree = found.tree if (found := self._commit(treeish)) else treeish
        if self._ask("info", tree)[0] != b"tree" or not re.fullmatch(_ID, tree):
            return super().files_of(treeish)
        changes = self._changes(self._listed[0], tree) if self._listed else {}
        if self._listed is None or not all(map(is_safe, changes)):
            files = super().files_of(treeish)
        else:
            files = dict(self._listed[1])
            for path, (mode, blob) in changes.items():
                files[path] = Entry(mode, blob, self._ask("info", blob)[1] if mode != SUBMODULE else 0)
                if mode == ABSENT:
                    del files[path]
        self._listed = tree, files
        return files

    def _changes(self, old: str, new: str) -> dict[str, tuple[str, str]]:
        """Each changed file's new mode and blob."""
        self._differ.stdin.write(f"{old} {new}\n".encode() + _END)
        self._differ.stdin.flush()
        answer = bytearray()
        while not answer.endswith(_END):
            if not (line := self._differ.stdout.readline()):
                raise GitError("diff-tree", self._differ.stderr.read().decode(errors="replace"))
            answer += line
        words = os.fsdecode(bytes(answer).partition(b"\n")[2]).split("\0")[:-1]
        return {
            path: (row.split()[1], row.split()[3]) for row, path in zip(words[::2], words[1::2], strict=True)
        }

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
        kind, size = self._ask("contents", name)
        return kind, self._batch.stdout.read(size + 1)[:-1] if kind else None

    def _ask(self, command: str, name: str) -> tuple[bytes, int]:
        """An object's kind and size. One that is missing has no kind."""
        self._batch.stdin.write(f"{command} {name}\n".encode())
        self._batch.stdin.flush()
        kind, size = self._batch.stdout.readline().split()[-2:]
        return (kind, int(size)) if size.isdigit() else (b"", 0)
