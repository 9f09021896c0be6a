"""Step 7: moves main, the tags, the audit branch and the candidate's branch together, or none of them."""

from collections.abc import Sequence
from dataclasses import replace

from selfrelease.blueprint.project import Project
from selfrelease.decision.rules import Reason
from selfrelease.decision.verdict import Verdict
from selfrelease.git.checkout import Checkout, DirtyCheckoutError
from selfrelease.git.objects import write_commit
from selfrelease.git.refs import RefUpdate, in_turn, transaction
from selfrelease.git.repository import Repository
from selfrelease.release.audit import append_record
from selfrelease.release.candidate import CANDIDATE_PREFIX, Candidate
from selfrelease.release.messages import release_message


def apply(candidate: Candidate, verdict: Verdict) -> Verdict:
    """Gives the verdict with its releases, or with the reason why the promotion must wait."""
    if verdict.outcome == "hold":
        return verdict
    project = candidate.project

    def attempt() -> Verdict:
        if verdict.outcome == "promote" and project.main_tip() != candidate.base:
            return verdict.because(main_moved(project))
        applied, updates = plan(candidate, verdict)
        try:
            move_refs(
                project.repository, updates + _branch_deletion(candidate), f"selfrelease: {verdict.outcome}"
            )
        except DirtyCheckoutError as error:
            return verdict.because(dirty_checkout(project, error))
        return applied

    return in_turn(attempt)


def plan(candidate: Candidate, verdict: Verdict) -> tuple[Verdict, list[RefUpdate]]:
    """Writes the commits, and moves nothing."""
    repository, updates = candidate.project.repository, []
    if verdict.outcome == "promote":
        verdict = replace(verdict, releases=[next_tag(repository, name) for name in verdict.blueprints])
        up_to_date = repository.is_ancestor(candidate.base, candidate.commit)
        parents = [candidate.commit] if up_to_date else [candidate.base, candidate.commit]
        release = write_commit(repository, candidate.tree, parents, release_message(verdict))
        updates.append(RefUpdate(f"refs/heads/{candidate.project.main_branch}", candidate.base, release))
        updates += [RefUpdate(f"refs/tags/{tag}", None, release) for tag in verdict.releases]
    return verdict, [*updates, append_record(candidate, verdict)]


def next_tag(repository: Repository, blueprint: str) -> str:
    names = repository.refs(f"refs/tags/{blueprint}/")
    numbers = [int(name[1:]) for name in names if name.startswith("v") and name[1:].isdecimal()]
    return f"{blueprint}/v{max(numbers, default=0) + 1}"


def move_refs(repository: Repository, updates: Sequence[RefUpdate], reflog: str) -> None:
    """A checkout that did not follow its branch would undo the release with the user's next commit."""
    moving = {update.ref: (update.old, update.new) for update in updates if update.old and update.new}
    checkouts = [
        Checkout(worktree.path, *moving[f"refs/heads/{worktree.branch}"])
        for worktree in repository.worktrees()
        if f"refs/heads/{worktree.branch}" in moving
    ]
    with transaction(repository, updates, reflog):
        for checkout in checkouts:
            checkout.check()
        for checkout in checkouts:
            checkout.follow()


def main_moved(project: Project) -> Reason:
    return Reason(
        "main-moved", f"{project.main_branch} moved while the gate ran, so this tree is out of date."
    )


def dirty_checkout(project: Project, error: DirtyCheckoutError) -> Reason:
    problem = str(error).rstrip(".")
    return Reason(
        "dirty-checkout", f"The checkout of {project.main_branch} cannot follow: {problem}. Commit or stash."
    )


def _branch_deletion(candidate: Candidate) -> list[RefUpdate]:
    repository, branch = candidate.project.repository, candidate.branch
    in_use = any(worktree.branch == branch for worktree in repository.worktrees())
    if not branch.startswith(CANDIDATE_PREFIX) or in_use or repository.branch_tip(branch) != candidate.commit:
        return []
    return [RefUpdate(f"refs/heads/{branch}", candidate.commit, None)]
