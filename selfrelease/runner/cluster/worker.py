"""What runs in a Dask worker's own process. The cases run in the sandbox that it starts."""

import base64
import contextlib
import json
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import distributed
from pydantic import BaseModel

from selfrelease.core.errors import OutageError
from selfrelease.environments.store import Environments
from selfrelease.git.snapshot import Contents
from selfrelease.llm.replies import Reply
from selfrelease.llm.request import Request
from selfrelease.llm.transport import Stream
from selfrelease.proxy.replies import error_reply
from selfrelease.proxy.server import ProxyServer
from selfrelease.runner.executor import LocalExecutor, RunSpec
from selfrelease.sandbox.backends import Backend
from selfrelease.sandbox.choice import choose_backend
from selfrelease.sandbox.interpreter import Interpreter
from selfrelease.sandbox.job_result import JobResult

DASK_FAULTS = (OSError, CancelledError, distributed.KilledWorker, RuntimeError)
ENVIRONMENTS = ".cache/selfrelease/environments"
"""From the worker's home folder."""
REPLY_SECONDS = 3600
FORGOTTEN_SECONDS = 600
"""A caller that was killed never ends its leases."""


@dataclass(frozen=True)
class Machine:
    """Equal on workers that give the same results."""

    version: str
    backend: Backend
    packages: str


@dataclass(frozen=True)
class Lease:
    name: str
    caller: str
    spec: RunSpec
    machine: Machine


@dataclass(frozen=True)
class Tree:
    contents: Contents


class Report(BaseModel):
    attempt: str
    results: list[JobResult]
    abandoned: list[int]


@dataclass
class _Tenancy:
    caller: str
    executor: LocalExecutor
    busy: int = 0
    idle_since: float = 0


_lock = threading.Lock()
_tenancies: dict[str, _Tenancy] = {}


def version() -> str:
    return metadata.version("selfrelease")


def keep(tree: Tree) -> Tree:
    return tree


def describe(python: str | None, sandbox: str) -> Machine:
    interpreter = _interpreter(python)
    return Machine(version(), choose_backend(sandbox, interpreter), interpreter.inventory)


def run_jobs(lease: Lease, tree: Tree, task: str, work: str) -> str:
    subject, jobs = json.loads(work)
    attempt, client, relays = uuid.uuid4().hex, distributed.get_client(), {}

    def relay_for(place: int) -> ProxyServer:
        relays[place] = _Relay(client, lease.caller, {"task": task, "attempt": attempt, "place": place})
        return relays[place]

    tenancy = _move_in(lease, tree)
    try:
        results = list(tenancy.executor.run(subject, jobs, relay_for))
    finally:
        with _lock:
            tenancy.busy, tenancy.idle_since = tenancy.busy - 1, time.monotonic()
    for relay in relays.values():
        relay.finish()
    if any(relay.is_cut_off for relay in relays.values()):
        raise OutageError("a call could not be passed to the caller")
    abandoned = [place for place, relay in relays.items() if relay.abandoned]
    return Report(attempt=attempt, results=results, abandoned=abandoned).model_dump_json()


def end_leases(caller: str | None) -> None:
    """Closes this caller's sandboxes, and any others that have been idle for too long."""
    with _lock:
        for name, each in list(_tenancies.items()):
            if each.caller == caller or (
                not each.busy and time.monotonic() - each.idle_since > FORGOTTEN_SECONDS
            ):
                _tenancies.pop(name).executor.close()


@contextlib.contextmanager
def replying(client: Any, queue: str) -> Iterator[Callable[[Reply, bool], None]]:
    """Gives a function that sends a piece of a reply, and says whether it is the last."""

    def send(reply: Reply, is_last: bool) -> None:
        with contextlib.suppress(*DASK_FAULTS):
            replies.put(
                json.dumps([reply.status, base64.b64encode(reply.body).decode(), reply.headers, is_last])
            )

    replies: Any = distributed.Queue(queue, client=client)
    yield send
    replies.close()


def _interpreter(python: str | None) -> Interpreter:
    return Interpreter.inspect(
        os.path.abspath(python) if python and "/" in python else python or sys.executable
    )


def _move_in(lease: Lease, tree: Tree) -> _Tenancy:
    end_leases(None)
    with _lock:
        if lease.name not in _tenancies:
            interpreter = _interpreter(lease.spec.settings.python)
            if (version(), interpreter.inventory) != (lease.machine.version, lease.machine.packages):
                raise OutageError("it joined with other packages than the rest")
            _tenancies[lease.name] = _Tenancy(
                lease.caller,
                LocalExecutor(
                    lease.spec,
                    lambda: tree.contents,
                    lease.machine.backend,
                    interpreter,
                    Environments(Path.home() / ENVIRONMENTS),
                ),
            )
        _tenancies[lease.name].busy += 1
        return _tenancies[lease.name]


class _Relay(ProxyServer):
    """Passes a case's calls to the caller's proxy."""

    def __init__(self, client: Any, caller: str, about: dict[str, object]) -> None:
        super().__init__()
        self._client, self._caller, self._about = client, caller, about
        self.is_cut_off = False

    def answer(self, listener: str, request: Request, stream: Stream) -> Reply:
        name = uuid.uuid4().hex
        fields = {**asdict(request), "content": base64.b64encode(request.content).decode()}
        try:
            requests: Any = distributed.Queue(self._caller, client=self._client)
            replies: Any = distributed.Queue(name, client=self._client)
            requests.put(
                json.dumps({**self._about, "reply_to": name, "listener": listener, "request": fields})
            )
            while True:
                status, body, headers, is_last = json.loads(replies.get(timeout=REPLY_SECONDS))
                reply = Reply(status, base64.b64decode(body), headers)
                if is_last:
                    break
                stream(reply)
            requests.close()
            replies.close()
        except Exception:  # whatever it was, it must not count against the case
            self.is_cut_off = True
            return error_reply(503, "The caller cannot be reached.")
        return reply
