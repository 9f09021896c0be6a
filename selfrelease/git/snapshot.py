"""The files of a tree, read straight from the object store.

`git archive` and `git checkout` obey the tree's own .gitattributes, so neither shows what is really there.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from selfrelease.core.errors import InputError
from selfrelease.git.repository import Entry, Repository

FILE, EXECUTABLE, SYMLINK, SUBMODULE = "100644", "100755", "120000", "160000"
TREES_REMEMBERED = 8

Contents = dict[str, tuple[str, bytes]]
"""Each file's mode and content, by its path."""


def is_within(path: str, folder: str) -> bool:
    return folder == "." or path == folder or path.startswith(folder + "/")


class Snapshot:
    def __init__(self, repository: Repository, entries: Mapping[str, Entry]) -> None:
        self.repository = repository
        self.entries = entries

    @classmethod
    def of(cls, repository: Repository, treeish: str) -> "Snapshot":
        is_fixed = re.fullmatch("[0-9a-f]{40,64}", treeish)
        return cls(repository, (_remembered_listing if is_fixed else _listing)(repository, treeish))

    def __contains__(self, path: str) -> bool:
        return path in self.entries

    def __or__(self, other: "Snapshot") -> "Snapshot":
        return Snapshot(self.repository, {**self.entries, **other.entries})

    def where(self, keep: Callable[[str], bool]) -> "Snapshot":
        return Snapshot(self.repository, {path: entry for path, entry in self.entries.items() if keep(path)})

    def under(self, folder: str) -> "Snapshot":
        prefix = "" if folder == "." else folder + "/"
        inside = {path: entry for path, entry in self.entries.items() if path.startswith(prefix)}
        return Snapshot(self.repository, {folder: self.entries[folder]} if folder in self.entries else inside)

    def changed_from(self, other: "Snapshot") -> list[str]:
        return sorted({path for path, _ in self.entries.items() ^ other.entries.items()})

    def digest(self) -> str:
        return hashlib.sha256(ascii(sorted(self.entries.items())).encode()).hexdigest()

    def read(self, path: str) -> bytes:
        return self.read_many([path])[path]

    def read_many(self, paths: Iterable[str]) -> dict[str, bytes]:
        wanted = [path for path in paths if self.entries[path].mode != SUBMODULE]
        if not wanted:
            return {}
        contents = self.repository.blobs([self.entries[path].blob for path in wanted])
        if None in contents:
            raise InputError(f"git lacks the content of {wanted[contents.index(None)]}", "Run `git fsck`.")
        return {path: content or b"" for path, content in zip(wanted, contents, strict=True)}

    def contents(self) -> Contents:
        return {
            path: (self.entries[path].mode, content) for path, content in self.read_many(self.entries).items()
        }

    def write_to(self, folder: Path) -> None:
        write_contents(self.contents(), folder)


def _listing(repository: Repository, treeish: str) -> dict[str, Entry]:
    repository.prefetch("--no-walk", treeish)
    return repository.files_of(treeish)


_remembered_listing = lru_cache(maxsize=TREES_REMEMBERED)(_listing)


def write_contents(contents: Contents, folder: Path) -> None:
    # Every folder exists before any link does, so nothing is written through one.
    for parent in {os.path.dirname(path) for path in contents}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for path, (mode, content) in contents.items():
        if mode == SYMLINK:
            (folder / path).symlink_to(os.fsdecode(content))
            continue
        with open(f"{folder}/{path}", "xb") as file:
            file.write(content)
        if mode == EXECUTABLE:
            (folder / path).chmod(0o755)
