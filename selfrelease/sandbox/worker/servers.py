"""Starts an agent that is a server, and the companions of any agent. They end with their job server."""

from __future__ import annotations

import json
import os
import socket
import time
from typing import TYPE_CHECKING, Callable

from . import scratch
from .answers import CaseFailedError
from .wire import MAX_RESULT_BYTES, NOT_LISTENING, Message, ended_by

if TYPE_CHECKING:
    import subprocess

LOOK_SECONDS = 0.02
TRACEBACK_SECONDS = 0.1
"""A server prints why it failed only after it has answered."""
TAIL_BYTES = 64_000
LINES_QUOTED = 5

_running: list[_Server] = []


def choose_port(subject: Message) -> None:
    if subject["kind"] == "server":
        with socket.create_server(("127.0.0.1", 0)) as probe:
            subject["port"] = probe.getsockname()[1]


def ports_of(subject: Message) -> list[int]:
    return [each["port"] for each in (subject, *subject.get("companions", {}).values()) if "port" in each]


def start_companions(subject: Message) -> None:
    """In their order, since one may need another as it starts."""
    for name, companion in subject.get("companions", {}).items():
        _Server(f"the companion {name}", companion).await_port(subject["start_timeout"])


def agent(subject: Message) -> Callable[[Message], object]:
    import http.client

    server = _Server("the server", subject)
    server.await_port(subject["start_timeout"])

    def handle(job: Message) -> object:
        value = job["args"][0]
        body = json.dumps({subject["input"]: value} if subject["input"] else value)
        connection = http.client.HTTPConnection("127.0.0.1", subject["port"])
        try:
            connection.request("POST", subject["path"], body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            text = response.read(MAX_RESULT_BYTES + 1).decode(errors="replace")
        except (OSError, http.client.HTTPException):
            raise CaseFailedError("crash", f"the server gave no answer{server.last_words()}") from None
        finally:
            connection.close()
        if not 200 <= response.status < 300:
            problem = f"the server answered {response.status} to POST {subject['path']}: {text.strip()}"
            if response.status >= 500:
                time.sleep(TRACEBACK_SECONDS)
                problem += server.last_words()
            raise CaseFailedError("crash", problem)
        return _output_in(
            json.loads(text) if "json" in response.getheader("content-type", "") else text, subject
        )

    return handle


def _output_in(reply: object, subject: Message) -> object:
    if not subject["output"]:
        return reply
    if not (isinstance(reply, dict) and subject["output"] in reply):
        raise CaseFailedError(
            "output", f"the server's answer has no `{subject['output']}`: {json.dumps(reply)}"
        )
    return reply[subject["output"]]


class _Server:
    def __init__(self, name: str, settings: Message) -> None:
        import shutil
        import subprocess

        self._name, self._port, self._printed = name, settings["port"], scratch.anonymous_file()
        program, *arguments = (word.replace("{port}", str(self._port)) for word in settings["command"])
        try:
            self._process: subprocess.Popen[bytes] = subprocess.Popen(
                [shutil.which(program) or program, *arguments],
                env={**os.environ, "PORT": str(self._port), "PYTHONUNBUFFERED": "1"},
                stdin=subprocess.DEVNULL,
                stdout=self._printed,
                stderr=self._printed,
            )
        except FileNotFoundError:
            raise CaseFailedError("load", f"{name} did not start: {program}: command not found") from None
        self.started = time.monotonic()
        _running.append(self)

    def await_port(self, seconds: float) -> None:
        while not self._is_listening():
            if (status := self._process.poll()) is not None:
                raise CaseFailedError(
                    "load", f"{self._name} {ended_by(status)} as it started{self.last_words()}"
                )
            if time.monotonic() - _running[0].started > seconds:
                problem = f"{NOT_LISTENING} {self._port} within {seconds:g} s (start_timeout)"
                raise CaseFailedError("load", f"{self._name} {problem}{self.last_words()}")
            time.sleep(LOOK_SECONDS)

    def last_words(self) -> str:
        """The end of what it has printed since the last call, to follow a sentence."""
        size, tail = scratch.take(self._printed, TAIL_BYTES)
        lines = tail.decode(errors="replace").strip().splitlines()[size > TAIL_BYTES :]
        return "".join(f"\n{line}" for line in lines[-LINES_QUOTED:])

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0
