"""The files that a rollback leaves: main's without one release, or with one blueprint as a release had it."""

from collections.abc import Iterator, Mapping, Sequence

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.case_files import is_case_file
from selfrelease.blueprint.case_merge import meanings_in, meanings_of, merge_cases
from selfrelease.blueprint.line_merge import OverlapError, merge_list, merge_text, three_way
from selfrelease.core.errors import InputError
from selfrelease.core.text import some_of
from selfrelease.git.objects import store_files
from selfrelease.git.snapshot import EXECUTABLE, FILE, Entry, Snapshot, is_within
from selfrelease.release.lineage import Lineage, Step

CASE_FOLDERS = (layout.CASES, layout.HOLDOUT)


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
        since = [lineage.snapshot(step.commit) for step in lineage.built_on(release, path)]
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
    path: str, before: Snapshot, after: Snapshot, now: Snapshot, since: Sequence[Snapshot]
) -> Entry | None:
    """One file without the release's change.

    The change must have stood in each version `since`. If one release took a line out and another put it
    back, the line is that other release's.
    """
    old, released, *later = entries = [side.entries.get(path) for side in (before, after, *since, now)]
    if all(entry == released for entry in later):
        return old
    if any(entry and entry.mode not in (FILE, EXECUTABLE) for entry in entries):
        raise OverlapError("it is a link")
    theirs, base, *versions = (
        side.read(path) if path in side else None for side in (before, after, *since, now)
    )
    name, inner = layout.locate(path) or ("", "")
    if _holds_cases(inner):
        merged = _reverted_cases(path, base, versions, theirs, Blueprint(name, now))
    elif inner == layout.ROUTING:
        merged = [merge_list(base or b"", each or b"", theirs or b"") for each in versions][-1] or None
    elif base is None or theirs is None or None in versions:
        raise OverlapError("the whole file")
    else:
        merged = [merge_text(base, each or b"", theirs) for each in versions][-1]
    if merged is None:
        return None
    modes = [entry.mode if entry else FILE for entry in (released, later[-1], old or released)]
    mode = three_way("its mode", *modes)
    return store_files(now.repository, {path: merged}).entries[path]._replace(mode=mode)


def _holds_cases(inner_path: str) -> bool:
    return any(is_within(inner_path, folder) for folder in CASE_FOLDERS) and is_case_file(inner_path)


def _reverted_cases(
    path: str, base: bytes | None, versions: Sequence[bytes | None], theirs: bytes | None, main: Blueprint
) -> bytes | None:
    try:
        columns = main.settings.columns
    except InputError:
        raise OverlapError("its cases cannot be read by id") from None
    old, released, *later = (meanings_in(path, each, columns) for each in (theirs, base, *versions))
    for case in _differing(old, released):
        # A case with no id of its own gets another when its input is edited, and so seems to be gone.
        is_gone = case not in old and case not in later[-1] and old.keys() <= released.keys()
        if not is_gone and any(each.get(case) != released.get(case) for each in later):
            raise OverlapError(f"the case {case}")
    return merge_cases(path, base, versions[-1], theirs, columns)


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
