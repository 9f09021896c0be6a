"""Takes what `evolve` released in a job that cannot write to one that can, as a git bundle."""

import tempfile
from pathlib import Path

from selfrelease.audit.history import History
from selfrelease.audit.lookup import release_record
from selfrelease.audit.trail import AUDIT_BRANCH, AUDIT_REF, joined
from selfrelease.blueprint.project import Project
from selfrelease.core.errors import InputError, OutageError
from selfrelease.decision.decide import RULE
from selfrelease.git.refs import RefUpdate, in_turn
from selfrelease.git.repository import GitError, Repository
from selfrelease.release.remote import publish
from selfrelease.release.verify import verify

BUNDLE = "evolved.bundle"


def hand_over(project: Project, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    branches = [name for name in (project.main_branch, AUDIT_BRANCH) if project.repository.branch_tip(name)]
    refs = [f"refs/heads/{name}" for name in branches]
    project.repository.run("bundle", "create", str(folder.absolute() / BUNDLE), *refs, "--tags", "HEAD")


def take_over(project: Project, folder: Path) -> list[str]:
    """Publishes the bundle's releases and records, once they are verified. Gives the new tags."""
    if not project.remote:
        raise InputError(
            f"{folder} holds a run of `evolve`, which only a remote can take", "Add --push REMOTE."
        )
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
        tip, trail = (theirs.repository.branch_tip(name) for name in (project.main_branch, AUDIT_BRANCH))
        tags = _verified_tags(theirs, base) if tip and not repository.is_ancestor(tip, base) else {}
    moves = [RefUpdate(f"refs/heads/{project.main_branch}", base, tip)] if tags else []
    moves += [RefUpdate(f"refs/tags/{tag}", None, commit) for tag, commit in tags.items()]

    def attempt() -> None:
        if tags and project.main_tip() != base:
            raise _main_moved(project)
        if trail:
            records = joined(repository, trail, project.published_tip(AUDIT_BRANCH))
            publish(project, [*moves, RefUpdate(AUDIT_REF, None, records)])

    in_turn(attempt)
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
        if verdict is None or verdict.rule != RULE or verdict.approved or verdict.waived or verdict.rollback:
            raise InputError(
                f"The run is refused: {commit[:10]} is no unaided release", "Run `evolve` again."
            )
        tags = dict.fromkeys(verdict.releases, commit) | tags
        commit = str(verdict.base)
    return tags


def _main_moved(project: Project) -> OutageError:
    return OutageError(f"main-moved: {project.main_branch} moved while `evolve` ran", "Run it again.")
