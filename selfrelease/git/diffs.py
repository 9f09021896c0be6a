"""Differences between trees. unidiff misreads a diff that git did not make, so it gets no other."""

import os
from collections import Counter

from unidiff.patch import PatchSet

from selfrelease.git.objects import write_tree
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import Snapshot

_PLAIN_PATCH = ("diff-tree", "-p", "--no-renames", "--no-ext-diff", "--no-textconv")


def diff(repository: Repository, old: str, new: str, leaving_out: str) -> str:
    paths = ("--", f":(exclude,glob){leaving_out}")
    environment = {"GIT_LITERAL_PATHSPECS": "0"}
    return repository.text(*_PLAIN_PATCH, old, new, *paths, environment=environment) + "\n"


def patch_between(old: Snapshot, new: Snapshot, *, context: int = 3) -> str:
    """Every file counts as text, so that no attribute can hide a change."""
    changed = set(new.changed_from(old))
    trees = [write_tree(side.where(changed.__contains__)) for side in (old, new)]
    return os.fsdecode(old.repository.run(*_PLAIN_PATCH, "--text", f"-U{context}", *trees))


def added_text(old: Snapshot, new: Snapshot) -> str:
    """The lines that a file of `new` has more often than it had, in their order. A moved line is not new."""
    paths = [path for path in new.changed_from(old) if path in new]
    before, added = old.read_many(filter(old.__contains__, paths)), []
    for path, content in new.read_many(paths).items():
        had = Counter(before.get(path, b"").splitlines())
        for line in content.splitlines():
            had[line] -= 1
            added += [line + b"\n"] * (had[line] < 0)
    return os.fsdecode(b"".join(added))


def changed_lines(old: Snapshot, new: Snapshot) -> list[str]:
    """Each with its `+` or `-`."""
    patch = PatchSet(patch_between(old, new, context=0))
    lines = (line for file in patch for hunk in file for line in hunk)
    return [str(line).rstrip("\n") for line in lines if line.is_added or line.is_removed]
