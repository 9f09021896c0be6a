"""`rollback`'s steps, in order. It rewrites no history: its result is a new release."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from selfrelease.audit.releases import Releases, blueprint_of
from selfrelease.blueprint import layout
from selfrelease.blueprint.project import Project
from selfrelease.core.errors import InputError
from selfrelease.core.text import counted, some_of
from selfrelease.decision.policy import Intent
from selfrelease.decision.rollback import Rollback
from selfrelease.decision.verdict import Verdict
from selfrelease.git.objects import write_commit
from selfrelease.git.refs import await_turn
from selfrelease.release.candidate import Candidate
from selfrelease.release.credentials import diff_without_credentials
from selfrelease.release.lineage import Lineage, Step
from selfrelease.release.main_history import forget_history
from selfrelease.release.promotion import apply
from selfrelease.release.publishing import publish_main, unpublished
from selfrelease.release.resuming import leave_gate
from selfrelease.release.reverting import ConflictError
from selfrelease.release.rollback_branch import make_branch
from selfrelease.release.rollback_holds import (
    Ending,
    hold_for_conflict,
    hold_for_local_commits,
    hold_for_test,
    hold_for_ungated,
)
from selfrelease.release.rollback_losses import tested
from selfrelease.release.rollback_plan import Plan, case_ids, plan_rollback
from selfrelease.report.text import one_line
from selfrelease.runner.progress import Progress
from selfrelease.runner.session import Options, Session


@dataclass(frozen=True)
class Request:
    tag: str | None = None
    """The release, by default the newest that is in effect."""
    to: bool = False
    """Return to that release, rather than undo it."""
    blueprint: str | None = None
    untested: bool = False
    branch: bool = False
    """Leave main alone, and make a branch for a pull request."""
    publish_main: bool = False
    not_secret: Sequence[str] = ()


def rollback(project: Project, request: Request, options: Options, progress: Progress) -> Ending:
    repository = project.repository
    repository.require_whole_history()
    repository.require_identity()
    await_turn(repository)
    # Until the remote has this clone's releases, the two disagree on which is meant.
    reasons = publish_main(project, request.not_secret) if request.publish_main else []
    project = Project.open(repository, project.remote)  # main's settings may just have been published
    base = project.main_tip()
    if reasons := reasons or list(filter(None, [unpublished(project, base)])):
        intent = Intent(kind="refactor", summary="Roll back")
        return Ending(Verdict("rollback", intent, base=base, mode="rollback").because(*reasons))

    lineage = Lineage(Releases(project, base))
    release = (
        _named(lineage, request.tag, request.blueprint)
        if request.tag
        else _newest(lineage, request.blueprint)
    )
    to = _tag_to_return_to(release, request) if request.to else None
    verdict = _heading(lineage, release, to)
    for check in () if request.tag else (hold_for_local_commits, hold_for_ungated):
        if hold := check(lineage, release, verdict):
            return hold
    try:
        plan = plan_rollback(lineage, release, to)
    except ConflictError as conflict:
        return hold_for_conflict(lineage, release, conflict, verdict)
    if plan.tree == repository.tree_of(base):
        problem = f"{blueprint_of(to)} has the files of {to}" if to else f"{release.name} is undone"
        raise InputError(f"{problem} already", "`selfrelease log` shows what has happened since.")

    if request.branch:
        commit = make_branch(project, verdict, plan, to or release.name)
        warnings = _warnings(lineage, release, plan)
        return Ending(replace(verdict, commit=commit, rollback=plan.rollback, warnings=warnings))

    commit = write_commit(repository, plan.tree, [base], verdict.intent.summary + "\n")
    candidate = Candidate(project, verdict.branch, commit, base, plan.tree, mode="rollback")
    is_skipped = request.untested and bool(plan.never_run)
    verdict = replace(
        verdict,
        commit=commit,
        tree=plan.tree,
        touched=[each.name for each in plan.touched],
        diff=diff_without_credentials(candidate),
        warnings=_warnings(lineage, release, plan),
        rollback=replace(plan.rollback, evidence="untested") if is_skipped else plan.rollback,
    )
    with Session(project, options, progress) as session:
        verdict = tested(session, candidate, verdict, replace(plan, never_run=[]) if is_skipped else plan)
        if verdict.reasons:
            ending = hold_for_test(lineage, release, verdict)
        else:
            applied = apply(candidate, verdict)
            ending = Ending(Releases(project).with_status(applied))
        for each in plan.never_run if verdict.blueprints else ():
            leave_gate(session.cache, each, ending.verdict)
        for name in verdict.touched if ending.verdict.moves_main else ():
            forget_history(session, name)
    return ending


def _newest(lineage: Lineage, blueprint: str | None) -> Step:
    if release := lineage.newest_in_effect(blueprint):
        return release
    raise InputError(
        f"There is no release{f' of {blueprint}' if blueprint else ''} left to roll back",
        "`selfrelease log` lists the releases, and `selfrelease release` makes one of what was merged.",
    )


def _named(lineage: Lineage, tag: str, blueprint: str | None) -> Step:
    release = lineage.named(tag)
    if release is None or blueprint not in (None, *release.blueprints):
        raise InputError(
            f"{tag} is no release{f' of {blueprint}' if blueprint else ''} on {lineage.project.main_branch}",
            "`selfrelease log` lists the tags, and `selfrelease release` makes one for what was merged.",
        )
    return release


def _tag_to_return_to(release: Step, request: Request) -> str:
    tags = [request.tag] if request.tag and request.tag in release.tags else release.tags
    tags = [tag for tag in tags if request.blueprint in (None, blueprint_of(tag))]
    if len(tags) != 1:
        fix = f"Give one of these tags: {', '.join(release.tags)}." if release.tags else "Give a tag."
        raise InputError(f"--to {request.tag} does not name one blueprint's release", fix)
    return tags[0]


def _heading(lineage: Lineage, release: Step, to: str | None) -> Verdict:
    """A verdict that says no more than which rollback it is about."""
    name = to or ", ".join(release.tags) or release.name
    summary = lineage.project.scrubber.mask(release.header.intent.summary if release.header else "")
    return Verdict(
        f"rollback/{f'to/{to}' if to else release.name}",
        Intent(kind="refactor", summary=f"Roll back {'to ' if to else ''}{name} ({one_line(summary, 100)})"),
        base=lineage.tip,
        mode="rollback",
        rollback=Rollback(name, release.commit, {}, {}, to=bool(to)),
    )


def _warnings(lineage: Lineage, release: Step, plan: Plan) -> list[str]:
    warnings = []
    for each in plan.touched:
        if not each.candidate.exists:
            warnings.append(f"It removes the blueprint {each.name}. The audit trail keeps its intents.")
        elif each.evals_approved and (
            sealed := case_ids(each.main, layout.HOLDOUT) - case_ids(each.candidate, layout.HOLDOUT)
        ):
            warnings.append(f"In {each.name}, it removes {counted(len(sealed), 'sealed case')}.")
    if plan.rollback.to:
        name = blueprint_of(plan.rollback.release)
        is_returned = lineage.returned_files(release, name, lineage.tip)
        later = (step for step in lineage.after(release) if name in step.blueprints and not step.is_rollback)
        if left := sorted(
            {path for step in later for path in lineage.standing(step) if not is_returned(path)}
        ):
            warnings.append(
                f"Later releases also changed {some_of(left)}, which {name} does not own. That stays."
            )
    return warnings
