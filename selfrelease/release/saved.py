"""`gate --dry-run --out DIR` and `apply DIR`: one job decides, and another, which may write, applies it."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import get_args

from selfrelease.audit import record
from selfrelease.audit.history import History
from selfrelease.blueprint.documents import check_size
from selfrelease.blueprint.project import Project
from selfrelease.core.errors import InputError
from selfrelease.decision.flips import Category
from selfrelease.decision.verdict import Verdict
from selfrelease.release.promotion import apply
from selfrelease.release.rejudge import MisfitError, rejudge
from selfrelease.report.as_json import verdict_json

GATE_AGAIN = "Gate it again with `selfrelease gate --dry-run --out DIR`."


def save(verdict: Verdict, folder: Path) -> None:
    for path, content in record.files_of(verdict).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)


def apply_saved(
    project: Project, folder: Path, *, expected: str | None = None, only_check: bool = False
) -> Verdict:
    """`expected` is the commit that the caller meant to have gated."""
    files = _read(folder)
    saved = record.verdict_from(files, str(folder))
    claimed = json.loads(files[record.VERDICT])
    try:
        if claimed.get("verdict") != saved.outcome:
            raise MisfitError(f"its verdict was edited: its reasons give {saved.outcome}")
        _require_as_expected(project, saved, expected, only_check)
        if saved.outcome == "hold":
            return saved
        candidate, verdict = rejudge(project, saved)
        if _flips(verdict_json(verdict)) != _flips(claimed):
            raise MisfitError("its flips were edited: its trials give others")
    except MisfitError as error:
        raise InputError(f"{folder} is refused: {error}", GATE_AGAIN) from None
    if verdict.moves_main and (done := History(project).record_of(verdict)):
        return replace(done.verdict, warnings=[*done.verdict.warnings, "This was applied before."])
    project.repository.require_identity()
    return apply(candidate, verdict)


def _read(folder: Path) -> dict[str, bytes]:
    if not (folder / record.VERDICT).is_file():
        raise InputError(f"{folder} holds no saved verdict", GATE_AGAIN)
    paths = [
        path for path in (*folder.glob("*.json"), *folder.glob(record.flips_path("*"))) if path.is_file()
    ]
    for path in paths:
        check_size(str(path), path.stat().st_size)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _require_as_expected(project: Project, saved: Verdict, expected: str | None, only_check: bool) -> None:
    repository = project.repository
    if saved.mode not in (("check",) if only_check else ("check", "release")):
        raise MisfitError(f"it was saved as a {saved.mode}")
    if expected and repository.commit_of(expected) != saved.commit:
        raise MisfitError(f"it is about {saved.commit}, not {expected}")
    if not repository.is_ancestor(str(saved.base), project.main_tip()):
        raise MisfitError(f"its base is not in the history of {project.main_branch}")
    tip = project.tip_of(saved.branch)
    if saved.mode == "release" and tip not in (None, saved.commit):
        raise MisfitError(f"{saved.branch} has moved on to {str(tip)[:10]}")


def _flips(public: Mapping[str, Mapping[str, Mapping[str, object]]]) -> object:
    return {
        name: [each.get(key) for key in get_args(Category)] for name, each in public["blueprints"].items()
    }
