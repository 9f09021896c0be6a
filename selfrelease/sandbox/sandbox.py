"""One tree in one sandbox, with a pool of job servers that run jobs in it."""

import math
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Protocol

from selfrelease.core.errors import OutageError
from selfrelease.sandbox.confined import ConfinedLauncher
from selfrelease.sandbox.job_result import JobResult
from selfrelease.sandbox.job_server import JobServer, ProxyFor
from selfrelease.sandbox.ports import taken
from selfrelease.sandbox.spec import SandboxSpec
from selfrelease.sandbox.worker.wire import NOT_LISTENING, Message


class Launcher(Protocol):
    def start(self, subject: Message) -> JobServer:
        """Raises OutageError if the sandbox does not start."""

    def close(self) -> None: ...


class Sandbox:
    """Starts on its first job. `run` may be called from many threads."""

    def __init__(self, spec: SandboxSpec) -> None:
        self._spec, self._launcher = spec, _launcher_for(spec)
        self._lock = threading.Lock()
        self._refusal: str | None = None
        self._idle: list[JobServer] = []
        self._busy: set[JobServer] = set()
        self._late_starts = _LateStarts()

    def run(self, subject: Message, job: Message, timeout: float) -> JobResult:
        [outcome] = self.run_many(subject, [job], timeout, None)
        return outcome

    def run_many(
        self, subject: Message, jobs: Sequence[Message], timeout: float, proxy_for: ProxyFor
    ) -> Iterator[JobResult]:
        """One after another, with a new job server wherever a job spends the last."""
        ports = [each["port"] for each in subject.get("companions", {}).values()]
        if not (ports and self._spec.shares_ports):
            return self._run(subject, jobs, timeout, proxy_for, may_idle=True)
        with taken(ports):  # or one side's agent could reach the other side's back end
            return iter(list(self._run(subject, jobs, timeout, proxy_for, may_idle=False)))

    def close(self) -> None:
        with self._lock:
            self._refusal = "The sandbox was closed"
            idle, self._idle = self._idle, []
            for server in [*idle, *self._busy]:
                server.interrupt()
        for server in idle:
            server.close()
        self._launcher.close()

    def _run(
        self,
        subject: Message,
        jobs: Sequence[Message],
        timeout: float,
        proxy_for: ProxyFor,
        *,
        may_idle: bool,
    ) -> Iterator[JobResult]:
        done = 0
        while done < len(jobs):
            if hopeless := self._late_starts.hopeless:
                yield from [hopeless] * (len(jobs) - done)
                return
            server, began = self._take_server(subject), time.monotonic()
            try:
                for outcome in server.run(jobs[done:], timeout, _shifted(proxy_for, done)):
                    done += 1
                    self._late_starts.note(outcome, began)
                    yield outcome
            finally:
                server.usable &= may_idle
                self._give_back(server)

    def _take_server(self, subject: Message) -> JobServer:
        with self._lock:
            if self._refusal:
                raise OutageError(self._refusal)
            server = next((server for server in reversed(self._idle) if server.subject == subject), None)
            if server:
                self._idle.remove(server)
                self._busy.add(server)
                return server
        try:
            server = self._launcher.start(subject)
        except OutageError as error:
            self._refusal = self._refusal or str(error)
            raise OutageError(self._refusal) from None
        with self._lock:
            self._busy.add(server)
        return server

    def _give_back(self, server: JobServer) -> None:
        with self._lock:
            self._busy.discard(server)
            if server.usable and not self._refusal:
                self._idle.append(server)
                if len(self._idle) <= self._spec.idle_servers:
                    return
                server = self._idle.pop(0)
        server.close()


class _LateStarts:
    """Gives up on a server that has never listened, and has run out of time twice, one after the other."""

    def __init__(self) -> None:
        self.hopeless: JobResult | None = None
        self._first_ended, self._has_started = math.inf, False

    def note(self, outcome: JobResult, began: float) -> None:
        failure = outcome.failure
        self._has_started |= not (failure and failure.kind == "load" and NOT_LISTENING in failure.message)
        if not self._has_started and began > self._first_ended:
            self.hopeless = outcome
        self._first_ended = min(self._first_ended, time.monotonic())


def _launcher_for(spec: SandboxSpec) -> Launcher:
    if spec.backend != "none":
        return ConfinedLauncher(spec)
    from selfrelease.sandbox.portable import PortableLauncher

    return PortableLauncher(spec)


def _shifted(proxy_for: ProxyFor, start: int) -> ProxyFor:
    return (lambda place: proxy_for(start + place)) if proxy_for else None
