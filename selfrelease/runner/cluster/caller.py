"""The caller's end: sends trees and jobs to the workers, and answers their model calls."""

import base64
import contextlib
import json
import logging
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import distributed

from selfrelease.core.errors import InputError, OutageError, SelfreleaseError
from selfrelease.core.keys import key_of
from selfrelease.git.snapshot import Contents
from selfrelease.llm.request import Request
from selfrelease.proxy.server import ProxyServer
from selfrelease.runner.cluster import worker
from selfrelease.runner.cluster.worker import DASK_FAULTS
from selfrelease.runner.executor import RunSpec
from selfrelease.sandbox.job_result import JobResult
from selfrelease.sandbox.worker.wire import Message

CONNECT_SECONDS = 10
LOOK_SECONDS = 2
PATIENCE_WITHOUT_WORKERS = 30


class Cluster:
    def __init__(self, address: str, sandbox: str) -> None:
        self.address, self._sandbox = address, sandbox
        self.name = uuid.uuid4().hex
        self.machine: worker.Machine | None = None
        self._calls: dict[str, Callable[[str, int], ProxyServer]] = {}
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # we say what went wrong ourselves
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            with self.faults():
                self.client: Any = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
                self.client.wait_for_workers(1, timeout=PATIENCE_WITHOUT_WORKERS)
                self.threads = sum(self.client.nthreads().values())
                self._requests: Any = distributed.Queue(self.name, client=self.client)
        except ValueError as error:
            raise InputError(
                f"--cluster {address} is no address ({error})", "Write it like tcp://HOST:8786."
            ) from None
        threading.Thread(target=self._take_requests, daemon=True).start()

    def executor(self, spec: RunSpec, digest: str, contents: Callable[[], Contents]) -> "ClusterExecutor":
        with self.faults():
            found = self.client.run(worker.describe, spec.settings.python, self._sandbox, on_error="return")
        answers = [each for each in found.values() if not isinstance(each, OSError)]  # those have just died
        if problems := [each for each in answers if not isinstance(each, worker.Machine)]:
            raise OutageError(
                f"A worker of {self.address} cannot run cases: {problems[0]}", "Install selfrelease there."
            )
        if len(set(answers)) != 1 or answers[0].version != worker.version():
            raise OutageError(
                f"The workers of {self.address} are gone, or differ in Python, packages or sandbox",
                "A difference would pass for a flip, so start them all from one environment.",
            )
        self.machine = answers[0]
        return ClusterExecutor(
            self, worker.Lease(uuid.uuid4().hex, self.name, spec, answers[0]), digest, contents
        )

    def close(self) -> None:
        with contextlib.suppress(*DASK_FAULTS):
            self.client.run(worker.end_leases, self.name, on_error="ignore")
            self._requests.close()
            self.client.close()

    @contextlib.contextmanager
    def faults(self) -> Iterator[None]:
        try:
            yield
        except DASK_FAULTS as error:
            raise OutageError(
                f"The cluster {self.address} failed ({error})", "Rerun when it is back."
            ) from None

    @contextlib.contextmanager
    def answering(self, task: str, proxy_for: Callable[[str, int], ProxyServer]) -> Iterator[None]:
        self._calls[task] = proxy_for
        try:
            yield
        finally:
            del self._calls[task]

    def result_of(self, future: Any) -> Any:
        """Dask reruns a lost worker's task by itself, but would wait for ever where none is left."""
        staffed_at, done = time.monotonic(), threading.Event()
        # No polling with `result`: its timeout cancels a fetch that other threads' results share.
        future.add_done_callback(lambda _: done.set())
        while time.monotonic() - staffed_at < PATIENCE_WITHOUT_WORKERS:
            if done.wait(LOOK_SECONDS):
                return future.result(timeout=PATIENCE_WITHOUT_WORKERS)
            staffed_at = time.monotonic() if self.client.nthreads() else staffed_at
        raise OSError("it has no worker left")

    def _take_requests(self) -> None:
        with contextlib.suppress(Exception):  # it ends with the client, and the jobs then say why
            while True:
                call = json.loads(self._requests.get())
                if proxy_for := self._calls.get(call["task"]):
                    proxy = proxy_for(call["attempt"], call["place"])
                    threading.Thread(target=self._answer, args=(proxy, call), daemon=True).start()

    def _answer(self, proxy: ProxyServer, call: dict[str, Any]) -> None:
        request = Request(**{**call["request"], "content": base64.b64decode(call["request"]["content"])})
        with (
            contextlib.suppress(*DASK_FAULTS),
            proxy.waiting(),
            worker.replying(self.client, call["reply_to"]) as send,
        ):
            send(proxy.answer(call["listener"], request, lambda piece: send(piece, False)), True)


class ClusterExecutor:
    def __init__(
        self, cluster: Cluster, lease: worker.Lease, digest: str, contents: Callable[[], Contents]
    ) -> None:
        self._cluster, self._lease, self._digest, self._contents = cluster, lease, digest, contents
        self._lock = threading.Lock()
        self._tree: Any = None

    @property
    def fingerprint(self) -> str:
        return key_of("cluster", vars(self._lease.machine), [each.key for each in self._lease.spec.installs])

    def run(
        self, subject: Message, jobs: Sequence[Message], proxy_for: Callable[[int], ProxyServer]
    ) -> Iterator[JobResult]:
        cluster, task = self._cluster, f"cases-{uuid.uuid4().hex}"
        proxys: dict[tuple[str, int], ProxyServer] = {}

        def proxy_in(attempt: str, place: int) -> ProxyServer:
            if (attempt, place) not in proxys:
                proxys[attempt, place] = proxy_for(place)
            return proxys[attempt, place]

        with cluster.faults(), cluster.answering(task, proxy_in):
            # As text, or Dask would look through the inputs for tasks.
            # With a key of its own, or Dask would merge repeated trials.
            work = json.dumps([subject, jobs])
            future = cluster.client.submit(
                worker.run_jobs, self._lease, self._sent_tree(), task, work, key=task
            )
            try:
                report = worker.Report.model_validate_json(cluster.result_of(future))
            except SelfreleaseError as error:
                raise OutageError(f"On a worker of {cluster.address}: {error}") from None
        for place, result in enumerate(report.results):
            if place in report.abandoned:
                proxy_in(report.attempt, place).abandoned = True
            yield result

    def close(self) -> None:
        self._tree = None

    def _sent_tree(self) -> Any:
        """As a task, not scattered, so that the scheduler can make it again when its holder dies."""
        with self._lock:
            if self._tree is None:
                packed = worker.Tree(self._contents())
                self._tree = self._cluster.client.submit(
                    worker.keep, packed, key=f"tree-{self._digest}-{self._cluster.name}"
                )
            return self._tree
