"""One pinned tree in its sandbox, behind the result cache and in front of the broker."""

import contextlib
import os
import shutil
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path

from selfrelease.cache import key_of
from selfrelease.evaluation.environment import Environment
from selfrelease.git.snapshot import Snapshot
from selfrelease.model.broker import Broker
from selfrelease.model.trace import Call
from selfrelease.sandbox.outcome import Failure, Outcome
from selfrelease.sandbox.sandbox import Sandbox, SandboxSpec
from selfrelease.sandbox.worker.wire import Message

RUN_FORMAT = 1
"""Part of every key. Raise it when the worker would give a different result for the same job."""
LIMITS = {"timeout", "memory_mb", "isolation", "network", "max_calls_per_case"}


class Run(Outcome, frozen=True):
    calls: tuple[Call, ...] = ()
    fault: str | None = None
    """Why this run says nothing about the code."""

    @property
    def tokens(self) -> int:
        return sum(call.tokens for call in self.calls)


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
    ) -> None:
        self._environment, self._files, self._preload, self._lanes = environment, files, tuple(preload), lanes
        self._session, self._settings = environment.session, environment.judge.settings
        self._runs_cases = runs_cases
        self._provider = self._session.engine.provider()
        found = shutil.which(program) if program and ("/" not in program or os.path.isabs(program)) else None
        self._programs = (Path(found),) if found else ()
        self._packages = environment.node_modules() if program else {}
        model = self._session.engine.default_model
        self._variables = {**({"SELFRELEASE_MODEL": model} if model else {}), **environment.passed_variables}
        self._lock = threading.Lock()
        self._resources = contextlib.ExitStack()
        self._sandbox: Sandbox | None = None
        self._key = self._fingerprint()

    def run(self, subject: Message, job: Message, trial_key: str | None) -> Run:
        """Runs with the same `trial_key` share model replies. With none, nothing is reused."""
        key = key_of(self._key, subject, job, trial_key)
        if trial_key and (stored := self._session.cache.get(key)):
            run = Run.model_validate_json(stored)
            self._session.budget.count_replays(len(run.calls))
            if self._runs_cases:
                self._session.count_run(cached=True)
            return run
        if halt := self._session.engine.halt:
            return Run(fault=str(halt))
        run, repeatable = self._execute(subject, job, trial_key or os.urandom(8).hex())
        if trial_key and repeatable:
            self._session.cache.put(key, run.model_dump_json(exclude_defaults=True).encode())
        if self._runs_cases:
            self._session.count_run(cached=False)
        return run

    def close(self) -> None:
        with self._lock:
            self._resources.close()

    def _execute(self, subject: Message, job: Message, trial_key: str) -> tuple[Run, bool]:
        cap = self._settings.max_calls_per_case
        broker = Broker(self._provider, self._session.replay, trial_key, cap)
        outcome = self._started().run(subject, job, self._settings.timeout, broker)
        broker.finish()
        failure, fault = outcome.failure, broker.fault
        if broker.over_cap:
            failure = Failure(kind="calls", message=f"made more than {cap} model calls (max_calls_per_case)")
        elif failure and failure.kind == "outage":
            fault = fault or f"a service was down ({failure.message})."
        run = Run(**{**vars(outcome), "failure": failure}, calls=tuple(broker.calls), fault=fault)
        timed_out = broker.abandoned or (failure is not None and failure.kind == "timeout")
        return run, not (fault or timed_out or any(call.status != 200 for call in run.calls))

    def _started(self) -> Sandbox:
        with self._lock:
            if self._sandbox is None:
                tree = Path(self._resources.enter_context(tempfile.TemporaryDirectory(prefix="selfrelease-")))
                self._write(tree)
                self._sandbox = self._resources.enter_context(contextlib.closing(Sandbox(self._spec(tree))))
            return self._sandbox

    def _write(self, tree: Path) -> None:
        # Folders and our own links come first, so that none is made through a link of the tree's.
        (tree / self._environment.judge.folder).mkdir(parents=True)
        for place, packages in self._packages.items():
            if not self._files.under(os.path.normpath(place)).entries:
                (tree / place).parent.mkdir(parents=True, exist_ok=True)
                (tree / place).symlink_to(packages)
        self._files.write_to(tree)

    def _spec(self, tree: Path) -> SandboxSpec:
        return SandboxSpec(
            backend=self._environment.backend,
            interpreter=self._environment.interpreter,
            tree=tree,
            import_roots=self._environment.import_roots,
            programs=self._programs,
            readable=tuple(self._packages.values()),
            hidden=self._session.private_folders,
            environment=self._variables,
            preload=self._preload,
            memory_mb=self._settings.memory_mb,
            isolation=self._settings.isolation,
            network=self._settings.network,
            idle_lanes=self._lanes,
        )

    def _fingerprint(self) -> str:
        installed = [*self._programs, *(path for each in self._packages.values() for path in each.iterdir())]
        return key_of(
            RUN_FORMAT,
            self._files.digest(),
            self._environment.backend,
            self._environment.import_roots,
            self._environment.interpreter.fingerprint,
            [(str(path), path.resolve().stat().st_mtime_ns) for path in sorted(installed) if path.exists()],
            self._settings.model_dump(include=LIMITS),
            self._variables,
            self._provider.endpoint.url,
        )
