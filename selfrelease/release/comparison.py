"""Runs one blueprint on both sides, for as long as `decide` wants more trials."""

import threading
from collections.abc import Sequence
from dataclasses import replace

from selfrelease.blueprint.cases import Case
from selfrelease.core.keys import key_of
from selfrelease.core.text import clip
from selfrelease.core.trial import SIDES, Sample, Side, Trial
from selfrelease.core.trial_log import TrialWriter
from selfrelease.decision.decide import TrialRequest, decide
from selfrelease.decision.rules import Rules
from selfrelease.decision.trials import CaseTrials, TrialSummary
from selfrelease.decision.verdict import Comparison, Effort
from selfrelease.release.marks import Marker
from selfrelease.runner.blame import REFUSED, error_of
from selfrelease.runner.harness import Harness
from selfrelease.runner.runner import Runner
from selfrelease.runner.subjects import by_subject
from selfrelease.runner.suite import Suite

SLOW_RUN_SECONDS = 1
MAX_ERROR_CHARACTERS, MAX_FAULT_CHARACTERS = 200, 1000
TITLES = {
    "first": "Running {} on both sides",
    "refresh": "Running {} afresh on main",
    "fresh": "Rerunning the suspected flips of {}",
    "recheck": "Rechecking the cases that {} passed",
}


class PairedRun:
    """Whole trials go to disk as they end. Only their summaries stay in memory."""

    def __init__(self, harness: Harness, suite: Suite, runners: dict[Side, Runner], gate: str) -> None:
        self._harness, self._suite, self._runners, self._gate = harness, suite, runners, gate
        self._settings, self._cases = harness.evals.settings, {case.id: case for case in suite.cases}
        self._pace = harness.pace([*runners.values()], suite.cases)
        self._writer = TrialWriter(len(suite.cases), harness.session.scrubber)
        self._efforts = {side: Effort() for side in SIDES}
        self._costly = self._settings.network or harness.uses_critic(suite.cases)
        self._lock = threading.Lock()
        self.trials = {case.id: CaseTrials(case.id) for case in suite.cases}
        self.log = self._writer.log

    def compare(self, rules: Rules, marker: Marker) -> Comparison:
        self._harness.scorer.check(self._suite.cases)
        cases = list(self.trials.values())
        while (decision := decide(cases, rules)).wanted or marker.mark_gains(decision.flips):
            for request in decision.wanted:
                self._run(request)
            marker.mark_suspects()
            rules = replace(rules, costly=self._costly)

        passing = {case.id for case in decision.flips.stable_pass}
        self._writer.describe(
            (case.id, case.describe_input(), self._harness.scorer.expectation(case))
            for case in self._suite.cases
            if case.id not in passing
        )
        versions = {side: runner.version for side, runner in self._runners.items()}
        private = self._settings.is_private
        return Comparison(
            rules, decision.flips, self.log, self._suite.retired, self._efforts, versions, private
        )

    def _run(self, request: TrialRequest) -> None:
        def run_batch(cases: Sequence[Case]) -> None:
            on_main = self._trials("main", request, cases)
            if "candidate" in request.sides:
                # Main's model may be gone and the candidate's not. Only the candidate's answer can show that.
                refused = {each.case for each in on_main if each.fault and each.fault.message == REFUSED}
                usable = [
                    self._cases[each.case] for each in on_main if not each.fault or each.case in refused
                ]
                on_candidate = self._trials("candidate", request, usable)
                again = [
                    self._cases[each.case] for each in on_candidate if each.case in refused and not each.fault
                ]
                retried = {each.case: each for each in self._trials("main", request, again)}
                on_main = [retried.get(each.case, each) for each in on_main]
                self._keep("candidate", request, on_candidate)
            self._keep("main", request, on_main)

        cases = by_subject([self._cases[case.id] for case in request.cases if not case.fault])
        title = TITLES[request.stage].format(self._harness.evals.name)
        self._harness.session.in_batches(title, cases, run_batch, self._pace)

    def _trials(self, side: Side, request: TrialRequest, cases: Sequence[Case]) -> list[Trial]:
        replays_earlier = (side, request.stage) == ("main", "first")
        sample = Sample(f"{request.stage}-{request.number}", self._gate, replays_earlier)
        return self._harness.trials(self._runners[side], cases, sample)

    def _keep(self, side: Side, request: TrialRequest, trials: Sequence[Trial]) -> None:
        self._writer.add(side, trials)
        for trial in trials:
            self.trials[trial.case].add(self._summary(side, request, trial))
        if request.stage == "first":
            scored = [trial for trial in trials if not trial.fault]
            with self._lock:
                effort = self._efforts[side]
                effort.runs += len(scored)
                effort.tokens += sum(trial.tokens for trial in scored)
                effort.seconds += sum(trial.seconds for trial in scored)
                self._costly = self._costly or any(map(_is_costly, scored))

    def _summary(self, side: Side, request: TrialRequest, trial: Trial) -> TrialSummary:
        """Its words reach commit messages and comments, so they hold no secret and no live data."""
        scrub, private = self._harness.session.scrubber.scrub, self._settings.is_private
        passed, words, lacking = trial.passed, None, False
        if trial.fault:
            words = clip(scrub(trial.fault.message if private else str(trial.fault)), MAX_FAULT_CHARACTERS)
        elif not passed and (error := error_of(trial, self._harness.runtime.unset_variables)):
            words = clip(scrub(error.kind if private else error.message), MAX_ERROR_CHARACTERS)
            lacking = error.lacking
        return TrialSummary(
            side, request.stage, request.number, passed, words, lacking, self._staleness(trial)
        )

    def _staleness(self, trial: Trial) -> str | None:
        if not (any(call.stale for call in trial.trace) or any(score.stale for score in trial.scores)):
            return None
        did = [[call.request for call in trial.trace], trial.output, trial.failure and trial.failure.message]
        # With the gate's id, so that nobody can test a guess at a secret against the hash.
        return key_of(self._gate, repr(did), trial.passed)[:12]


def _is_costly(trial: Trial) -> bool:
    timed_out = trial.failure and trial.failure.kind == "timeout"
    return bool(trial.trace or trial.seconds > SLOW_RUN_SECONDS or timed_out)
