"""The host's end of a lane: one loaded subject, running one job at a time."""

import contextlib
import select
import socket
import time
from typing import Any, Protocol

from pydantic import BaseModel, ValidationError

from selfrelease.errors import OutageError
from selfrelease.sandbox.outcome import Failure, Outcome
from selfrelease.sandbox.worker.wire import MAX_RESULT_BYTES, Message, encode

START_SECONDS = 60


class Switchboard(Protocol):
    """Takes the connections that a job makes to its OPENAI_BASE_URL."""

    def connect(self, connection: socket.socket, token: str) -> None: ...

    def excused_seconds(self) -> float:
        """How long the job has been kept waiting, which does not count against its timeout."""


class _Result(BaseModel):
    output: Any = None
    failure: Failure | None = None


class _Report(BaseModel):
    result: _Result = _Result()
    printed: str = ""
    retire: bool = False


class _EndedError(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Lane:
    def __init__(self, channel: socket.socket, lifeline: socket.socket, subject: Message, token: str) -> None:
        self.subject = subject
        self.usable = True
        self._channel, self._lifeline, self._token = channel, lifeline, token
        self._loaded = False
        channel.settimeout(START_SECONDS)
        descriptors: list[int] = []
        with contextlib.suppress(OSError):
            channel.sendall(encode({"subject": subject, "token": token}))
            _, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
        if not descriptors:
            channel.close()
            lifeline.close()
            raise OutageError("a lane did not start")
        self._listener = socket.socket(fileno=descriptors[0])
        self._listener.setblocking(False)
        self._poll = select.poll()
        self._poll.register(channel, select.POLLIN)
        self._poll.register(self._listener, select.POLLIN)

    def run(self, job: Message, timeout: float, switchboard: Switchboard | None) -> Outcome:
        try:
            if not self._loaded:  # with a timeout of its own, so that a lane's first case is no worse off
                self._await_report(timeout, switchboard)
                self._loaded = True
            started = time.monotonic()
            with contextlib.suppress(OSError):  # a dead lane is explained by its keeper, below
                self._channel.sendall(encode(job))
            report = self._await_report(timeout, switchboard)
        except _EndedError as ended:
            self.usable = False
            return ended.outcome
        self.usable = not report.retire
        return Outcome(
            output=report.result.output,
            failure=report.result.failure,
            printed=report.printed,
            seconds=time.monotonic() - started,
        )

    def interrupt(self) -> None:
        """Have the keeper kill the lane. May be called from any thread."""
        with contextlib.suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Returns once every process of the lane is gone."""
        self.interrupt()
        self._keepers_word(START_SECONDS)
        for connection in (self._channel, self._lifeline, self._listener):
            connection.close()

    def _await_report(self, timeout: float, switchboard: Switchboard | None) -> _Report:
        excused = switchboard.excused_seconds if switchboard else float
        deadline = time.monotonic() + timeout - excused()
        received = bytearray()
        while not received.endswith(b"\n"):
            remaining = deadline + excused() - time.monotonic()
            if remaining <= 0:
                raise _EndedError(Outcome.failed("timeout", f"gave no answer within {timeout:g} s (timeout)"))
            for descriptor, _ in self._poll.poll(1000 * min(remaining, 60)):
                if descriptor == self._listener.fileno():
                    self._accept(switchboard)
                else:
                    received += self._read()
            if len(received) > 2 * MAX_RESULT_BYTES:
                raise _EndedError(Outcome.failed("output", "flooded the sandbox's channel"))
        try:
            return _Report.model_validate_json(received)
        except ValidationError:
            raise _EndedError(
                Outcome.failed("not-json", "gave an answer that cannot be read as JSON")
            ) from None

    def _read(self) -> bytes:
        with contextlib.suppress(OSError):
            if chunk := self._channel.recv(1 << 16):
                return chunk
        word = self._keepers_word(5)
        if word:
            raise _EndedError(Outcome.model_validate_json(word))
        if word is None:
            raise _EndedError(Outcome.failed("crash", "closed the sandbox's channel"))
        raise _EndedError(Outcome.failed("outage", "the sandbox was killed from outside"))

    def _accept(self, switchboard: Switchboard | None) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:
            return
        if switchboard:
            switchboard.connect(connection, self._token)
        else:
            connection.close()

    def _keepers_word(self, patience: float) -> bytes | None:
        """Why the lane ended; empty if the keeper itself is gone; None if the lane lives on."""
        self._lifeline.settimeout(patience)
        try:
            return self._lifeline.recv(4096)
        except TimeoutError:
            return None
        except OSError:
            return b""
