"""Runs and scores cases on versions of one blueprint, all under the same judge."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import Self

from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.cases import Case
from selfrelease.core.errors import BudgetError, InputError, OutageError
from selfrelease.core.text import counted
from selfrelease.runner.build import Build
from selfrelease.runner.environment import Environment
from selfrelease.runner.pool import Pace
from selfrelease.runner.session import Session
from selfrelease.runner.suite import Suite
from selfrelease.scoring.scorer import CRITIC, Result, Scoring


class Runner:
    def __init__(self, session: Session, judge: Blueprint) -> None:
        self.session, self.judge = session, judge
        self.environment = Environment.of(session, judge)
        self._resources = contextlib.ExitStack()
        self.scoring = self._resources.enter_context(contextlib.closing(Scoring(self.environment)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def build(self, version: Blueprint) -> Build:
        return self._resources.enter_context(contextlib.closing(Build(self.environment, version)))

    def pace(self, builds: Sequence[Build], cases: Sequence[Case]) -> Pace:
        judged = CRITIC in map(self.scoring.scorer_of, cases)
        calls_models = judged or any(build.calls_models for build in builds)
        waits = calls_models or self.judge.settings.network
        return Pace(self.session.jobs(calls_models=calls_models), in_batches=not waits)

    def trial(self, build: Build, suite: Suite, cases: Sequence[Case], trial: str) -> list[Result]:
        results = []
        for (*_, tests), group in itertools.groupby(
            cases, lambda case: (*_subject(case), suite.tests.get(case.id))
        ):
            alike = list(group)
            spelt, runs = build.answers_in_text(alike[0]), build.attempt_many(alike, trial, tests)
            results += [
                self.scoring.score(case, run, spelt=spelt) for case, run in zip(alike, runs, strict=True)
            ]
        return results

    def results(self, build: Build, suite: Suite, trials: int = 1) -> list[Result]:
        """In the suite's order. These are the trials of a gate's first pass, so it need not repeat them."""
        self.scoring.check(suite.cases)
        found: dict[tuple[str, str], Result] = {}

        def run(cases: Sequence[Case]) -> None:
            for trial in first_trials(trials):
                found.update({(each.case.id, trial): each for each in self.trial(build, suite, cases, trial)})

        pace = self.pace([build], suite.cases)
        self.session.in_batches(f"Running {self.judge.name}", by_subject(suite.cases), run, pace)
        return [found[case.id, trial] for case in suite.cases for trial in first_trials(trials)]

    def require_scored(self, results: Sequence[Result]) -> None:
        if faults := [result.fault for result in results if result.fault]:
            if isinstance(halt := self.session.engine.halt, InputError | BudgetError):
                raise halt
            problem = f"{counted(len(faults), 'run')} could not be scored: {faults[0]}"
            raise OutageError(self.environment.redact(problem))


def first_trials(count: int) -> list[str]:
    return [f"first-{number}" for number in range(count)]


def by_subject(cases: Sequence[Case]) -> list[Case]:
    """A lane holds one subject, so cases that share one should follow each other."""
    return sorted(cases, key=_subject)


def _subject(case: Case) -> tuple[str, str]:
    return case.test_file or "", case.function or ""
