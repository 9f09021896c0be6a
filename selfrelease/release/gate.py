"""The gate's steps, in order."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from selfrelease.audit.history import History
from selfrelease.blueprint.functions import refuse_cycles
from selfrelease.blueprint.project import Project
from selfrelease.core.errors import BudgetError, InputError, OutageError
from selfrelease.core.text import some_of
from selfrelease.core.trial import Side
from selfrelease.decision.decide import decide
from selfrelease.decision.policy import Intent
from selfrelease.decision.rules import LOSS_CODES, Reason, Rules
from selfrelease.decision.trials import CaseTrials
from selfrelease.decision.verdict import Comparison, Mode, RefusalCount, Verdict, Waiver
from selfrelease.git.refs import await_turn
from selfrelease.release.candidate import Candidate
from selfrelease.release.comparison import PairedRun
from selfrelease.release.credentials import check_credentials, unread
from selfrelease.release.diff_check import DiffCheck, Touched, check_diff
from selfrelease.release.discards import EarlierDiscards
from selfrelease.release.estimate import Estimate
from selfrelease.release.loading import load_problems
from selfrelease.release.main_history import main_history, remember_gate
from selfrelease.release.marks import Marker, mark_cases, mark_history, waived_in
from selfrelease.release.memorising import quotes_most_cases
from selfrelease.release.promotion import apply, held
from selfrelease.release.publishing import publish_main, reasons_not_to_publish
from selfrelease.release.resuming import leave_gate, open_gate
from selfrelease.release.untested import reasons_not_to_run, without_unfair_discard
from selfrelease.runner.harness import Harness
from selfrelease.runner.runner import Runner
from selfrelease.runner.session import Session
from selfrelease.runner.suite import Suite


@dataclass(frozen=True)
class Grants:
    """What only the person who runs the gate can give. Nothing in a candidate sets these."""

    approve: str | None = None
    waivers: Sequence[Waiver] = ()
    not_secret: Sequence[str] = ()
    """The places, as FILE:LINE, of false alarms about credentials."""
    publish_main: bool = False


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
    if grants.publish_main and not check_credentials(candidate, grants.not_secret).reasons:
        if reasons := publish_main(session.project, grants.not_secret):
            return unread(candidate).because(*reasons)
        candidate = Candidate.pin(session.project, branch, mode)
    return _gate_pinned(session, candidate, grants, dry_run=dry_run)


def gate_unless_declined(session: Session, candidate: Candidate, objection: str | None) -> Verdict:
    """`objection` is a reviewer's, if there is one."""
    if objection is None:
        session.progress.say(f"Gating {candidate.branch}")
    declined = [] if objection is None else [Reason("declined", f"A person declined it: {objection}")]
    return _gate_pinned(session, candidate, Grants(), declined, dry_run=False)


def _gate_pinned(
    session: Session, candidate: Candidate, grants: Grants, known: Sequence[Reason] = (), *, dry_run: bool
) -> Verdict:
    checked = check_credentials(candidate, grants.not_secret)
    if checked.reasons:
        return checked
    verdict, diff = screen(candidate, grants)
    verdict = replace(verdict, not_secret=checked.not_secret).because(*known)
    if reasons := list(reasons_not_to_publish(candidate)):
        return held(verdict, *reasons)
    if not verdict.reasons:
        verdict = verdict.because(*reasons_not_to_run(candidate, diff, session.options.model))
    if verdict.reasons:
        return verdict if dry_run else apply(candidate, verdict)

    earlier = {each.name: EarlierDiscards(session, candidate.branch, each.candidate) for each in diff.touched}
    verdict = compare_touched(session, candidate, verdict, diff, earlier)
    verdict = without_unfair_discard(verdict, candidate, diff)
    if not dry_run:
        verdict = apply(candidate, verdict)
    for each in diff.touched:
        leave_gate(session.cache, each, verdict)
        if verdict.outcome != "hold":
            _remember(
                session, verdict, each, earlier[each.name], main_moved=verdict.moves_main and not dry_run
            )
    return verdict


