"""The gate's steps, in order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from selfrelease.audit.history import History
from selfrelease.blueprint.functions import refuse_cycles
from selfrelease.blueprint.project import Project
from selfrelease.core.errors import BudgetError, InputError, OutageError
from selfrelease.core.text import some_of
from selfrelease.decision.rules import Reason, Rules
from selfrelease.decision.verdict import Comparison, Mode, Verdict, Waiver
from selfrelease.git.refs import await_turn
from selfrelease.release.candidate import Candidate
from selfrelease.release.comparison import PairedRun
from selfrelease.release.diff_check import DiffCheck, Touched, check_diff
from selfrelease.release.marks import SymptomTargets, mark_cases
from selfrelease.release.promotion import apply
from selfrelease.runner.runner import Runner
from selfrelease.runner.session import Session
from selfrelease.runner.suite import Suite


@dataclass(frozen=True)
class Grants:
    """What only the person who runs the gate can give. Nothing in a candidate sets these."""

    approve: str | None = None
    waivers: Sequence[Waiver] = ()


def gate(
    session: Session, branch: str | None, grants: Grants, *, dry_run: bool = False, mode: Mode = "release"
) -> Verdict:
    if not dry_run:
        session.project.repository.require_identity()
    await_turn(session.project.repository)
    try:
        candidate = Candidate.pin(session.project, branch, mode)
    except InputError:
        if not dry_run and mode == "release" and (done := _just_decided(session.project, branch)):
            return done
        raise
    verdict = decide(session, candidate, grants)
    return verdict if dry_run else apply(candidate, verdict)


def decide(session: Session, candidate: Candidate, grants: Grants) -> Verdict:
    spent_before = session.usage()
    verdict, diff = screen(candidate, grants)
    if diff is None or verdict.reasons:
        return verdict
    comparisons = {}
    try:
        for touched in diff.touched:
            comparisons[touched.main.name] = _compare(session, candidate, touched, grants)
    except OutageError as error:
        verdict = verdict.because(Reason("unscored", str(error)))
    else:
        _require_known_waivers(grants, comparisons)
    usage = session.usage().since(spent_before)
    verdict = judge(replace(verdict, sandbox=session.sandbox, usage=usage), diff, comparisons)
    return _blame_halt(verdict, session.engine.halt)


def decide_unless_declined(session: Session, candidate: Candidate, objection: str | None) -> Verdict:
    """`objection` is a reviewer's, if there is one."""
    if objection is not None:
        return screen(candidate, Grants())[0].because(
            Reason("declined", f"A person declined it: {objection}")
        )
    session.progress.say(f"Gating {candidate.branch}")
    return decide(session, candidate, Grants())


def screen(candidate: Candidate, grants: Grants) -> tuple[Verdict, DiffCheck | None]:
    """All that can be said before anything runs."""
    verdict = Verdict(
        candidate.branch,
        candidate.intent,
        candidate.commit,
        candidate.base,
        waived=[*grants.waivers],
        mode=candidate.mode,
    )
    if candidate.conflict:
        main = candidate.project.main_branch
        problem = f"It conflicts with {main} in {candidate.conflict}. Merge {main} into it, or rebase it."
        return verdict.because(Reason("conflict", problem)), None
    approved = _approval(candidate, grants)
    diff = check_diff(candidate, approved=approved, outside_is_free=candidate.mode == "check")
    warnings = (
        [f"Not tested, as no blueprint includes it: {some_of(diff.untested, 10)}."] if diff.untested else []
    )
    if grants.approve and not approved:
        warnings.append(
            f"The approval is for {grants.approve}, but the branch is now at {candidate.commit[:10]}."
        )
    verdict = replace(
        verdict,
        tree=candidate.tree,
        diff=candidate.diff,
        touched=[each.main.name for each in diff.touched],
        approved=candidate.commit if approved else None,
        warnings=warnings,
    )
    return verdict.because(*diff.reasons), diff


def judge(verdict: Verdict, diff: DiffCheck, comparisons: dict[str, Comparison]) -> Verdict:
    """Step 6. It needs only the trials, so saved results can be judged again."""
    removed = [each.main.name for each in diff.touched if not each.candidate.exists and verdict.approved]
    reasons = [
        replace(reason, message=f"{name}: {reason.message}") if len(diff.touched) > 1 else reason
        for name, comparison in comparisons.items()
        for reason in comparison.rules.reasons(comparison.flips)
        if name not in removed
    ]
    return replace(verdict, blueprints=comparisons).because(*reasons)


def _just_decided(project: Project, named: str | None) -> Verdict | None:
    """The verdict of a gate that was cut off once it had applied it, if nothing has happened since."""
    repository = project.repository
    branch = (named or repository.current_branch() or "").removeprefix("refs/heads/")
    for record in [each for each in History(project).on_branch(branch) if each.mode == "release"][:1]:
        verdict = record.verdict
        left = verdict.tree if verdict.moves_main else repository.tree_of(str(verdict.base))
        if left == repository.tree_of(project.main_tip()) and project.tip_of(branch) in (
            None,
            verdict.commit,
        ):
            return replace(verdict, warnings=[*verdict.warnings, "This was decided before. Nothing ran now."])
    return None


def _compare(session: Session, candidate: Candidate, touched: Touched, grants: Grants) -> Comparison:
    touched.candidate.validate()
    refuse_cycles(touched.candidate, candidate.changed)
    intent = candidate.intent if touched.main.name == candidate.aimed_at else None
    with Runner(session, touched.judge) as runner:
        builds = runner.build(touched.main), runner.build(touched.candidate)
        make_suite = Suite.replaced if touched.judged_by_candidate else Suite.extended
        suite = make_suite(touched.main, touched.candidate, builds)
        run = PairedRun(runner, suite, *builds)
        rules = Rules(touched.judge.settings.policy, intent)
        run.first_pass()
        mark_cases(run.trials, touched, suite, intent, {waiver.case for waiver in grants.waivers})
        targets = SymptomTargets(runner, run, rules)
        targets.mark_suspects()
        comparison = run.confirm(rules)
        targets.mark_gains(comparison.flips)
        return comparison


def _approval(candidate: Candidate, grants: Grants) -> bool:
    """An approval names the commit that was reviewed, so that a later push does not inherit it."""
    if grants.approve is None:
        return False
    commit = candidate.project.repository.commit_of(grants.approve)
    if commit is None or not commit.startswith(grants.approve.lower()):
        raise InputError(
            f"--approve {grants.approve} is not a commit id",
            f"Review {candidate.branch}, then pass `--approve {candidate.commit[:12]}`.",
        )
    return commit == candidate.commit


def _require_known_waivers(grants: Grants, comparisons: dict[str, Comparison]) -> None:
    known = {case.id for comparison in comparisons.values() for case in comparison.flips.cases}
    if unknown := [waiver.case for waiver in grants.waivers if waiver.case not in known]:
        raise InputError(f"--waive names no case: {some_of(unknown)}", "Use an id as the report shows it.")


def _blame_halt(verdict: Verdict, halt: Exception | None) -> Verdict:
    """Cases left unscored by a spent budget or a bad setting are no outage."""
    unscored = any(reason.code == "unscored" for reason in verdict.reasons)
    if unscored and isinstance(halt, InputError):
        raise halt
    if unscored and isinstance(halt, BudgetError):
        others = [reason for reason in verdict.reasons if reason.code != "unscored"]
        return replace(verdict, reasons=others).because(Reason("budget", str(halt)))
    return verdict
