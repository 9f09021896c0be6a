"""Finds the file that a blueprint's cases were copied from, and its other copies, by their content."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from selfrelease.blueprint.case_files import CASE_SUFFIXES, read_cases
from selfrelease.blueprint.cases import Case
from selfrelease.blueprint.splits import input_key
from selfrelease.core.errors import InputError
from selfrelease.git.snapshot import Snapshot

MOST_GROWTH = 4
"""A file is not read if it is this many times as large as all copies together."""

_rows_by_blob: dict[tuple[str, ...], frozenset[str]] = {}


def find_originals(
    files: Snapshot, copies: Snapshot, cases: Sequence[Case], columns: Mapping[str, str]
) -> set[str]:
    """Those of `files` that share most of their cases, both ways, with one of the case files in `copies`.

    A few examples that are also cases make no original, and nor does a table that holds much else.
    """
    room = MOST_GROWTH * sum(entry.size for entry in copies.entries.values())
    suspects = [
        path
        for path, entry in files.entries.items()
        if PurePosixPath(path).suffix.lower() in CASE_SUFFIXES and entry.size <= room
    ]
    keys = {path: (files.entries[path].blob, PurePosixPath(path).suffix, repr(columns)) for path in suspects}
    for path, content in files.read_many(path for path in keys if keys[path] not in _rows_by_blob).items():
        _rows_by_blob[keys[path]] = _rows_of(path, content, columns)
    rows = {path: found for path, key in keys.items() if (found := _rows_by_blob.get(key))}
    if not rows:
        return set()
    # A split leaves one name in evals/cases and in evals/holdout.
    by_name: dict[str, set[str]] = defaultdict(set)
    for case in cases:
        by_name[PurePosixPath(case.origin.rpartition(":")[0]).stem].add(input_key(case))
    return {
        path
        for path, theirs in rows.items()
        if any(2 * len(theirs & ours) > max(len(theirs), len(ours)) for ours in by_name.values())
    }


def _rows_of(path: str, content: bytes, columns: Mapping[str, str]) -> frozenset[str]:
    """The inputs that it has an answer for. Most files are no cases at all."""
    with contextlib.suppress(InputError):
        cases = read_cases(path, content, columns)
        return frozenset(input_key(case) for case in cases if case.fields.keys() - {"id", "input"})
    return frozenset()
