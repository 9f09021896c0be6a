"""Runs and scores cases on versions of one blueprint, all under the same judge."""

import contextlib
from collections.abc import Sequence
from typing import Self

from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.cases import Case
from selfrelease.decision.rules import counted
from selfrelease.errors import BudgetError, InputError, OutageError
from selfrelease.evaluation.build import Build
from selfrelease.evaluation.environment import Environment
from selfrelease.evaluation.scoring import CRITIC, Result, Scoring
from selfrelease.evaluation.session import Session
from selfrelease.evaluation.suite import Suite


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

    def jobs(self, builds: Sequence[Build], cases: Sequence[Case]) -> int:
        judged = any(self.scoring.scorer_of(case) == CRITIC for case in cases)
        return self.session.jobs(calls_models=judged or any(build.calls_models for build in builds))

    def result(self, build: Build, suite: Suite, case: Case, trial: str) -> Result:
        run = build.attempt(case, trial, suite.tests.get(case.id))
        return self.scoring.score(case, run, spelt=build.answers_in_text(case))

    def results(self, build: Build, suite: Suite, trials: int = 1) -> list[Result]:
        """In the suite's order. These are the trials of a gate's first pass, so it need not repeat them."""
        self.scoring.check(suite.cases)
        found: dict[tuple[str, str], Result] = {}

        def run(case: Case) -> None:
            for trial in first_trials(trials):
                found[case.id, trial] = self.result(build, suite, case, trial)

        self.session.each(
            f"Running {self.judge.name}", by_subject(suite.cases), run, self.jobs([build], suite.cases)
        )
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
    return sorted(cases, key=lambda case: (case.test_file or "", case.function or ""))
