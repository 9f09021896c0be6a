"""Runs a suite on both sides in pairs, and reruns whatever the decision code asks for."""

import json
import threading
from collections.abc import Sequence

from selfrelease.blueprint.cases import Case
from selfrelease.cache import key_of
from selfrelease.decision.confirm import Stage, confirm
from selfrelease.decision.rules import Rules
from selfrelease.decision.trials import CaseTrials, Pair
from selfrelease.decision.verdict import Answer, Comparison, Effort, Exhibit
from selfrelease.evaluation.build import Build
from selfrelease.evaluation.runner import Runner, by_subject, first_trials
from selfrelease.evaluation.scoring import CRITIC, Result
from selfrelease.evaluation.suite import Suite
from selfrelease.model.trace import clip

MAX_EXHIBIT_CHARACTERS = 2000
MAX_TRACE_CALLS = 6
MAX_TRACE_CHARACTERS = 600
STABLE_FAILURES_SHOWN = 20
SLOW_RUN_SECONDS = 1


class PairedRun:
    def __init__(self, runner: Runner, suite: Suite, main: Build, candidate: Build) -> None:
        self._runner, self._suite, self._builds = runner, suite, (main, candidate)
        self._cases = {case.id: case for case in suite.cases}
        self._jobs = runner.jobs(self._builds, suite.cases)
        # From the two trees alone, so that gating the same change again resumes and cannot reroll.
        self._seed = key_of(main.files.digest(), candidate.files.digest())
        self._exhibits: dict[str, Exhibit] = {}
        self._efforts = (Effort(), Effort())
        self._lock = threading.Lock()
        self._costly = runner.judge.settings.network
        self._stable_failures = 0
        self.failures_on_main: dict[str, Result] = {}
        """Of the cases that look fixed."""
        self.trials = {
            case.id: CaseTrials(
                case.id, added=case.id in suite.added, critical=case.critical, by_model=case.author == "model"
            )
            for case in suite.cases
        }

    def first_pass(self) -> None:
        self._runner.scoring.check(self._suite.cases)
        title = f"Running {self._runner.judge.name} on both sides"
        self._runner.session.each(title, by_subject(self._suite.cases), self._first_pass, self._jobs)

    def confirm(self, rules: Rules) -> Comparison:
        flips = confirm(list(self.trials.values()), rules, self._rerun, costly=self._costly)
        return Comparison(rules, flips, self._exhibits, self._suite.retired, *self._efforts)

    def _first_pass(self, case: Case) -> None:
        trials, shown = self.trials[case.id], {}
        for trial in first_trials(self._runner.judge.settings.trials):
            results = self._pair(case, trial, trials.first)
            if results is None:
                return
            shown[trials.first[-1]] = results
            self._count(results)
        if trials.lean > 0:
            self.failures_on_main[case.id] = shown[Pair(main=False, candidate=True)][0]
        if trials.lean:
            self._exhibit(*shown[Pair(main=trials.lean < 0, candidate=trials.lean > 0)])
        elif Pair(False, False) in shown and not trials.passed_on_main:
            self._stable_failures += not trials.added
            if trials.added or self._stable_failures <= STABLE_FAILURES_SHOWN:
                self._exhibit(*shown[Pair(False, False)])

    def _rerun(self, suspects: Sequence[CaseTrials], stage: Stage) -> None:
        def run(case: Case) -> None:
            pairs = getattr(self.trials[case.id], stage)
            self._pair(case, f"{stage}-{self._seed}-{len(pairs)}", pairs)

        title = "Rerunning suspected flips" if stage == "fresh" else "Rechecking the cases that passed"
        cases = by_subject([self._cases[suspect.id] for suspect in suspects])
        self._runner.session.each(title, cases, run, self._jobs)

    def _pair(self, case: Case, trial: str, pairs: list[Pair]) -> list[Result] | None:
        results = []
        for build in self._builds:
            result = self._runner.result(build, self._suite, case, trial)
            if result.fault:
                self.trials[case.id].fault = self._runner.environment.redact(result.fault)
                return None
            results.append(result)
        pairs.append(Pair(*(result.passed for result in results)))
        return results

    def _count(self, results: list[Result]) -> None:
        with self._lock:
            for effort, result in zip(self._efforts, results, strict=True):
                run = result.run
                effort.runs += 1
                effort.tokens += run.tokens
                effort.seconds += run.seconds
                slow = run.seconds > SLOW_RUN_SECONDS or (
                    run.failure is not None and run.failure.kind == "timeout"
                )
                self._costly |= (
                    slow or bool(run.calls) or self._runner.scoring.scorer_of(result.case) == CRITIC
                )

    def _exhibit(self, main: Result, candidate: Result) -> None:
        case = main.case
        self._exhibits[case.id] = Exhibit(
            self._shown(case.describe_input()),
            self._shown(self._runner.scoring.expectation(case)),
            self._answer(main),
            self._answer(candidate),
        )

    def _answer(self, result: Result) -> Answer:
        trace = [
            {
                field: self._shown(
                    value if isinstance(value, str) else json.dumps(value), MAX_TRACE_CHARACTERS
                )
                for field, value in call.model_dump(exclude_defaults=True).items()
            }
            for call in result.run.calls[-MAX_TRACE_CALLS:]
        ]
        return Answer(self._shown(result.describe()), trace)

    def _shown(self, text: str, limit: int = MAX_EXHIBIT_CHARACTERS) -> str:
        return clip(self._runner.environment.redact(text), limit)
