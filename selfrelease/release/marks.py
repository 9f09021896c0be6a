"""Marks: what the decision must know of a case besides its trials, such as that it is waived or targeted."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from selfrelease.audit.history import History
from selfrelease.blueprint.splits import unseen_ids
from selfrelease.core.trial_log import TrialLog
from selfrelease.decision.flips import Flips
from selfrelease.decision.policy import Intent
from selfrelease.decision.rules import Rules
from selfrelease.decision.trials import CaseTrials
from selfrelease.decision.verdict import Verdict
from selfrelease.release.diff_check import Touched
from selfrelease.release.main_history import MainHistory
from selfrelease.release.memorising import memorised_cases
from selfrelease.runner.harness import Harness
from selfrelease.runner.suite import Suite
from selfrelease.runner.symptoms import FailedCase, Labeller


def waived_in(verdict: Verdict, blueprint: str) -> set[str]:
    """The cases that may regress: those that a person waived, and those that a rollback gives up."""
    given_up = verdict.rollback.given_up.get(blueprint, []) if verdict.rollback else []
    return {*given_up, *(waiver.case for waiver in verdict.waived)}


def mark_cases(
    trials: Mapping[str, CaseTrials],
    touched: Touched,
    suite: Suite,
    intent: Intent | None,
    waived: Collection[str],
) -> None:
    """Sets the marks that follow from git and the command line alone."""
    unseen: set[str] = set()
    if intent and intent.unseen_share:
        unseen = unseen_ids([case for case in suite.cases if case.id not in suite.added], intent.unseen_share)
    named, tags = (set(intent.targets.cases), set(intent.targets.tags)) if intent else (set(), set())
    live = touched.evals.settings.network
    for case in suite.cases:
        each = trials[case.id]
        each.added, each.critical, each.live = case.id in suite.added, case.critical, live
        each.waived, each.unseen, each.by_model = case.id in waived, case.id in unseen, case.author == "model"
        each.targeted = case.id in named or not tags.isdisjoint(case.tags)


def mark_history(trials: Mapping[str, CaseTrials], known: MainHistory, regressed: Collection[str]) -> None:
    passing = set(known.passing)
    for case in trials.values():
        case.start_from(known.of(case.id))
        case.passed_before, case.regressed_before = case.id in passing, case.id in regressed


def mark_memorised(trials: Mapping[str, CaseTrials], touched: Touched, suite: Suite, rules: Rules) -> None:
    gains = [case for case in suite.cases if trials[case.id].direction > 0]
    for case in memorised_cases(gains, suite.cases, touched, rules):
        trials[case.id].memorised = True


class Marker:
    """Sets the marks that depend on how the trials go, between the rounds of a gate.

    `targets.symptoms` is resolved from the critic's labels of main's trials, never from a candidate's
    notes. Labels cost calls, so only those are asked for that the verdict or the hit rate depends on.
    """

    def __init__(
        self,
        harness: Harness,
        touched: Touched,
        suite: Suite,
        trials: Mapping[str, CaseTrials],
        log: TrialLog,
        rules: Rules,
    ) -> None:
        self._harness, self._touched, self._suite, self._trials = harness, touched, suite, trials
        self._log, self._policy = log, rules.policy
        self._symptoms = rules.intent.targets.symptoms if rules.intent else []
        self._cases = {case.id: case for case in suite.cases}
        self._gains: dict[str, bool] = {}
        """The cases that have looked fixed, each with whether the change quotes it."""

    def mark_suspects(self, rules: Rules) -> None:
        gains = [case.id for case in self._trials.values() if case.direction > 0]
        new = [self._cases[case] for case in gains if case not in self._gains]
        quoted = {case.id for case in memorised_cases(new, self._suite.cases, self._touched, rules)}
        self._gains |= {case.id: case.id in quoted for case in new}
        for case, is_quoted in self._gains.items():
            self._trials[case].memorised = is_quoted and self._trials[case].direction > 0
        if self._symptoms:
            self._mark_likely_fixes()

    def mark_gains(self, flips: Flips) -> bool:
        """Once no more trials are wanted. Says whether that changed a mark."""
        if not self._symptoms:
            return False
        changed = self._mark_targets(flips.fixed)
        return changed or (not any(case.targeted for case in flips.fixed) and self._mark_targets(flips.noisy))

    def _mark_likely_fixes(self) -> None:
        trials = (self._trials[case] for case in self._gains)
        gains = [case for case in trials if case.direction > 0 and not (case.memorised or case.fault)]
        unlabelled = self._failures(case for case in gains if case.id not in self._labeller.findings)
        self._mark_targets(self._trials[each[0].id] for each in unlabelled if self._labeller.is_free(each))
        if self._policy.min_intent_hit_rate:
            self._mark_targets(gains)
        done = 0
        while done < len(gains) and not any(case.targeted for case in gains):
            done = 2 * done + 1
            self._mark_targets(gains[:done])

    def _mark_targets(self, cases: Iterable[CaseTrials]) -> bool:
        labeller = self._labeller
        waiting = [case for case in cases if not case.targeted and case.id not in labeller.findings]
        if failures := self._failures(waiting):
            labeller.label(failures)
        if labeller.unreadable:
            raise labeller.unreadable
        symptoms = set(map(labeller.taxonomy.merge, self._symptoms))
        hits = [case.id for case, _ in failures if labeller.findings[case.id].symptom in symptoms]
        for case_id in hits:
            self._trials[case_id].targeted = True
        return bool(hits)

    def _failures(self, cases: Iterable[CaseTrials]) -> list[FailedCase]:
        """Main's failed trial of each of these that has one."""
        ids = [case.id for case in cases]
        found = {case: logged.trial("main", passed=False) for case, logged in self._log.cases(ids)}
        return [
            (self._cases[case], trial) for case in ids if (trial := found[case]) and trial.passed is False
        ]

    @cached_property
    def _labeller(self) -> Labeller:
        taxonomy = History(self._harness.session.project).taxonomy(self._harness.evals.name)
        for symptom in self._symptoms:  # so that the critic is offered them
            taxonomy.merge(symptom)
        return Labeller(self._harness, taxonomy)
