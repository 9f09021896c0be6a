"""The branch selfrelease/audit: one commit a decision, with the candidate as its second parent.

A clone's trail holds the published records, and on top of them those that only this clone has.
"""

from collections.abc import Iterable

from selfrelease.blueprint.layout import AUDIT_BRANCH
from selfrelease.blueprint.project import Project
from selfrelease.git.objects import with_first_parent, write_commit, write_tree
from selfrelease.git.refs import RefUpdate
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import Snapshot

AUDIT_REF = f"refs/heads/{AUDIT_BRANCH}"


def append(project: Project, files: Snapshot, message: str, keeps_alive: list[str]) -> RefUpdate:
    """Where the project has a remote, the update is of that remote's trail, and adds this record alone."""
    repository = project.repository
    old = project.published_tip(AUDIT_BRANCH) if project.remote else repository.branch_tip(AUDIT_BRANCH)
    parent = (old if project.remote else tip_of(project)) or _empty_root(repository)
    return RefUpdate(
        AUDIT_REF, old, write_commit(repository, write_tree(files), [parent, *keeps_alive], message)
    )


def tip_of(project: Project) -> str | None:
    """The published trail, with the records that only this clone has on top."""
    repository = project.repository
    ours, published = repository.branch_tip(AUDIT_BRANCH), project.published_tip(AUDIT_BRANCH)
    if not (ours and published) or ours == published or repository.is_ancestor(published, ours):
        return ours or published
    return extended(repository, published, records_beyond(repository, ours, published))


def records_beyond(repository: Repository, trail: str | None, other: str | None) -> list[str]:
    """The records of a trail that the other lacks, oldest first. A copy counts as the same record."""
    if trail is None:
        return []
    theirs = set(_records(repository, f"{trail}..{other}").values()) if other else set()
    ours = _records(repository, f"{other}..{trail}" if other else trail)
    return [commit for commit, content in reversed(ours.items()) if content not in theirs]


def extended(repository: Repository, trail: str | None, records: Iterable[str]) -> str | None:
    """The trail with copies of these records on top. No other record comes with them."""
    for record in records:
        trail = with_first_parent(repository, record, trail or _empty_root(repository))
    return trail


def _records(repository: Repository, span: str) -> dict[str, str]:
    """What each holds, and when it was made. A root is no record."""
    rows = repository.text(
        "rev-list", "--first-parent", "--min-parents=1", "--no-commit-header", "--format=%H %T %at", span
    )
    return dict(row.split(" ", 1) for row in rows.splitlines())


def _empty_root(repository: Repository) -> str:
    """Without it, the first candidate would be a first parent, and its commits would pass for records."""
    return write_commit(repository, write_tree(Snapshot(repository, {})), [], "Start the audit trail\n")
