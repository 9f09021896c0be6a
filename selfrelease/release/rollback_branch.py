"""A rollback as a pull request: its branch, and how `gate --check` knows that for one."""

from dataclasses import replace

from selfrelease.audit.releases import Releases
from selfrelease.blueprint import layout
from selfrelease.blueprint.project import Project
from selfrelease.blueprint.yaml_files import dump_yaml
from selfrelease.core.errors import InputError
from selfrelease.decision.verdict import Verdict
from selfrelease.git.objects import store_files, write_commit, write_tree
from selfrelease.git.refs import RefsRefusedError, RefUpdate, update_refs
from selfrelease.git.snapshot import Snapshot
from selfrelease.release.candidate import Candidate
from selfrelease.release.lineage import Lineage
from selfrelease.release.publishing import publish
from selfrelease.release.reverting import ConflictError
from selfrelease.release.rollback_plan import Plan, plan_rollback

LIFTED = ("needs-approval", "untested")
"""The holds of the diff check that a rollback is spared."""


def make_branch(project: Project, heading: Verdict, plan: Plan, release: str) -> str:
    """Commits the plan's files with an intent that names the release. An intent survives a squash."""
    repository, branch, base = project.repository, heading.branch, str(heading.base)
    home = next((each.candidate for each in plan.touched if each.candidate.exists), None)
    if home is None:
        raise InputError(
            "This rollback leaves no blueprint that could hold its intent",
            "Use `git revert` in a pull request.",
        )
    intent = heading.intent.model_copy(update={"returns_to" if plan.rollback.to else "undoes": release})
    path = home.path(f"{layout.INTENTS}/{layout.slug_of(branch)}-{base[:7]}.yaml")
    declared = store_files(repository, {path: dump_yaml(intent.model_dump(exclude_defaults=True))})
    tree = write_tree(Snapshot.of(repository, plan.tree) | declared)
    commit = project.tip_of(branch) or write_commit(repository, tree, [base], intent.summary + "\n")
    taken = InputError(
        f"There is a branch {branch} already", "Delete it, here and on the remote, and run this again."
    )
    if repository.tree_of(commit) != tree:
        raise taken
    update = [RefUpdate(f"refs/heads/{branch}", None, commit)]
    try:
        if not repository.branch_tip(branch):
            update_refs(repository, update, "selfrelease: rollback")
        if project.remote and project.published_tip(branch) != commit:
            publish(project, update)
    except RefsRefusedError:
        raise taken from None
    return commit


def plan_in(candidate: Candidate, releases: Releases | None = None) -> Plan | None:
    """The rollback that a pull request's intent names, if the pull request does that and nothing else."""
    if candidate.mode != "check" or candidate.conflict:
        return None
    if not (name := candidate.intent.undoes or candidate.intent.returns_to):
        return None
    lineage = Lineage(releases or Releases(candidate.project, candidate.base))
    release, to = lineage.named(name), None if candidate.intent.undoes else name
    if release is None or to not in (None, *release.tags):
        return None
    try:
        plan = plan_rollback(lineage, release, to)
    except ConflictError:
        return None
    return (
        plan if candidate.after.changed_from(lineage.snapshot(plan.tree)) == [candidate.intent_path] else None
    )


def as_rollback(screened: Verdict, plan: Plan) -> Verdict:
    return replace(
        screened,
        reasons=[reason for reason in screened.reasons if reason.code not in LIFTED],
        touched=[each.name for each in plan.touched],
        rollback=plan.rollback,
    )
