"""`restore`: makes a discarded candidate a branch again."""

from selfrelease.audit.history import History
from selfrelease.audit.lookup import decision_for, on_branch
from selfrelease.blueprint.project import Project
from selfrelease.core.errors import InputError
from selfrelease.git.refs import RefsRefusedError, RefUpdate, update_refs


def restore(project: Project, branch: str) -> tuple[str, str]:
    """Gives the branch and its commit."""
    discards = [each for each in on_branch(History(project), branch) if each.trailer("Verdict") == "discard"]
    record = discards[0] if discards else decision_for(project, branch)
    if record.trailer("Verdict") != "discard" or record.mode in ("merged", "retest"):
        raise InputError(f"{branch} was not discarded", "`selfrelease log` lists those that were.")
    branch, commit = record.verdict.branch, str(record.trailer("Candidate"))
    if project.repository.branch_tip(branch) != commit:
        try:
            update_refs(
                project.repository, [RefUpdate(f"refs/heads/{branch}", None, commit)], "selfrelease: restore"
            )
        except RefsRefusedError:
            raise InputError(
                f"Another branch has the name {branch}", f"Run `git branch NAME {commit[:12]}`."
            ) from None
    return branch, commit
