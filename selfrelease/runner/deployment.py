"""One pinned tree in its sandbox, behind the result cache and in front of the broker."""

import contextlib
import os
import time
from collections.abc import Sequence

from pydantic import ValidationError

from selfrelease.core.keys import key_of
from selfrelease.core.trial import Failure
from selfrelease.git.snapshot import Snapshot
from selfrelease.proxy.proxy import Broker
from selfrelease.proxy.trace import Call
from selfrelease.runner.environment import Environment
from selfrelease.runner.executor import Executor, LocalExecutor, RunSpec
from selfrelease.sandbox.job_result import JobResult
from selfrelease.sandbox.worker.wire import Message

RUN_FORMAT = 1
"""Part of every key. Raise it when the worker would give a different result for the same job."""
LIMITS = {"timeout", "memory_mb", "isolation", "network", "max_calls_per_case"}
SAVE_SECONDS = 0.25
"""The most work that a kill can lose. A run that called a model is saved at once."""

Job = tuple[Message, str | None]
"""With its trial's key. Runs with the same key share model replies. With none, nothing is reused."""


class Run(JobResult, frozen=True):
    calls: tuple[Call, ...] = ()
    fault: str | None = None
    """Why this run says nothing about the code."""

    @property
    def tokens(self) -> int:
        return sum(call.tokens for call in self.calls) if self.calls else 0


class Deployment:
    """Nothing is written or started until a job misses the cache."""

    def __init__(
        self,
        environment: Environment,
        files: Snapshot,
        *,
        preload: Sequence[str] = (),
        program: str | None = None,
        lanes: int = 1,
        runs_cases: bool = True,
        may_travel: bool = False,
    ) -> None:
        """Only files that hold no expected answer `may_travel` to a cluster."""
        self._session, self._settings = environment.session, environment.judge.settings
        self._provider, self._runs_cases = self._session.engine.provider(), runs_cases
        model = self._session.engine.default_model
        variables = {**({"SELFRELEASE_MODEL": model} if model else {}), **environment.passed_variables}
        order = RunSpec(environment.import_roots, variables, tuple(preload), program, lanes, self._settings)
        cluster = self._session.cluster if may_travel else None
        self._executor: Executor = (
            cluster.executor(order, files) if cluster else LocalExecutor.of(environment, order, files)
        )
        self._key = key_of(
            RUN_FORMAT,
            files.digest(),
            environment.import_roots,
            self._executor.fingerprint,
            self._settings.model_dump(include=LIMITS),
            variables,
            self._provider.endpoint.url,
        )

    def run(self, subject: Message, job: Message, trial_key: str | None) -> Run:
        return self.run_many(subject, [(job, trial_key)])[0]

    def run_many(self, subject: Message, jobs: Sequence[Job]) -> list[Run]:
        prefix = key_of(self._key, subject)
        keys = [trial_key and key_of(prefix, job, trial_key) for job, trial_key in jobs]
        stored = self._session.cache.get_many([key for key in keys if key])
        runs: dict[int, Run] = {}
        for place, key in enumerate(keys if stored else ()):
            with contextlib.suppress(KeyError, ValidationError):
                runs[place] = Run.model_validate_json(stored[key or ""])
        self._session.budget.count_replays(sum(len(run.calls) for run in runs.values()))
        cached, missing = len(runs), [place for place in range(len(jobs)) if place not in runs]
        if missing and not self._session.engine.halt:
            fresh = self._execute(
                subject, [jobs[place] for place in missing], [keys[place] for place in missing]
            )
            runs.update(zip(missing, fresh, strict=True))
        if self._runs_cases:
            self._session.count_runs(len(runs), cached)
        return [runs.get(place) or Run(fault=str(self._session.engine.halt)) for place in range(len(jobs))]

    def close(self) -> None:
        self._executor.close()

    def _execute(self, subject: Message, jobs: Sequence[Job], keys: Sequence[str | None]) -> list[Run]:
        brokers: dict[int, Broker] = {}

        def broker_for(place: int) -> Broker:
            """Asked again for a job that a cluster runs again, which must start from its first call."""
            trial_key, cap = jobs[place][1] or os.urandom(8).hex(), self._settings.max_calls_per_case
            brokers[place] = Broker(self._provider, self._session.replay, trial_key, cap)
            return brokers[place]

        runs, unsaved, saved_at = [], {}, time.monotonic()
        try:
            for place, outcome in enumerate(
                self._executor.run(subject, [job for job, _ in jobs], broker_for)
            ):
                run, is_repeatable = self._as_run(outcome, brokers.get(place))
                runs.append(run)
                if is_repeatable and (key := keys[place]):
                    unsaved[key] = run.model_dump_json(exclude_defaults=True).encode()
                if run.calls or time.monotonic() - saved_at > SAVE_SECONDS:
                    self._session.cache.put_many(unsaved)
                    unsaved, saved_at = {}, time.monotonic()
        finally:
            if unsaved:
                self._session.cache.put_many(unsaved)
        return runs

    def _as_run(self, outcome: JobResult, broker: Broker | None) -> tuple[Run, bool]:
        failure = outcome.failure
        if broker is None and failure is None:
            return Run(**vars(outcome)), True
        if broker:
            broker.finish()
        fault, calls = (broker.fault, tuple(broker.calls)) if broker else (None, ())
        if broker and broker.over_cap:
            cap = self._settings.max_calls_per_case
            failure = Failure(kind="calls", message=f"made more than {cap} model calls (max_calls_per_case)")
        elif failure and failure.kind == "outage":
            fault = fault or f"a service was down ({failure.message})."
        run = Run(**{**vars(outcome), "failure": failure}, calls=calls, fault=fault)
        timed_out = (broker and broker.abandoned) or (failure and failure.kind == "timeout")
        return run, not (fault or timed_out or any(call.status != 200 for call in calls))
