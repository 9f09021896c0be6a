"""The host's end of a fork server: one loaded subject, running one job at a time."""

import contextlib
import select
import socket
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from pydantic import BaseModel, Field, ValidationError

from selfrelease.core.errors import OutageError
from selfrelease.core.trial import Failure
from selfrelease.sandbox.job_result import JobResult
from selfrelease.sandbox.worker.wire import MAX_RESULT_BYTES, Message, encode

START_SECONDS = 60
BATCH_BYTES = 32_000
REPORTS_WORTH_GATHERING, GATHERING_SECONDS = 16, 0.02


class Proxy(Protocol):
    """Answers the connections that one job makes to its loopback port."""

    def connect(self, connection: socket.socket, token: str) -> None: ...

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


class ForkServer:
    def __init__(self, channel: socket.socket, lifeline: socket.socket, subject: Message, token: str) -> None:
        self.subject = subject
        self.usable = True
        self._channel, self._lifeline, self._token = channel, lifeline, token
        self._loaded = False
        self._lines: deque[bytes] = deque()
        self._partial, self._place = b"", 0
        self._proxy_for: ProxyFor = None
        self._proxy: Proxy | None = None
        channel.settimeout(START_SECONDS)
        descriptors: list[int] = []
        with contextlib.suppress(OSError):
            channel.sendall(encode({"subject": subject, "token": token}))
            _, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
        if not descriptors:
            channel.close()
            lifeline.close()
            raise OutageError("a fork server did not start")
        self._listener = socket.socket(fileno=descriptors[0])
        self._listener.setblocking(False)
        self._poll, self._reports = select.poll(), select.poll()
        self._reports.register(channel, select.POLLIN)
        self._poll.register(channel, select.POLLIN)
        self._poll.register(self._listener, select.POLLIN)

    def run(self, jobs: Sequence[Message], timeout: float, proxy_for: ProxyFor) -> Iterator[JobResult]:
        """Gives at least the first job's outcome, and no more once the fork server is spent."""
        self.usable, self._proxy_for, self._place, self._proxy = False, proxy_for, 0, None
        try:
            if not self._loaded:  # with a timeout of its own, so that the first case is no worse off
                self._await_report(timeout)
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
        """Have the watchdog kill the fork server. May be called from any thread."""
        with contextlib.suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Returns once every process of the fork server is gone."""
        self.interrupt()
        self._watchdogs_word(START_SECONDS)
        for connection in (self._channel, self._lifeline, self._listener):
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
        with contextlib.suppress(OSError):  # a dead fork server is explained by its watchdog, once we read
            self._channel.sendall(b"[%s]\n" % b",".join(lines))
        return len(lines)

    def _await_report(self, timeout: float) -> _Report:
        deadline = time.monotonic() + timeout - self._excused_seconds()
        while not self._lines:
            remaining = deadline + self._excused_seconds() - time.monotonic()
            if remaining <= 0:
                raise _EndedError(_timed_out(timeout))
            ready = [descriptor for descriptor, _ in self._poll.poll(1000 * min(remaining, 60))]
            # Reports first: a connection may be that of the job after the one that we await.
            if self._channel.fileno() in ready or (ready and self._reports.poll(0)):
                *lines, self._partial = (self._partial + self._read()).split(b"\n")
                self._lines.extend(lines)
            elif ready:
                self._accept()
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

    def _excused_seconds(self) -> float:
        return self._proxy.excused_seconds() if self._proxy else 0

    def _read(self) -> bytes:
        with contextlib.suppress(OSError):
            if chunk := self._channel.recv(1 << 16):
                return chunk
        word = self._watchdogs_word(5)
        if word:
            raise _EndedError(JobResult.model_validate_json(word))
        if word is None:
            raise _EndedError(JobResult.failed("crash", "closed the sandbox's channel"))
        raise _EndedError(JobResult.failed("outage", "the sandbox was killed from outside"))

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:
            return
        if self._proxy_for:
            self._proxy = self._proxy or self._proxy_for(self._place)
            self._proxy.connect(connection, self._token)
        else:
            connection.close()

    def _watchdogs_word(self, seconds: float) -> bytes | None:
        """Why the fork server ended; empty if the watchdog itself is gone; None if it has not ended."""
        self._lifeline.settimeout(seconds)
        try:
            return self._lifeline.recv(4096)
        except TimeoutError:
            return None
        except OSError:
            return b""


def _timed_out(timeout: float) -> JobResult:
    return JobResult.failed("timeout", f"gave no answer within {timeout:g} s (timeout)")