def _remember(
    session: Session, verdict: Verdict, touched: Touched, earlier: EarlierDiscards, *, main_moved: bool
) -> None:
    """Leaves in the cache what later gates should know."""
    if touched.name in verdict.blueprints:
        main = touched.candidate if main_moved else touched.main
        remember_gate(session, main, verdict, "candidate" if main_moved else "main")
        if verdict.outcome == "discard":
            earlier.add(verdict)


def screen(candidate: Candidate, grants: Grants) -> tuple[Verdict, DiffCheck]:
    """All that can be said from the commits alone."""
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
        return verdict.because(Reason("conflict", problem)), DiffCheck([], [], [])
    approved = _approval(candidate, grants)
    diff = check_diff(candidate, approved=approved, is_reviewed=candidate.mode == "check")
    warnings = (
        [f"Not tested, as no blueprint sees it: {some_of(diff.untested, 10)}."] if diff.untested else []
    )
    if grants.approve and not approved:
        warnings.append(
            f"The approval is for {grants.approve}, but the branch is now at {candidate.commit[:10]}."
        )
    verdict = replace(
        verdict,
        tree=candidate.tree,
        diff=candidate.diff,
        touched=[each.name for each in diff.touched],
        approved=candidate.commit if approved else None,
        warnings=warnings,
    )
    return verdict.because(*diff.reasons), diff


def compare_touched(
    session: Session,
    candidate: Candidate,
    verdict: Verdict,
    diff: DiffCheck,
    earlier: dict[str, EarlierDiscards],
) -> Verdict:
    """Runs both sides of each touched blueprint, and gives the verdict on them. It applies nothing."""
    spent_before, refused_before = session.usage(), Counter(session.budget.refusals)
    comparisons, scrub = {}, session.scrubber.scrub
    try:
        for touched in diff.touched:
            comparisons[touched.name], untested = _compare(
                session, candidate, touched, verdict, earlier[touched.name]
            )
            if untested and not verdict.approved:
                verdict = verdict.because(
                    Reason("untested", f"{untested} Mend that, or accept it with --approve.")
                )
            if len(diff.touched) > 1 and _ends_the_gate(comparisons[touched.name], verdict):
                break
    except OutageError as error:
        verdict = verdict.because(Reason("unscored", scrub(str(error))))
    else:
        _require_known_waivers(verdict, comparisons)
    refusals = (session.budget.refusals - refused_before).most_common()
    verdict = replace(
        verdict,
        sandbox=session.sandbox,
        usage=session.usage().since(spent_before),
        refusals=[RefusalCount(status, scrub(words), calls) for (status, words), calls in refusals],
    )
    return _blame_halt(with_comparisons(verdict, diff, comparisons), session.engine.halt)


def _ends_the_gate(comparison: Comparison, verdict: Verdict) -> bool:
    """A confirmed loss discards the candidate, so other blueprints are not worth their cost.

    A rollback lists all that it would lose, and a waiver must be checked against every blueprint's cases.
    """
    if not comparison.rules.costly or verdict.rollback or verdict.waived:
        return False
    return any(each.code in LOSS_CODES for each in decide(comparison.flips.cases, comparison.rules).reasons)


