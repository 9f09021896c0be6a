"""`--push`: works from a remote's main, and publishes a decision in one atomic push."""

from collections.abc import Sequence

from selfrelease.audit.trail import AUDIT_BRANCH, AUDIT_REF
from selfrelease.blueprint.project import Project
from selfrelease.core.errors import InputError, OutageError
from selfrelease.git.refs import RefsRefusedError, RefUpdate
from selfrelease.git.remotes import fetch, push
from selfrelease.git.repository import Repository


def open_remote(repository: Repository, remote: str) -> Project:
    repository.require_whole_history()
    fetch(repository, remote)
    project = Project.open(repository, remote)
    local = repository.branch_tip(project.main_branch)
    unpublished = repository.messages(f"{project.main_tip()}..{local}") if local else {}
    if any("\nSelfrelease-Verdict: " in message for message in unpublished.values()):
        raise InputError(
            f"{project.main_branch} has releases that {remote} lacks, and their tags would be used twice",
            f"Run `git push --atomic --tags {remote} {project.main_branch} {AUDIT_BRANCH}` first.",
        )
    return project


def publish(project: Project, updates: Sequence[RefUpdate]) -> None:
    """Raises RefsRefusedError, after a fetch, if someone else was first."""
    repository, remote = project.repository, str(project.remote)
    leases = [
        update._replace(old=project.published_tip(AUDIT_BRANCH)) if update.ref == AUDIT_REF else update
        for update in updates
    ]
    if refusal := push(repository, remote, leases):
        fetch(repository, remote)
        branches = [each for each in leases if each.ref.startswith("refs/heads/")]
        now = [project.published_tip(each.ref.removeprefix("refs/heads/")) for each in branches]
        if now == [each.new for each in branches]:  # it arrived, and only the answer was lost
            return
        if now != [each.old for each in branches]:
            raise RefsRefusedError(f"{remote} has moved to {now}")
        raise OutageError(
            f"{remote} refused the push, so nothing is released or recorded: {refusal}",
            "Check that this credential may write to it, then run the same command again.",
        )
