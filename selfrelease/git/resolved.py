"""A tree's files as a full checkout has them: with its LFS objects, and with its submodules' files."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path

from selfrelease.core.errors import InputError
from selfrelease.git.lfs import Store, pointers_in
from selfrelease.git.snapshot import SUBMODULE, Contents, Snapshot
from selfrelease.git.submodules import Submodules


def resolved_contents(snapshot: Snapshot) -> Contents:
    """Every file that can be given. What `unresolved` names stays a pointer, or is left out."""
    contents: Contents = {}
    for tree in _survey(snapshot).trees:
        for path, (mode, content) in tree.snapshot.contents().items():
            if (whole := tree.prefix + path) in contents:
                raise InputError(f"{whole} is both in a submodule and over it", "Remove it from the commit.")
            contents[whole] = (mode, tree.objects[path].read_bytes() if path in tree.objects else content)
    return contents


def unresolved(snapshot: Snapshot) -> list[str]:
    """A phrase for each path whose content this clone lacks, with the command that fetches it."""
    return sorted(_survey(snapshot).lacking)


@dataclass(frozen=True)
class _Tree:
    """The outermost tree or a submodule's, with the file that holds each of its LFS objects."""

    prefix: str
    snapshot: Snapshot
    objects: dict[str, Path] = field(default_factory=dict)


@dataclass(frozen=True)
class _Survey:
    trees: list[_Tree]
    lacking: list[str]


def _survey(snapshot: Snapshot) -> _Survey:
    survey, submodules = _Survey([_Tree("", snapshot)], []), Submodules(snapshot.repository)
    for tree in survey.trees:  # which grows as submodules are found
        _find_objects(tree, survey.lacking)
        for path, entry in tree.snapshot.entries.items():
            if entry.mode != SUBMODULE:
                continue
            if files := submodules.files_of(tree.prefix + path, entry.blob):
                survey.trees.append(_Tree(f"{tree.prefix}{path}/", files))
            else:
                survey.lacking.append(
                    f"{tree.prefix}{path} is a submodule whose commit {entry.blob[:12]} is not in this clone "
                    "(check the branch out, and run `git submodule update --init --recursive`)"
                )
    return survey


def _find_objects(tree: _Tree, lacking: list[str]) -> None:
    if not (pointers := pointers_in(tree.snapshot)):
        return
    store = Store(tree.snapshot.repository)
    fetch = shlex.join(["git", *(["-C", tree.prefix[:-1]] if tree.prefix else []), "lfs", "fetch"])
    for path, pointer in pointers.items():
        file, subject = store.file_of(pointer), f"{tree.prefix}{path} is a Git LFS file"
        if pointer.has_extension:
            lacking.append(f"{subject} that needs an LFS extension (commit it without one)")
        elif store.has(pointer):
            tree.objects[path] = file
        elif file.exists():
            lacking.append(f"{subject} whose object is damaged (delete {file}, and run `{fetch}`)")
        else:
            lacking.append(f"{subject} that is not in this clone (check the branch out, and run `{fetch}`)")
