"""Works a verdict out again from its saved trials and the commits. It runs no code of the candidate's."""

from dataclasses import replace

from selfrelease.blueprint.project import Project
from selfrelease.core.text import some_of
from selfrelease.decision.decide import RULE, decide
from selfrelease.decision.verdict import Comparison, Verdict
from selfrelease.release.candidate import Candidate
from selfrelease.release.diff_check import DiffCheck, Touched
from selfrelease.release.gate import Grants, screen, with_comparisons
from selfrelease.release.marks import mark_cases, mark_memorised, waived_in
from selfrelease.release.rollback_losses import with_losses_held
from selfrelease.release.rollback_plan import Plan
from selfrelease.runner.suite import Suite


class MisfitError(Exception):
    """The saved verdict does not follow from the commits and its own trials."""


def tested_candidate(project: Project, saved: Verdict) -> Candidate:
    """The candidate of a saved verdict, if its two commits give the tree that was tested."""
    for commit in (saved.base, saved.commit):
        if not commit or project.repository.commit_of(commit) != commit:
            raise MisfitError(f"this repository has no commit {commit}. Push its branch, and fetch it here")
    candidate = Candidate.between(project, saved.branch, str(saved.base), str(saved.commit), saved.mode)
    if candidate.conflict or candidate.tree != saved.tree:
        raise MisfitError("the tree that was tested is not that of its commits")
    return candidate


def redecide(project: Project, saved: Verdict) -> tuple[Candidate, Verdict]:
    if saved.rule != RULE:
        raise MisfitError("another version of selfrelease decided it")
    candidate = tested_candidate(project, saved)
    verdict, diff = screen(candidate, Grants(saved.approved, saved.waived))
    if not verdict.reasons:
        comparisons = {
            each.name: _comparison(candidate, each, saved)
            for each in diff.touched
            if each.name in saved.blueprints
        }
        verdict = with_comparisons(verdict, diff, comparisons)
        if verdict.outcome == "promote" and len(comparisons) < len(diff.touched):
            raise MisfitError("it has no results for a blueprint that the change touches")
    if verdict.outcome != saved.outcome:
        raise MisfitError(f"it says {saved.outcome}, but the commits and the results give {verdict.outcome}")
    return candidate, replace(verdict, sandbox=saved.sandbox, usage=saved.usage, refusals=saved.refusals)


def redecide_rollback(candidate: Candidate, saved: Verdict, plan: Plan) -> None:
    """Raises MisfitError unless the saved trials let this rollback through."""
    if missing := [each.name for each in plan.never_run if each.name not in saved.blueprints]:
        raise MisfitError(f"it has no results for {some_of(missing)}")
    verdict = replace(saved, reasons=[], waived=[], approved=None, rollback=plan.rollback)
    comparisons = {each.name: _comparison(candidate, each, verdict) for each in plan.never_run}
    verdict = with_comparisons(verdict, DiffCheck(plan.never_run, [], []), comparisons)
    if reasons := with_losses_held(verdict, plan.never_run).reasons:
        raise MisfitError(f"its results give a hold: {reasons[0].message}")


def _comparison(candidate: Candidate, touched: Touched, saved: Verdict) -> Comparison:
    """The trials and what earlier gates said are taken on trust. The policy and the cases come from git."""
    stored = saved.blueprints[touched.name]
    trials = {case.id: replace(case, memorised=False) for case in stored.flips.cases}
    suite = Suite.recorded(touched.main, touched.candidate, trials, approved=touched.evals_approved)
    if odd := sorted(trials.keys() ^ {case.id for case in suite.cases}):
        raise MisfitError(f"its results and the cases of {touched.name} differ in {some_of(odd)}")
    intent = candidate.intent if touched.name == candidate.aimed_at else None
    by_symptom = [case for case in trials.values() if case.targeted and intent and intent.targets.symptoms]
    mark_cases(trials, touched, suite, intent, waived_in(saved, touched.name))
    mark_memorised(trials, touched, suite, stored.rules)
    for each in by_symptom:  # only the critic could say so again
        each.targeted = True
    rules = replace(stored.rules, policy=touched.evals.settings.policy, intent=intent)
    decision = decide(list(trials.values()), rules)
    if short := [case.id for each in decision.wanted if each.stage == "first" for case in each.cases]:
        raise MisfitError(f"it lacks trials of {some_of(short)}")
    return replace(stored, rules=rules, flips=decision.flips, screening=decision.findings.screening)
