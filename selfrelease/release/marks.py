"""What the decision must know of each case besides its trials: waived, targeted, unseen or memorised."""

from collections.abc import Collection, Iterable, Mapping

from selfrelease.audit.history import History
from selfrelease.blueprint.splits import unseen_ids
from selfrelease.decision.flips import Flips
from selfrelease.decision.policy import Intent
from selfrelease.decision.rules import Rules
from selfrelease.decision.trials import CaseTrials
from selfrelease.git.diffs import added_text
from selfrelease.release.comparison import PairedRun
from selfrelease.release.diff_check import Touched
from selfrelease.release.memorising import quoted_cases
from selfrelease.runner.runner import Runner
from selfrelease.runner.suite import Suite
from selfrelease.runner.symptoms import Labeller


def mark_cases(
    trials: Mapping[str, CaseTrials],
    touched: Touched,
    suite: Suite,
    intent: Intent | None,
    waived: Collection[str],
) -> None:
    unseen: set[str] = set()
    if intent and intent.unseen_share:
        unseen = unseen_ids([case for case in suite.cases if case.id not in suite.added], intent.unseen_share)
    named, tags = (set(intent.targets.cases), set(intent.targets.tags)) if intent else (set(), set())
    for case in suite.cases:
        each = trials[case.id]
        each.waived, each.unseen = case.id in waived, case.id in unseen
        each.targeted = case.id in named or not tags.isdisjoint(case.tags)
    if gains := [case for case in suite.cases if trials[case.id].lean > 0]:
        sides = (touched.judge.runtime_in(side.snapshot) for side in (touched.main, touched.candidate))
        for case in quoted_cases(gains, suite.cases, added_text(*sides)):
            trials[case.id].memorised = True


class SymptomTargets:
    """Resolves `targets.symptoms` from the critic's labels of main's runs, never from a candidate's notes.

    Labels cost calls, so only those are bought that the verdict or the hit rate depends on.
    """

    def __init__(self, runner: Runner, run: PairedRun, rules: Rules) -> None:
        self._run, self._rules = run, rules
        self._labeller: Labeller | None = None
        if rules.intent and rules.intent.targets.symptoms:
            taxonomy = History(runner.session.project).taxonomy(runner.judge.name)
            self._symptoms = set(map(taxonomy.merge, rules.intent.targets.symptoms))
            self._labeller = Labeller(runner, taxonomy)

    def mark_suspects(self) -> None:
        if self._labeller is None:
            return
        failures = self._run.failures_on_main
        gains = [case for case in self._run.trials.values() if case.id in failures and not case.memorised]
        self._mark(case for case in gains if self._labeller.is_free(failures[case.id]))
        if self._rules.policy.min_intent_hit_rate:
            self._mark(gains)
        done = 0
        while done < len(gains) and not any(case.targeted for case in gains):
            done = 2 * done + 1
            self._mark(gains[:done])

    def mark_gains(self, flips: Flips) -> None:
        self._mark(flips.fixed)
        if not any(case.targeted for case in flips.fixed):
            self._mark(flips.noisy)

    def _mark(self, cases: Iterable[CaseTrials]) -> None:
        if self._labeller is None:
            return
        failures = self._run.failures_on_main
        waiting = [case for case in cases if case.id in failures and not case.targeted]
        self._labeller.label([failures[case.id] for case in waiting])
        if self._labeller.unreadable:
            raise self._labeller.unreadable
        for case in waiting:
            case.targeted = self._labeller.findings[case.id].symptom in self._symptoms
