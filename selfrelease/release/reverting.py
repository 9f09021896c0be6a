"""The files that a rollback leaves: main's without one release, or with one blueprint as a release had it."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.case_merge import meanings_in, meanings_of, merge_cases
from selfrelease.blueprint.line_merge import OverlapError, merge_list, merge_text, three_way
from selfrelease.core.errors import InputError
from selfrelease.core.text import some_of
from selfrelease.git.objects import store_files
from selfrelease.git.repository import Entry
from selfrelease.git.snapshot import EXECUTABLE, FILE, Snapshot, is_within
from selfrelease.release.lineage import Lineage, Step
from selfrelease.release.merging import CASE_FOLDERS, judged_by


class ConflictError(Exception):
    """Later changes are in a rollback's way. `paths` has the files, each with what overlaps in it."""

    def __init__(self, paths: Mapping[str, str]) -> None:
        self.paths = paths
        super().__init__(some_of((f"{path} ({what})" for path, what in sorted(paths.items())), 5))


def files_without(lineage: Lineage, release: Step) -> Snapshot:
    """Main's files, less what the release changed. Its intent stays, as part of the story."""
    before, after, now = map(lineage.snapshot, (release.base, release.commit, lineage.tip))
    paths = sorted(lineage.standing(release) & release.paths)
    if all(now.entries.get(path) == before.entries.get(path) for path in paths):
        return now
    conflicts = dict.fromkeys(lineage.overturned(release), "a later rollback")
    entries = {}
    for path in paths:
        since = [step.blobs[path] for step in lineage.built_on(release, path)]
        try:
            entries[path] = _reverted(path, before, after, now, since)
        except OverlapError as overlap:
            conflicts[path] = str(overlap)
    if conflicts:
        raise ConflictError(conflicts)
    result = _with(now, entries)
    if conflicts := dict(_moved_cases(paths, before, after, now, result)):
        raise ConflictError(conflicts)
    return result


def files_as_of(lineage: Lineage, release: Step, blueprint: str) -> Snapshot:
    then, now = map(lineage.snapshot, (release.commit, lineage.tip))
    paths = filter(lineage.returned_files(release, blueprint, lineage.tip), then.changed_from(now))
    return _with(now, {path: then.entries.get(path) for path in paths})


def _with(now: Snapshot, changes: Mapping[str, Entry | None]) -> Snapshot:
    entries = {path: entry for path, entry in {**now.entries, **changes}.items() if entry}
    folders = {path[:end] for path in entries for end, letter in enumerate(path) if letter == "/"}
    if clashes := folders & entries.keys():
        raise ConflictError(dict.fromkeys(clashes, "a file and a folder have this name"))
    # Intents alone would still count as a blueprint. The audit trail keeps them.
    living = layout.blueprints_in(path for path in entries if not layout.is_in_intents(path))
    emptied = [layout.folder_of(name) for name in layout.blueprints_in(changes) if name not in living]
    return Snapshot(now.repository, entries).where(
        lambda path: not any(is_within(path, each) for each in emptied)
    )


def _reverted(
    path: str, before: Snapshot, after: Snapshot, now: Snapshot, since: Sequence[str | None]
) -> Entry | None:
    """One file without the release's change.

    The change must also stand in each of the blobs that the file has had `since`. If one release took a
    line out and another put it back, the line is that other release's.
    """
    old, released, current = entries = [side.entries.get(path) for side in (before, after, now)]
    if current == released and all(blob == (released and released.blob) for blob in since):
        return old
    if any(entry and entry.mode not in (FILE, EXECUTABLE) for entry in entries):
        raise OverlapError("it is a link")
    theirs, base, ours = (side.read(path) if path in side else None for side in (before, after, now))
    between = (now.repository.blobs([blob])[0] if blob else None for blob in dict.fromkeys(since))
    _, inner = layout.locate(path) or ("", "")
    if judged := judged_by(path, now):
        merged = _reverted_cases(path, (base, ours, theirs), between, judged)
    else:
        merge = merge_list if inner == layout.ROUTING else merge_text
        if merge is merge_text and None in (base, ours, theirs, *since):
            raise OverlapError("the whole file")
        for version in between:
            merge(base or b"", version or b"", theirs or b"")
        merged = merge(base or b"", ours or b"", theirs or b"")
        merged = None if merge is merge_list and not merged else merged
    if merged is None:
        return None
    mode = three_way(
        "its mode", *(entry.mode if entry else FILE for entry in (released, current, old or released))
    )
    return store_files(now.repository, {path: merged}).entries[path]._replace(mode=mode)


def _reverted_cases(
    path: str, sides: Sequence[bytes | None], between: Iterable[bytes | None], main: Blueprint
) -> bytes | None:
    """`sides` has the file as the release left it, as main has it, and as it was before the release."""
    try:
        columns = main.settings.columns
    except InputError:
        raise OverlapError("its cases cannot be read by id") from None
    released, current, old = (meanings_in(path, each, columns) for each in sides)
    # A case that it added may be gone already. But one with no id of its own gets another when its input
    # is edited, so where the release removed a case too, a missing one may only have been edited again.
    gone = released.keys() - old.keys() - current.keys() if old.keys() <= released.keys() else set()
    changed = [case for case in _differing(old, released) if case not in gone]
    for version in itertools.chain([current], (meanings_in(path, each, columns) for each in between)):
        if edited := [case for case in changed if version.get(case) != released.get(case)]:
            raise OverlapError(f"the case {edited[0]}")
    base, ours, theirs = sides
    return merge_cases(path, base, ours, theirs, columns)


def _moved_cases(
    paths: Sequence[str], before: Snapshot, after: Snapshot, now: Snapshot, result: Snapshot
) -> Iterator[tuple[str, str]]:
    """Finds what no merge of one file can: a case of the release that now stands in another file."""
    folders = {
        (place[0], folder): path
        for path in paths
        for folder in CASE_FOLDERS
        if (place := layout.locate(path)) and is_within(place[1], folder)
    }
    for (name, folder), path in folders.items():
        sides = [Blueprint(name, side) for side in (before, after, now, result)]
        if sides[1].files(folder).entries == sides[2].files(folder).entries:
            continue
        old, released, current, left = (_meanings(side, folder) for side in sides)
        if old is None or released is None or current is None:
            continue
        if left is None:
            yield path, "its cases would clash with those of another file"
        elif moved := [case for case in _differing(old, released) if left.get(case) != old.get(case)]:
            yield path, f"the case {moved[0]}"


def _meanings(blueprint: Blueprint, folder: str) -> dict[str, str] | None:
    try:
        return meanings_of(blueprint.cases_in(folder))
    except InputError:
        return None


def _differing(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    return [case for case in {**one, **other} if one.get(case) != other.get(case)]
