"""The host's end of a job server: a worker process with one loaded subject, running one job at a time."""

import contextlib
import selectors
import socket
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from pydantic import BaseModel, Field, ValidationError

from selfrelease.core.trial import Failure
from selfrelease.sandbox.job_result import JobResult
from selfrelease.sandbox.worker.wire import MAX_RESULT_BYTES, Message, encode

START_SECONDS = 60
BATCH_BYTES = 32_000
REPORTS_WORTH_GATHERING, GATHERING_SECONDS = 16, 0.02


class Proxy(Protocol):
    """Answers the connections that one job makes to its listeners."""

    def connect(self, connection: socket.socket, listener: str) -> None: ...

    def excused_seconds(self) -> float:
        """How long it has kept the job waiting, which does not count against the timeout."""


ProxyFor = Callable[[int], Proxy] | None
"""Asked once for each job that connects, with its place among the jobs."""


class _Result(BaseModel):
    output: Any = None
    failure: Failure | None = None


class _Report(BaseModel):
    result: _Result = Field(default_factory=_Result)
    printed: str = ""
    retire: bool = False
    seconds: float = Field(0, ge=0, allow_inf_nan=False)


class _EndedError(Exception):
    def __init__(self, outcome: JobResult) -> None:
        self.outcome = outcome


class Watchdog(Protocol):
    """Enforces a job server's limits, and ends all its processes."""

    def interrupt(self) -> None: ...

    def ending(self, seconds: float) -> JobResult | None:
        """Why the job server ended, once all its processes are gone. None if it has not by then."""

    def close(self) -> None: ...


class JobServer:
    def __init__(
        self,
        subject: Message,
        channel: socket.socket,
        listeners: Mapping[str, socket.socket],
        watchdog: Watchdog,
    ) -> None:
        self.subject = subject
        self.usable = True
        self._channel, self._listeners, self._watchdog = channel, listeners, watchdog
        self._loaded = False
        self._lines: deque[bytes] = deque()
        self._partial, self._place = b"", 0
        self._proxy_for: ProxyFor = None
        self._proxy: Proxy | None = None
        self._selector = selectors.DefaultSelector()
        self._selector.register(channel, selectors.EVENT_READ)
        for name, listener in listeners.items():
            listener.setblocking(False)
            self._selector.register(listener, selectors.EVENT_READ, name)

    def run(self, jobs: Sequence[Message], timeout: float, proxy_for: ProxyFor) -> Iterator[JobResult]:
        """Gives at least the first job's outcome, and no more once the job server is spent."""
        self.usable, self._proxy_for, self._place, self._proxy = False, proxy_for, 0, None
        try:
            if not self._loaded:  # with a timeout of its own, so that the first case is no worse off
                starts_servers = self.subject.get("companions") or self.subject["kind"] == "server"
                self._await_report(timeout + (self.subject["start_timeout"] if starts_servers else 0))
                self._loaded = True
            sent = self._send(jobs)
            for self._place in range(sent):
                if not self._lines and sent - self._place > REPORTS_WORTH_GATHERING:
                    time.sleep(GATHERING_SECONDS)  # waking for each report would cost a tenth of a quick case
                report = self._await_report(timeout)
                self._proxy, self.usable = None, self._place == sent - 1 and not report.retire
                result = report.result
                yield JobResult(
                    output=result.output,
                    failure=result.failure,
                    printed=report.printed,
                    seconds=report.seconds,
                )
                if report.retire:
                    return
        except _EndedError as ended:
            yield ended.outcome

    def interrupt(self) -> None:
        """Have the watchdog kill the job server. May be called from any thread."""
        self._watchdog.interrupt()

    def close(self) -> None:
        """Returns once every process of the job server is gone."""
        self.interrupt()
        self._watchdog.ending(START_SECONDS)
        self._watchdog.close()
        self._selector.close()
        for connection in (self._channel, *self._listeners.values()):
            connection.close()

    def _send(self, jobs: Sequence[Message]) -> int:
        """As many as the socket holds. More could leave both ends waiting to write."""
        lines: list[bytes] = []
        room = BATCH_BYTES
        for job in jobs:
            line = encode(job)
            if (room := room - len(line)) < 0 and lines:
                break
            lines.append(line[:-1])
        with contextlib.suppress(OSError):  # a dead job server is explained by its watchdog, once we read
            self._channel.sendall(b"[%s]\n" % b",".join(lines))
        return len(lines)

    def _await_report(self, timeout: float) -> _Report:
        deadline = time.monotonic() + timeout - self._excused_seconds()
        while not self._lines:
            remaining = deadline + self._excused_seconds() - time.monotonic()
            if remaining <= 0:
                raise _EndedError(_timed_out(timeout))
            ready = self._ready(min(remaining, 60))
            # Reports first: a connection may be that of the job after the one that we await.
            if None in ready or (ready and None in self._ready(0)):
                *lines, self._partial = (self._partial + self._read()).split(b"\n")
                self._lines.extend(lines)
            elif ready:
                self._accept(str(ready[0]))
            if len(self._partial) > 2 * MAX_RESULT_BYTES:
                raise _EndedError(JobResult.failed("output", "flooded the sandbox's channel"))
        try:
            report = _Report.model_validate_json(self._lines.popleft())
        except ValidationError:
            raise _EndedError(
                JobResult.failed("not-json", "gave an answer that cannot be read as JSON")
            ) from None
        if self._proxy is None and report.seconds > timeout:  # it ran on while we were busy
            raise _EndedError(_timed_out(timeout))
        return report

    def _ready(self, seconds: float) -> list[str | None]:
        """The listeners that have a connection waiting. None stands for the channel."""
        return [key.data for key, _ in self._selector.select(seconds)]

    def _excused_seconds(self) -> float:
        return self._proxy.excused_seconds() if self._proxy else 0

    def _read(self) -> bytes:
        with contextlib.suppress(OSError):
            if chunk := self._channel.recv(1 << 16):
                return chunk
        raise _EndedError(
            self._watchdog.ending(5) or JobResult.failed("crash", "closed the sandbox's channel")
        )

    def _accept(self, listener: str) -> None:
        try:
            connection, _ = self._listeners[listener].accept()
        except OSError:
            return
        if self._proxy_for:
            self._proxy = self._proxy or self._proxy_for(self._place)
            self._proxy.connect(connection, listener)
        else:
            connection.close()


def _timed_out(timeout: float) -> JobResult:
    return JobResult.failed("timeout", f"gave no answer within {timeout:g} s (timeout)")
