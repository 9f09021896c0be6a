"""Works a verdict out again from its saved trials and the commits. It runs no code of the candidate's."""

from dataclasses import replace

from selfrelease.blueprint.project import Project
from selfrelease.core.text import some_of
from selfrelease.decision.flips import classify
from selfrelease.decision.rules import Rules
from selfrelease.decision.verdict import Comparison, Verdict
from selfrelease.release.candidate import Candidate
from selfrelease.release.diff_check import Touched
from selfrelease.release.gate import Grants, judge, screen
from selfrelease.release.marks import mark_cases
from selfrelease.runner.suite import Suite


class MisfitError(Exception):
    """The saved verdict does not follow from the commits and its own trials."""


def rejudge(project: Project, saved: Verdict) -> tuple[Candidate, Verdict]:
    for commit in (saved.base, saved.commit):
        if not commit or project.repository.commit_of(commit) != commit:
            raise MisfitError(f"this repository has no commit {commit}")
    candidate = Candidate.between(project, saved.branch, str(saved.base), str(saved.commit), saved.mode)
    if candidate.conflict or candidate.tree != saved.tree:
        raise MisfitError("the tree that was tested is not that of its commits")
    verdict, diff = screen(candidate, Grants(saved.approved, saved.waived))
    assert diff is not None
    if not verdict.reasons:
        comparisons = {
            each.main.name: _comparison(candidate, each, saved)
            for each in diff.touched
            if each.main.name in saved.blueprints
        }
        verdict = judge(verdict, diff, comparisons)
        if verdict.outcome == "promote" and len(comparisons) < len(diff.touched):
            raise MisfitError("it has no results for a blueprint that the change touches")
    if verdict.outcome != saved.outcome:
        raise MisfitError(f"it says {saved.outcome}, but the commits and the results give {verdict.outcome}")
    return candidate, replace(verdict, sandbox=saved.sandbox, usage=saved.usage)


def _comparison(candidate: Candidate, touched: Touched, saved: Verdict) -> Comparison:
    """Only the trials are taken on trust. The policy, the cases and their marks come from git."""
    name = touched.main.name
    stored, policy = saved.blueprints[name], touched.judge.settings.policy
    trials = {case.id: replace(case, memorised=False) for case in stored.flips.cases}
    suite = Suite.recorded(touched.main, touched.candidate, trials, approved=touched.judged_by_candidate)
    if odd := sorted(trials.keys() ^ {case.id for case in suite.cases}):
        raise MisfitError(f"its results and the cases of {name} differ in {some_of(odd)}")
    if short := [case.id for case in trials.values() if len(case.first) != policy.trials and not case.fault]:
        raise MisfitError(f"it lacks trials of {some_of(short)}")
    intent = candidate.intent if name == candidate.aimed_at else None
    by_symptom = [case for case in trials.values() if case.targeted and intent and intent.targets.symptoms]
    mark_cases(trials, touched, suite, intent, {waiver.case for waiver in saved.waived})
    for case in suite.cases:
        trials[case.id].critical = case.critical
        trials[case.id].added = case.id in suite.added
    for each in by_symptom:  # only the critic could say so again
        each.targeted = True
    rules = Rules(policy, intent)
    return replace(stored, rules=rules, flips=classify(list(trials.values()), policy, rules.attempts))