def _compare(
    session: Session, candidate: Candidate, touched: Touched, verdict: Verdict, earlier: EarlierDiscards
) -> tuple[Comparison, str | None]:
    """Gives the comparison, and a sentence on what it cannot show because main does not load."""
    touched.candidate.validate()
    refuse_cycles(touched.candidate, candidate.changed)
    intent = candidate.intent if touched.name == candidate.aimed_at else None
    opened = open_gate(session.cache, touched)
    rules = Rules(
        touched.evals.settings.policy,
        intent,
        discards=earlier.count,
        drifted_before=earlier.drifted,
        quick=session.options.quick,
        resumed=opened.resumed,
    )
    before, after = candidate.configs
    # Main needs a service that the candidate is the first to declare, or it could never be scored.
    for_main = before.model_copy(update={"services": after.services | before.services})
    with Harness(session, touched.evals, for_main) as harness:
        runners: dict[Side, Runner] = {
            "main": harness.runner(touched.main),
            "candidate": harness.runner(touched.candidate, after),
        }
        make_suite = Suite.replaced if touched.evals_approved else Suite.extended
        suite = make_suite(touched.main, touched.candidate, [*runners.values()])
        loading = load_problems(runners, candidate.changed, touched.evals)
        run = PairedRun(harness, suite, runners, opened.id)
        mark_cases(run.trials, touched, suite, intent, waived_in(verdict, touched.name))
        _require_a_target(intent, run.trials.values())
        known = main_history(session, touched.main).about(runners["main"].version)
        mark_history(run.trials, known, earlier.regressed)
        marker = Marker(harness, touched, suite, run.trials, run.log, rules)
        estimate = Estimate(session, touched.name, list(run.trials.values()), rules, known)
        comparison = run.compare(rules, marker, estimate)
    return replace(comparison, load_errors=loading.new), loading.untested


def with_comparisons(verdict: Verdict, diff: DiffCheck, comparisons: dict[str, Comparison]) -> Verdict:
    """The verdict that these comparisons give. It runs nothing, so saved ones can be decided again."""
    reasons = []
    for touched in diff.touched:
        is_removed = verdict.approved and not touched.candidate.exists
        if (comparison := comparisons.get(touched.name)) and not is_removed:
            prefix = f"{touched.name}: " if len(diff.touched) > 1 else ""
            found = _reasons_against(touched, comparison, approved=bool(verdict.approved or verdict.rollback))
            reasons += [replace(reason, message=prefix + reason.message) for reason in found]
    return replace(verdict, blueprints=comparisons, unaffected=unaffected(diff.touched, comparisons)).because(
        *reasons
    )


def unaffected(touched: Iterable[Touched], comparisons: dict[str, Comparison]) -> list[str]:
    altered = {name for name, comparison in comparisons.items() if comparison.altered}
    return [each.name for each in touched if not each.owns_a_change and each.name not in altered]


def _reasons_against(touched: Touched, comparison: Comparison, *, approved: bool) -> list[Reason]:
    reasons = decide(comparison.flips.cases, comparison.rules).reasons
    if comparison.load_errors:
        reasons.append(Reason("does-not-load", some_of(comparison.load_errors)))
    if not (reasons or approved) and quotes_most_cases(touched, comparison.flips, comparison.rules):
        problem = "It quotes the inputs of most cases, so they show nothing about other inputs."
        reasons.append(Reason("needs-approval", f"{problem} A person must approve that."))
    return reasons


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


def _require_known_waivers(verdict: Verdict, comparisons: dict[str, Comparison]) -> None:
    known = {case.id for comparison in comparisons.values() for case in comparison.flips.cases}
    if unknown := [waiver.case for waiver in verdict.waived if waiver.case not in known]:
        raise InputError(f"--waive names no case: {some_of(unknown)}", "Use an id as the report shows it.")


def _require_a_target(intent: Intent | None, cases: Iterable[CaseTrials]) -> None:
    if (
        intent
        and intent.targets.declared
        and not (intent.targets.symptoms or any(case.targeted for case in cases))
    ):
        names = some_of([*intent.targets.cases, *intent.targets.tags])
        raise InputError(
            f"The intent's targets name no case: {names}", "Use ids or tags as the case files have them."
        )


def _blame_halt(verdict: Verdict, halt: Exception | None) -> Verdict:
    """Cases left unscored by a spent budget or a bad setting are no outage."""
    unscored = any(reason.code == "unscored" for reason in verdict.reasons)
    if unscored and isinstance(halt, InputError):
        raise halt
    if unscored and isinstance(halt, BudgetError):
        others = [reason for reason in verdict.reasons if reason.code != "unscored"]
        return replace(verdict, reasons=others).because(Reason("budget", str(halt)))
    return verdict
