"""`--sandbox none`: each job server is a plain process. It needs no fork, `fcntl` or Unix socket."""

import contextlib
import os
import secrets
import signal
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import psutil

from selfrelease.core.errors import OutageError
from selfrelease.sandbox.backends import worker_command
from selfrelease.sandbox.interpreter import SYSTEM_VARIABLES
from selfrelease.sandbox.job_result import JobResult
from selfrelease.sandbox.job_server import START_SECONDS, JobServer
from selfrelease.sandbox.spec import LAUNCH_ENVIRONMENT, SandboxSpec
from selfrelease.sandbox.worker import wire
from selfrelease.sandbox.worker.wire import Message, encode

WATCH_SECONDS = 0.05
LOOPBACK = ("127.0.0.1", 0)


class PortableLauncher:
    def __init__(self, spec: SandboxSpec) -> None:
        self._spec = spec

    def start(self, subject: Message) -> JobServer:
        spec, token = self._spec, secrets.token_hex(16)
        with contextlib.ExitStack() as on_failure, socket.create_server(LOOPBACK) as control:
            listeners = {
                name: on_failure.enter_context(socket.create_server(LOOPBACK)) for name in spec.listeners
            }
            worker = on_failure.enter_context(contextlib.closing(_Worker(spec, control.getsockname()[1])))
            settings = spec.worker_settings(
                spec.tree, worker.certificates, os.environ.get("PATH", os.defpath)
            )
            ports = [listener.getsockname()[1] for listener in listeners.values()]
            worker.tell({**settings, "ports": ports, "scratch": str(worker.scratch), "token": token})
            channel = on_failure.enter_context(_accepted(control, token, worker))
            channel.sendall(encode(subject))
            on_failure.pop_all()
        return JobServer(subject, channel, listeners, worker)

    def close(self) -> None:
        """Each job server has its own files and processes."""


def _accepted(control: socket.socket, token: str, worker: "_Worker") -> socket.socket:
    """The worker's connection. Any other program on this machine could connect too, but lacks the token."""
    control.settimeout(WATCH_SECONDS)
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline and not worker.ending(0):
        with contextlib.suppress(OSError):
            channel, _ = control.accept()
            channel.settimeout(START_SECONDS)
            channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if channel.recv(len(token)) == token.encode():
                return channel
            channel.close()
    raise OutageError(f"The agent's Python did not start ({worker.last_line()})")


class _Worker:
    """One process with its folder, and the thread that is its watchdog."""

    def __init__(self, spec: SandboxSpec, port: int) -> None:
        self._memory_mb = spec.memory_mb
        self._folder = tempfile.TemporaryDirectory(prefix="selfrelease-", ignore_cleanup_errors=True)
        self.scratch, self.certificates, self._printed = (
            Path(self._folder.name, name) for name in ("scratch", "certificates.pem", "printed")
        )
        self.scratch.mkdir()
        self.certificates.write_bytes(spec.certificates)
        with self._printed.open("w+b") as printed:
            self._process = subprocess.Popen(
                worker_command("none", spec.interpreter.executable, port),
                env={
                    **LAUNCH_ENVIRONMENT,
                    **{name: os.environ[name] for name in SYSTEM_VARIABLES if name in os.environ},
                },
                cwd=self.scratch,
                stdin=subprocess.PIPE,
                stdout=printed,
                stderr=printed,
                start_new_session=hasattr(os, "setsid"),
            )
        self._interrupted, self._ending = threading.Event(), JobResult.failed("crash", "was stopped")
        self._watchdog = threading.Thread(target=self._watch, daemon=True)
        self._watchdog.start()

    def tell(self, settings: Message) -> None:
        """The pipe stays open. The worker ends when it closes, so even a killed host leaves none behind."""
        assert self._process.stdin
        with contextlib.suppress(OSError):
            self._process.stdin.write(encode(settings))
            self._process.stdin.flush()

    def last_line(self) -> str:
        return self._printed.read_text(errors="replace").strip().rpartition("\n")[2] or "it said nothing"

    def interrupt(self) -> None:
        self._interrupted.set()

    def ending(self, seconds: float) -> JobResult | None:
        self._watchdog.join(seconds)
        return None if self._watchdog.is_alive() else self._ending

    def close(self) -> None:
        self.interrupt()
        self._watchdog.join()
        with contextlib.suppress(OSError):
            self._process.communicate()
        self._folder.cleanup()

    def _watch(self) -> None:
        family: set[psutil.Process] = set()
        problem = None
        while problem is None and not self._interrupted.wait(WATCH_SECONDS):
            family = self._family(family)
            problem = self._problem(family)
        self._ending = JobResult.model_validate(problem) if problem else self._ending
        family = self._family(family)
        if hasattr(os, "killpg"):
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        for process in family:
            with contextlib.suppress(psutil.Error):
                process.kill()
        self._process.wait()
        while self._family(family):  # until then, a companion's port is taken
            time.sleep(WATCH_SECONDS / 10)

    def _family(self, known: set[psutil.Process]) -> set[psutil.Process]:
        """The living ones among the worker, its descendants, and those that were so before."""
        found = set(known)
        with contextlib.suppress(psutil.Error):
            if self._process.returncode is None:
                worker = psutil.Process(self._process.pid)
                found |= {worker, *worker.children(recursive=True)}
        return set(filter(_is_alive, found))

    def _problem(self, family: set[psutil.Process]) -> Message | None:
        if (status := self._process.poll()) is not None:
            return wire.failure("crash", f"{wire.ended_by(status)} without an answer")
        if len(family) > wire.MAX_PROCESSES:
            return wire.too_many_processes()
        with contextlib.suppress(psutil.Error):
            if sum(process.memory_info().rss for process in family) > self._memory_mb << 20:
                return wire.out_of_memory(self._memory_mb)
        return wire.printed_too_much() if self._printed.stat().st_size > wire.MAX_PRINTED_BYTES else None


def _is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False
