"""The branch selfrelease/audit: one commit a decision, with the candidate as its second parent."""

from selfrelease.blueprint.project import Project
from selfrelease.git.objects import with_first_parent, write_commit, write_tree
from selfrelease.git.refs import RefUpdate
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import Snapshot

AUDIT_BRANCH = "selfrelease/audit"
AUDIT_REF = f"refs/heads/{AUDIT_BRANCH}"


def append(project: Project, files: Snapshot, message: str, keeps_alive: list[str]) -> RefUpdate:
    repository = project.repository
    local = repository.branch_tip(AUDIT_BRANCH)
    parent = joined(repository, local, project.published_tip(AUDIT_BRANCH)) or _empty_root(repository)
    commit = write_commit(repository, write_tree(files), [parent, *keeps_alive], message)
    return RefUpdate(AUDIT_REF, local, commit)


def keep_trail(project: Project) -> RefUpdate:
    """Adds no record, but publishes any that the remote lacks."""
    return RefUpdate(AUDIT_REF, project.repository.branch_tip(AUDIT_BRANCH), tip_of(project))


def tip_of(project: Project) -> str | None:
    local = project.repository.branch_tip(AUDIT_BRANCH)
    return joined(project.repository, local, project.published_tip(AUDIT_BRANCH))


def joined(repository: Repository, ours: str | None, published: str | None) -> str | None:
    """One trail with the records of both. Where they have parted, ours are copied on top."""
    if not (ours and published) or ours == published or repository.is_ancestor(published, ours):
        return ours or published
    theirs = set(_records(repository, f"{ours}..{published}").values())
    for commit, content in reversed(_records(repository, f"{published}..{ours}").items()):
        if content not in theirs:  # an earlier push may have copied it
            published = with_first_parent(repository, commit, published)
    return published


def _records(repository: Repository, span: str) -> dict[str, str]:
    """What each holds, and when it was made. A root is no record."""
    rows = repository.text(
        "rev-list", "--first-parent", "--min-parents=1", "--no-commit-header", "--format=%H %T %at", span
    )
    return dict(row.split(" ", 1) for row in rows.splitlines())


def _empty_root(repository: Repository) -> str:
    """Without it, the first candidate would be a first parent, and its commits would pass for records."""
    return write_commit(repository, write_tree(Snapshot(repository, {})), [], "Start the audit trail\n")
