"""The bubblewrap and Landlock backends: one supervisor for a tree, which forks each job server."""

import contextlib
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

from selfrelease.core.errors import OutageError
from selfrelease.sandbox.backends import (
    CERTIFICATES_IN_BUBBLEWRAP,
    TREE_IN_BUBBLEWRAP,
    WORKER,
    bubblewrap_command,
    scratch_in_bubblewrap,
    worker_command,
)
from selfrelease.sandbox.exposure import Exposure, installed_under
from selfrelease.sandbox.job_result import JobResult
from selfrelease.sandbox.job_server import START_SECONDS, JobServer
from selfrelease.sandbox.private_files import private_files
from selfrelease.sandbox.spec import LAUNCH_ENVIRONMENT, SandboxSpec
from selfrelease.sandbox.worker.wire import Message, encode

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


class ConfinedLauncher:
    def __init__(self, spec: SandboxSpec) -> None:
        self._spec = spec
        self._lock = threading.Lock()
        self._resources = contextlib.ExitStack()
        self._control: socket.socket | None = None

    def start(self, subject: Message) -> JobServer:
        try:
            channel, lifeline = self._fork_watchdog()
            with contextlib.ExitStack() as on_failure:
                on_failure.enter_context(channel)
                on_failure.enter_context(lifeline)
                channel.settimeout(START_SECONDS)
                channel.sendall(encode(subject))
                ready, descriptors, _, _ = socket.recv_fds(channel, 1, len(self._spec.listeners))
                if not ready:
                    raise OutageError("a fork server did not start")
                on_failure.pop_all()
        except (OutageError, OSError) as error:
            raise OutageError(self._explain(error)) from None
        listeners = dict(
            zip(self._spec.listeners, (socket.socket(fileno=each) for each in descriptors), strict=True)
        )
        return JobServer(subject, channel, listeners, Lifeline(lifeline))

    def close(self) -> None:
        self._resources.close()

    def _fork_watchdog(self) -> tuple[socket.socket, socket.socket]:
        with self._lock:
            if self._control is None:
                self._start_supervisor()
            assert self._control is not None
            (channel, their_channel), (lifeline, their_lifeline) = socket.socketpair(), socket.socketpair()
            with their_channel, their_lifeline:
                socket.send_fds(self._control, [b"!"], [their_channel.fileno(), their_lifeline.fileno()])
        return channel, lifeline

    def _start_supervisor(self) -> None:
        spec, keep = self._spec, self._resources.enter_context
        scratch = Path(keep(tempfile.TemporaryDirectory(prefix="selfrelease-", ignore_cleanup_errors=True)))
        certificates = scratch / "certificates.pem"
        certificates.write_bytes(spec.certificates)
        self._log = keep(tempfile.TemporaryFile())  # noqa: SIM115 - closed with the other resources
        exposure = self._exposure()
        control, theirs = socket.socketpair()
        with theirs:
            command = worker_command(spec.backend, spec.interpreter.executable, theirs.fileno())
            if spec.backend == "bubblewrap":
                command = bubblewrap_command(
                    command, spec.tree, certificates, exposure, spec.writable, network=spec.network
                )
            # The launcher's own environment stays readable in /proc, so it must hold no secret.
            # With LD_BIND_NOW, no fork has to look up the C functions that it is the first to call.
            process = subprocess.Popen(
                command,
                env={**LAUNCH_ENVIRONMENT, "LD_BIND_NOW": "1"},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._resources.callback(process.wait)
        self._control = keep(control)
        control.settimeout(START_SECONDS)
        control.sendall(encode(self._settings(exposure, scratch, certificates)))
        if not control.recv(1):
            raise OutageError("the worker exited")

    def _exposure(self) -> Exposure:
        spec = self._spec
        programs = [spec.interpreter.executable, *spec.programs]
        prefixes = [path.parent.parent for program in programs for path in (program, program.resolve())]
        installed = [
            path for prefix in (*spec.interpreter.prefixes, *prefixes) for path in installed_under(prefix)
        ]
        libraries = [*spec.interpreter.library_paths, *spec.interpreter.editable.values()]
        projects = {path for path in libraries if set(installed).isdisjoint(path.parents)}
        hidden = [*spec.hidden, *private_files(projects - set(spec.hidden))]
        own = [path for path in (spec.writable, spec.venv.folder if spec.venv else None) if path]
        return Exposure.of([*installed, *programs, *libraries, *spec.readable, *own], hidden)

    def _settings(self, exposure: Exposure, scratch: Path, certificates: Path) -> Message:
        spec = self._spec
        if spec.backend == "bubblewrap":
            settings = spec.worker_settings(TREE_IN_BUBBLEWRAP, CERTIFICATES_IN_BUBBLEWRAP, SYSTEM_PATH)
            settings["scratch"] = scratch_in_bubblewrap(exposure)
        else:
            settings = spec.worker_settings(spec.tree, certificates, SYSTEM_PATH)
            readable, settings["listable"] = exposure.allow_lists()
            settings["readable"] = [*readable, *map(str, (spec.tree, WORKER, certificates))]
            settings["scratch"] = str(scratch)
        return settings | {
            "writable": spec.writable and str(spec.writable),
            "preload": spec.preload,
            "packages_are_trusted": not spec.venv or spec.venv.is_trusted,
            "network": spec.network,
        }

    def _explain(self, error: Exception) -> str:
        lines = []
        if self._control is not None and not self._log.closed:
            self._log.seek(0)
            lines = self._log.read().decode(errors="replace").strip().splitlines()
        cause = lines[-1] if lines else str(error).rstrip(".")
        return f"The {self._spec.backend} sandbox did not start ({cause})"


class Lifeline:
    """The host's end of the process that watches a fork server, for as long as the lifeline is open."""

    def __init__(self, lifeline: socket.socket) -> None:
        self._lifeline = lifeline

    def interrupt(self) -> None:
        with contextlib.suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def ending(self, seconds: float) -> JobResult | None:
        self._lifeline.settimeout(seconds)
        try:
            word = self._lifeline.recv(4096)
        except TimeoutError:
            return None
        except OSError:
            word = b""
        if word:
            return JobResult.model_validate_json(word)
        return JobResult.failed("outage", "the sandbox was killed from outside")

    def close(self) -> None:
        self._lifeline.close()
