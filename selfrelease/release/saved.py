"""`--dry-run --out DIR` and `apply DIR`: one job decides, and another, which may write, applies it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from selfrelease.audit import record
from selfrelease.audit.format_1 import upgraded
from selfrelease.audit.history import History
from selfrelease.blueprint.documents import check_size
from selfrelease.blueprint.false_alarms import FalseAlarms
from selfrelease.blueprint.project import Project
from selfrelease.core.errors import InputError
from selfrelease.decision.flips import Category
from selfrelease.decision.rules import Reason
from selfrelease.decision.verdict import Verdict
from selfrelease.release.candidate import Candidate
from selfrelease.release.credentials import check_credentials
from selfrelease.release.grants import Grants
from selfrelease.release.merged import Request, held_release, release
from selfrelease.release.promotion import apply, held
from selfrelease.release.publishing import publish_main, unpublished
from selfrelease.release.redecide import MisfitError, redecide
from selfrelease.report.as_json import verdict_json

RELEASE_INDEX = "release-run.json"
"""Marks the folder of a `release`, whose decisions are in the folders 1, 2 and so on."""
RELEASE_AGAIN = "Run `selfrelease release --dry-run --out DIR` again."
GATE_AGAIN = "Gate it again with `selfrelease gate --dry-run --out DIR`."


def apply_saved(
    project: Project,
    folder: Path,
    *,
    expected: str | None = None,
    only_check: bool = False,
    with_main: bool = False,
) -> Verdict:
    """`expected` is the commit that the caller meant to have gated. `with_main` is `--publish-main`."""
    if not (folder / record.PRINTED).is_file():
        raise InputError(f"{folder} holds no saved verdict", GATE_AGAIN)
    files = upgraded(partial(_read, folder))
    saved, header = record.read(files, str(folder)), record.read_header(files, str(folder))
    with record.explained(str(folder)):
        printed = _claims(json.loads(_read(folder, record.PRINTED) or b""))
    try:
        if {header.verdict, printed["verdict"]} != {saved.outcome}:
            raise MisfitError(f"its verdict was edited: its reasons give {saved.outcome}")
        _require_as_expected(project, saved, expected, only_check)
        if saved.outcome == "hold":
            return saved
        if with_main and (reasons := publish_main(project)):
            return held(saved, *reasons)
        if not project.repository.is_ancestor(str(saved.base), project.main_tip()):
            if reason := project.repository.commit_of(str(saved.base)) and unpublished(
                project, str(saved.base)
            ):
                return held(saved, reason)
            raise MisfitError(f"its base is not in the history of {project.main_branch}")
        candidate, verdict = redecide(project, saved)
        if _claims(verdict_json(verdict)) != printed:
            raise MisfitError(f"{record.PRINTED} was edited: the commits and the trials give another")
    except MisfitError as error:
        raise InputError(f"{folder} is refused: {error}", GATE_AGAIN) from None
    FalseAlarms(project.repository).remember(saved.not_secret)
    checked = check_credentials(candidate)
    if checked.reasons:
        return checked
    verdict = replace(verdict, not_secret=checked.not_secret, diff=candidate.diff)
    if verdict.moves_main and (done := History(project).record_of(verdict)):
        return replace(done.verdict, warnings=[*done.verdict.warnings, "This was applied before."])
    project.repository.require_identity()
    return apply(candidate, verdict)


def save_release(request: Request, verdicts: Sequence[Verdict], folder: Path) -> None:
    for number, verdict in enumerate(verdicts, 1):
        record.write(verdict, folder / str(number))
    index = {
        "commit": request.commit,
        "decisions": len(verdicts),
        "retests_a_failure": request.retests_a_failure,
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / RELEASE_INDEX).write_text(json.dumps(index) + "\n")


def apply_release(project: Project, folder: Path) -> list[Verdict]:
    """Runs `release` on the saved commit, with the saved trials in place of new ones."""
    with record.explained(str(folder)):
        index = json.loads(_read(folder, RELEASE_INDEX) or b"")
        places = (folder / str(number + 1) for number in range(index["decisions"]))
        saved = [record.read(partial(_read, each), str(each)) for each in places]
        commit = project.repository.commit_of(index["commit"])
    if not (commit and project.repository.is_ancestor(commit, project.main_tip())):
        raise InputError(
            f"{folder} is about a commit that {project.main_branch} does not have", RELEASE_AGAIN
        )

    def test(candidate: Candidate, _: Grants, applying: Callable[[Verdict], Verdict] | None) -> Verdict:
        subject = (candidate.mode, [candidate.blueprint], candidate.base, candidate.commit)
        found = next(
            (each for each in saved if (each.mode, each.touched, each.base, each.commit) == subject), None
        )
        if found is None:
            problem = f"The releases have changed since these results were saved. {RELEASE_AGAIN}"
            return held_release(project, Reason("main-moved", problem))
        if found.outcome == "hold":
            return found
        try:
            verdict = redecide(project, found)[1]
        except MisfitError as error:
            raise InputError(f"{folder} is refused: {error}", RELEASE_AGAIN) from None
        FalseAlarms(project.repository).remember(found.not_secret)
        checked = check_credentials(candidate)
        assert applying
        return checked if checked.reasons else applying(replace(verdict, not_secret=checked.not_secret))

    return release(
        project, Request(commit, Grants(), retests_a_failure=bool(index.get("retests_a_failure"))), test
    )


def _read(folder: Path, name: str) -> bytes | None:
    path = folder / name
    if path.is_symlink() or not path.is_file():  # a link would put any file of this machine into the record
        return None
    check_size(str(path), path.stat().st_size)
    return path.read_bytes()


def _require_as_expected(project: Project, saved: Verdict, expected: str | None, only_check: bool) -> None:
    repository = project.repository
    if saved.mode not in (("check",) if only_check else ("check", "release")):
        raise MisfitError(f"it was saved as a {saved.mode}")
    if expected and repository.commit_of(expected) != saved.commit:
        raise MisfitError(f"it is about {saved.commit}, not {expected}")
    tip = project.tip_of(saved.branch)
    if saved.mode == "release" and tip not in (None, saved.commit):
        raise MisfitError(f"{saved.branch} has moved on to {str(tip)[:10]}")


def _claims(printed: dict[str, Any]) -> dict[str, Any]:
    """What a person or a script may have read in the saved verdict."""
    flips = {name: [each[key] for key in get_args(Category)] for name, each in printed["blueprints"].items()}
    return {
        "flips": flips,
        **{key: printed[key] for key in ("verdict", "candidate", "base", "tree", "ruled_out")},
    }
