"""The merge of a candidate into main. Where git finds a conflict in a case file, that is merged by id."""

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.case_files import is_case_file
from selfrelease.blueprint.case_merge import merge_cases
from selfrelease.blueprint.line_merge import OverlapError
from selfrelease.git.objects import MergeConflictError, merged_tree, store_files, write_tree
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import FILE, Snapshot, is_within

CASE_FOLDERS = (layout.CASES, layout.HOLDOUT)


def merged_with_cases(repository: Repository, main: str, candidate: str) -> str:
    """Gives the tree, or raises MergeConflictError."""
    try:
        return merged_tree(repository, main, candidate)
    except MergeConflictError as error:
        conflict = error
    if not conflict.paths:
        raise conflict
    fork = repository.text("merge-base", main, candidate)
    base, ours, theirs = (Snapshot.of(repository, each) for each in (fork, main, candidate))
    merged, problems = {}, []
    for path in conflict.paths:
        blueprint = judged_by(path, ours)
        is_plain = all(path in side and side.entries[path].mode == FILE for side in (ours, theirs))
        if not (blueprint and blueprint.has_readable_settings and is_plain):
            problems.append(path)
            continue
        old = base.read(path) if path in base else None
        try:
            content = merge_cases(path, old, ours.read(path), theirs.read(path), blueprint.settings.columns)
            merged[path] = content or b""
        except OverlapError as overlap:
            problems.append(f"{path} ({overlap})")
    if problems:
        raise MergeConflictError(", ".join(problems), conflict.tree, conflict.paths)
    return write_tree(Snapshot.of(repository, conflict.tree) | store_files(repository, merged))


def judged_by(path: str, files: Snapshot) -> Blueprint | None:
    """The blueprint that takes cases from a file at this path, if one does."""
    name, inner = layout.locate(path) or ("", "")
    is_among_cases = any(is_within(inner, folder) for folder in CASE_FOLDERS)
    if is_among_cases and is_case_file(inner) and inner != layout.SEALED_IDS:
        return Blueprint(name, files)
    blueprints = (Blueprint(name, files) for name in layout.blueprints_in(files.entries))
    return next(
        (each for each in blueprints if each.has_readable_settings and each.names_as_cases(path)), None
    )
