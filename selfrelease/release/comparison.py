"""Runs a suite on both sides in pairs, and reruns whatever the decision code asks for."""

import itertools
import json
import threading
from collections import defaultdict
from collections.abc import Sequence

from selfrelease.blueprint.cases import Case
from selfrelease.core.keys import key_of
from selfrelease.core.text import clip
from selfrelease.decision.confirm import Stage, confirm
from selfrelease.decision.rules import Rules
from selfrelease.decision.trials import CaseTrials, Pair
from selfrelease.decision.verdict import Answer, Comparison, Effort, Exhibit
from selfrelease.runner.build import Build
from selfrelease.runner.deployment import Run
from selfrelease.runner.runner import Runner, by_subject, first_trials
from selfrelease.runner.suite import Suite
from selfrelease.scoring.scorer import CRITIC, Result

MAX_EXHIBIT_CHARACTERS = 2000
MAX_TRACE_CALLS = 6
MAX_TRACE_CHARACTERS = 600
STABLE_FAILURES_SHOWN = 20
SLOW_RUN_SECONDS = 1

Results = tuple[Result, Result]


class PairedRun:
    def __init__(self, runner: Runner, suite: Suite, main: Build, candidate: Build) -> None:
        self._runner, self._suite, self._builds = runner, suite, (main, candidate)
        self._cases = {case.id: case for case in suite.cases}
        self._pace = runner.pace(self._builds, suite.cases)
        # From the two trees alone, so that gating the same change again resumes and cannot reroll.
        self._seed = key_of(main.files.digest(), candidate.files.digest())
        self._exhibits: dict[str, Exhibit] = {}
        self._efforts = (Effort(), Effort())
        self._lock = threading.Lock()
        self._costly = runner.judge.settings.network or CRITIC in map(runner.scoring.scorer_of, suite.cases)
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
        self._runner.session.in_batches(title, by_subject(self._suite.cases), self._first_pass, self._pace)

    def confirm(self, rules: Rules) -> Comparison:
        flips = confirm(list(self.trials.values()), rules, self._rerun, costly=self._costly)
        return Comparison(rules, flips, self._exhibits, self._suite.retired, *self._efforts)

    def _first_pass(self, cases: Sequence[Case]) -> None:
        shown: dict[str, dict[Pair, Results]] = defaultdict(dict)
        for trial in first_trials(self._runner.judge.settings.trials):
            paired = self._pairs(cases, trial, "first")
            self._count(paired)
            cases = [main.case for main, _ in paired]
            for results in paired:
                if not (results[0].passed and results[1].passed):
                    shown[results[0].case.id][Pair(results[0].passed, results[1].passed)] = results
        for case in cases:
            if case.id in shown:
                self._keep_evidence(self.trials[case.id], shown[case.id])

    def _keep_evidence(self, trials: CaseTrials, shown: dict[Pair, Results]) -> None:
        if trials.lean > 0:
            self.failures_on_main[trials.id] = shown[Pair(main=False, candidate=True)][0]
        if trials.lean:
            self._exhibit(*shown[Pair(main=trials.lean < 0, candidate=trials.lean > 0)])
        elif Pair(False, False) in shown and not trials.passed_on_main:
            self._stable_failures += not trials.added
            if trials.added or self._stable_failures <= STABLE_FAILURES_SHOWN:
                self._exhibit(*shown[Pair(False, False)])

    def _rerun(self, suspects: Sequence[CaseTrials], stage: Stage) -> None:
        def run(cases: Sequence[Case]) -> None:
            rounds = [(len(getattr(self.trials[case.id], stage)), case) for case in cases]
            for number, alike in itertools.groupby(rounds, lambda each: each[0]):
                self._pairs([case for _, case in alike], f"{stage}-{self._seed}-{number}", stage)

        title = "Rerunning suspected flips" if stage == "fresh" else "Rechecking the cases that passed"
        cases = by_subject([self._cases[suspect.id] for suspect in suspects])
        self._runner.session.in_batches(title, cases, run, self._pace)

    def _pairs(self, cases: Sequence[Case], trial: str, stage: str) -> list[Results]:
        """Adds a pair to that stage of each case that both sides could score, and gives those."""
        on_main = [each for each in self._trial(0, cases, trial) if not each.fault]
        on_candidate = self._trial(1, [each.case for each in on_main], trial)
        paired = [results for results in zip(on_main, on_candidate, strict=True) if not results[1].fault]
        for main, candidate in paired:
            getattr(self.trials[main.case.id], stage).append(Pair(main.passed, candidate.passed))
        return paired

    def _trial(self, side: int, cases: Sequence[Case], trial: str) -> list[Result]:
        results = self._runner.trial(self._builds[side], self._suite, cases, trial)
        for result in results:
            if result.fault:
                self.trials[result.case.id].fault = self._runner.environment.redact(result.fault)
        return results

    def _count(self, paired: Sequence[Results]) -> None:
        with self._lock:
            for side, effort in enumerate(self._efforts):
                runs = [results[side].run for results in paired]
                effort.runs += len(runs)
                effort.tokens += sum(run.tokens for run in runs)
                effort.seconds += sum(run.seconds for run in runs)
                self._costly = self._costly or any(map(_is_costly, runs))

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


def _is_costly(run: Run) -> bool:
    return bool(
        run.calls or run.seconds > SLOW_RUN_SECONDS or (run.failure and run.failure.kind == "timeout")
    )
