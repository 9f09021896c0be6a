"""A harness runs and scores cases on any version of one blueprint, all under one eval config."""

import contextlib
import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.cases import Case
from selfrelease.core.errors import BudgetError, InputError, OutageError
from selfrelease.core.text import counted
from selfrelease.core.trial import Sample, Trial
from selfrelease.core.trial_log import TrialWriter
from selfrelease.llm.settings import EngineSettings
from selfrelease.proxy.replay import Replay
from selfrelease.runner.blame import network_fault
from selfrelease.runner.pool import Pace
from selfrelease.runner.runner import Runner
from selfrelease.runner.runtime import Runtime
from selfrelease.runner.session import Session
from selfrelease.runner.subjects import by_subject
from selfrelease.sandbox.worker.wire import Message
from selfrelease.scoring.critic import Critic
from selfrelease.scoring.scorer import CRITIC, Scorer


class Harness:
    def __init__(self, session: Session, evals: Blueprint) -> None:
        """`evals` is the eval config: the copy of the blueprint whose evals/ are in force."""
        self.session, self.evals = session, evals
        self.runtime = Runtime.of(session, evals)
        # A job uploads its cache, and other pull requests can read that.
        on_disk = not (evals.settings.is_private and os.environ.get("GITHUB_ACTIONS"))
        self._replay = Replay(
            session.cache, session.budget, session.scrubber, session.concurrency, on_disk=on_disk
        )
        self.critic = Critic(session.engine, self._replay, session.scrubber)
        self.scorer = Scorer(evals, self.critic, self._call_python_scorer)
        self._resources = contextlib.ExitStack()
        self._lock = threading.Lock()
        self._scorers_runner: Runner | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def runner(self, blueprint: Blueprint, engine: EngineSettings | None = None) -> Runner:
        """It is closed with the harness, at the latest. `engine` is by default main's."""
        runner = Runner(self.runtime, self._replay, blueprint, engine or self.session.engine.settings)
        return self._resources.enter_context(contextlib.closing(runner))

    def trials(self, runner: Runner, cases: Sequence[Case], sample: Sample) -> list[Trial]:
        """One scored trial of each case."""
        return [
            self._blamed(self.scorer.score(case, trial, sample, spelt=runner.answers_in_text(case)))
            for case, trial in zip(cases, runner.run(cases, sample), strict=True)
        ]

    def run_suite(
        self, runner: Runner, cases: Sequence[Case], writer: TrialWriter | None = None
    ) -> list[Trial]:
        """Every trial of a first pass, in the cases' order, without its trace. `writer` gets them whole."""
        self.scorer.check(cases)
        samples = [Sample(f"first-{number}") for number in range(self.evals.settings.trials)]
        found: dict[tuple[str, str], Trial] = {}
        for sample in samples:

            def run(batch: Sequence[Case], sample: Sample = sample) -> None:
                trials = self.trials(runner, batch, sample)
                if writer:
                    writer.add("main", trials)
                found.update({(each.case, sample.name): replace(each, trace=()) for each in trials})

            title = f"Running {self.evals.name}"
            self.session.in_batches(title, by_subject(cases), run, self.pace([runner], cases))
        return [found[case.id, sample.name] for case in cases for sample in samples]

    def pace(self, runners: Sequence[Runner], cases: Sequence[Case]) -> Pace:
        calls_models = self.calls_models(runners, cases)
        waits = calls_models or self.evals.settings.network
        return Pace(self.session.jobs(calls_models=calls_models), in_batches=not waits)

    def calls_models(self, runners: Iterable[Runner], cases: Sequence[Case]) -> bool:
        """As far as the files show."""
        return any(runner.calls_models for runner in runners) or self.uses_critic(cases)

    def uses_critic(self, cases: Sequence[Case]) -> bool:
        return CRITIC in map(self.scorer.scorer_of, cases)

    def require_scored(self, trials: Sequence[Trial]) -> None:
        if faults := [trial.fault for trial in trials if trial.fault]:
            if isinstance(halt := self.session.engine.halt, InputError | BudgetError):
                raise halt
            raise OutageError(f"{counted(len(faults), 'run')} could not be scored: {faults[0]}")

    def _blamed(self, trial: Trial) -> Trial:
        if (
            self.evals.settings.network
            and not (trial.passed or trial.fault)
            and (fault := network_fault(trial))
        ):
            return replace(trial, fault=fault)
        return trial

    def _call_python_scorer(self, name: str, case: str, job: Message, sample: Sample | None) -> Trial:
        """It runs with the eval config's own code, so a candidate cannot change a helper that it imports."""
        with self._lock:
            if self._scorers_runner is None:
                self._scorers_runner = self.runner(self.evals)
                sealed = self.evals.files(layout.HOLDOUT)
                self._scorers = self.evals.files(layout.EVALS).where(lambda path: path not in sealed)
        subject = {"kind": "scorer", "name": name}
        return self._blamed(
            self._scorers_runner.call(subject, (f"scoring {case}", job), sample, self._scorers)
        )
