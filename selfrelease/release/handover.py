"""Takes what `evolve` released in a job that cannot write to one that can, as a git bundle."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from selfrelease.audit.history import History
from selfrelease.audit.lookup import release_record
from selfrelease.audit.trail import extended, records_beyond
from selfrelease.blueprint.layout import AUDIT_BRANCH
from selfrelease.blueprint.project import Project
from selfrelease.core.errors import InputError, OutageError
from selfrelease.decision.decide import RULE
from selfrelease.decision.verdict import Verdict
from selfrelease.git.refs import RefUpdate, in_turn, update_refs
from selfrelease.git.repository import GitError, Repository
from selfrelease.release.publishing import WithheldError, publish_history, publish_main
from selfrelease.release.verify import verify

BUNDLE = "evolved.bundle"
START = "selfrelease/start"
"""The bundle's branch for main as the run found it."""


def hand_over(project: Project, decisions: Sequence[Verdict], folder: Path) -> None:
    """The bundle holds main and the records of these decisions, and no other work of this clone's."""
    folder.mkdir(parents=True, exist_ok=True)
    repository, history = project.repository, History(project)
    records = [record.commit for record in map(history.record_of, decisions) if record]
    branches = {
        project.main_branch: project.main_tip(),
        START: decisions[0].base if decisions else project.main_tip(),
        AUDIT_BRANCH: extended(repository, None, records),
    }
    objects = {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES": json.dumps(
            str(repository.git_dir / "objects"), ensure_ascii=False
        )
    }
    with tempfile.TemporaryDirectory(prefix="selfrelease-") as scratch:
        selection = Repository.create(Path(scratch), project.main_branch, objects)
        refs = [RefUpdate(f"refs/heads/{name}", None, tip) for name, tip in branches.items() if tip]
        update_refs(selection, refs, "selfrelease: evolve")
        selection.run("bundle", "create", str(folder.absolute() / BUNDLE), "--branches", "HEAD")


def take_over(project: Project, folder: Path, *, with_main: bool = False) -> list[str]:
    """Publishes the bundle's releases and records, once they are verified. Gives the new tags.

    `with_main` is `--publish-main`.
    """
    if not project.remote:
        raise InputError(
            f"{folder} holds a run of `evolve`, which only a remote can take", "Add --push REMOTE."
        )
    for reason in publish_main(project) if with_main else ():
        raise OutageError(f"{reason.code}: {reason.message}")
    repository, base = project.repository, project.main_tip()
    with tempfile.TemporaryDirectory(prefix="selfrelease-") as scratch:
        try:
            repository.run("clone", "--bare", "--", str(folder.absolute() / BUNDLE), scratch)
            repository.run("bundle", "unbundle", str(folder.absolute() / BUNDLE))
        except GitError as error:
            raise InputError(
                f"{folder / BUNDLE} cannot be read: {error.detail}", "Run `evolve` again."
            ) from None
        theirs = Project(Repository(Path(scratch)), project.main_branch, project.config)
        tip, start, trail = map(theirs.repository.branch_tip, (project.main_branch, START, AUDIT_BRANCH))
        if not (start and repository.is_ancestor(start, base)):
            raise OutageError(
                f"unpublished: `evolve` started from commits that {project.remote} lacks",
                "To publish those too, run this with --publish-main in the clone where it ran.",
            )
        tags = _verified_tags(theirs, base) if tip and not repository.is_ancestor(tip, base) else {}

    def attempt() -> None:
        if tags and project.main_tip() != base:
            raise _main_moved(project)
        records = records_beyond(repository, trail, project.published_tip(AUDIT_BRANCH))
        publish_history(project, str(tip) if tags else project.main_tip(), tags, records)

    try:
        in_turn(attempt)
    except WithheldError as withheld:
        raise OutageError(f"{withheld.reason.code}: {withheld.reason.message}") from None
    return list(tags)


def _verified_tags(theirs: Project, base: str) -> dict[str, str]:
    """Every step from the base must be a release that needed no person's word."""
    repository, commit, tags = theirs.repository, theirs.main_tip(), dict[str, str]()
    if not repository.is_ancestor(base, commit):
        raise _main_moved(theirs)
    if faults := verify(theirs, base).faults:
        raise InputError(
            f"The run is refused. {faults[0].commit[:10]}: {faults[0].message}", "Run `evolve` again."
        )
    decisions = History(theirs).decisions()
    while commit != base:
        record = release_record(decisions, repository.messages("-1", commit)[commit])
        verdict = record.verdict if record else None
        is_aided = verdict and (verdict.approved or verdict.waived or verdict.override or verdict.rollback)
        if verdict is None or verdict.rule != RULE or is_aided:
            raise InputError(
                f"The run is refused: {commit[:10]} is no unaided release", "Run `evolve` again."
            )
        tags = dict.fromkeys(verdict.releases, commit) | tags
        commit = str(verdict.base)
    return tags


def _main_moved(project: Project) -> OutageError:
    return OutageError(f"main-moved: {project.main_branch} moved while `evolve` ran", "Run it again.")
