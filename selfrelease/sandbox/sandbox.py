"""One tree in one sandbox, with a pool of fork servers that run jobs in it."""

import contextlib
import secrets
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from selfrelease.core.errors import OutageError
from selfrelease.sandbox.backends import WORKER, Backend, launch_command, scratch_inside, tree_inside
from selfrelease.sandbox.exposure import Exposure, installed_under
from selfrelease.sandbox.fork_server import START_SECONDS, ForkServer, ProxyFor
from selfrelease.sandbox.interpreter import Interpreter
from selfrelease.sandbox.job_result import JobResult
from selfrelease.sandbox.private_files import private_files
from selfrelease.sandbox.worker.wire import Message, encode

SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
# With LD_BIND_NOW, no fork has to look up the C functions that it is the first to call.
LAUNCH_ENVIRONMENT = {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "LANG": "C.UTF-8", "LD_BIND_NOW": "1"}


@dataclass(frozen=True)
class SandboxSpec:
    backend: Backend
    interpreter: Interpreter
    tree: Path
    import_roots: tuple[str, ...] = (".",)
    """From the tree's root. The first is also the working directory."""
    programs: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    preload: tuple[str, ...] = ()
    memory_mb: int = 2048
    isolation: str = "case"
    network: bool = False
    idle_servers: int = 1


class Sandbox:
    """Starts on its first job. `run` may be called from many threads."""

    def __init__(self, spec: SandboxSpec) -> None:
        self._spec = spec
        self._lock = threading.Lock()
        self._resources = contextlib.ExitStack()
        self._control: socket.socket | None = None
        self._refusal: str | None = None
        self._idle: list[ForkServer] = []
        self._busy: set[ForkServer] = set()
        self._token = "selfrelease-" + secrets.token_hex(12)

    def run(self, subject: Message, job: Message, timeout: float) -> JobResult:
        [outcome] = self.run_many(subject, [job], timeout, None)
        return outcome

    def run_many(
        self, subject: Message, jobs: Sequence[Message], timeout: float, proxy_for: ProxyFor
    ) -> Iterator[JobResult]:
        """One after another, with a new fork server wherever a job spends the last."""
        done = 0
        while done < len(jobs):
            server = self._take_server(subject)
            try:
                for outcome in server.run(jobs[done:], timeout, _shifted(proxy_for, done)):
                    done += 1
                    yield outcome
            finally:
                self._give_back(server)

    def close(self) -> None:
        with self._lock:
            self._refusal = "The sandbox was closed"
            idle, self._idle = self._idle, []
            for server in [*idle, *self._busy]:
                server.interrupt()
        for server in idle:
            server.close()
        self._resources.close()

    def _take_server(self, subject: Message) -> ForkServer:
        with self._lock:
            if self._refusal:
                raise OutageError(self._refusal)
            server = next((server for server in reversed(self._idle) if server.subject == subject), None)
            if server:
                self._idle.remove(server)
                self._busy.add(server)
                return server
        try:
            server = ForkServer(*self._fork_watchdog(), subject, self._token)
        except (OutageError, OSError) as error:
            self._refusal = self._refusal or self._explain(error)
            raise OutageError(self._refusal) from None
        with self._lock:
            self._busy.add(server)
        return server

    def _give_back(self, server: ForkServer) -> None:
        with self._lock:
            self._busy.discard(server)
            if server.usable and not self._refusal:
                self._idle.append(server)
                if len(self._idle) <= self._spec.idle_servers:
                    return
                server = self._idle.pop(0)
        server.close()

    def _fork_watchdog(self) -> tuple[socket.socket, socket.socket]:
        with self._lock:
            if self._control is None:
                self._start()
            assert self._control is not None
            (channel, their_channel), (lifeline, their_lifeline) = socket.socketpair(), socket.socketpair()
            with their_channel, their_lifeline:
                socket.send_fds(self._control, [b"!"], [their_channel.fileno(), their_lifeline.fileno()])
        return channel, lifeline

    def _start(self) -> None:
        spec, keep = self._spec, self._resources.enter_context
        scratch = keep(tempfile.TemporaryDirectory(prefix="selfrelease-", ignore_cleanup_errors=True))
        self._log = keep(tempfile.TemporaryFile())  # noqa: SIM115 - closed with the other resources
        exposure = self._exposure()
        control, theirs = socket.socketpair()
        with theirs:
            command = launch_command(
                spec.backend,
                spec.interpreter.executable,
                theirs.fileno(),
                spec.tree,
                exposure,
                network=spec.network,
            )
            # The launcher's own environment stays readable in /proc, so it must hold no secret.
            process = subprocess.Popen(
                command,
                env=LAUNCH_ENVIRONMENT,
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
        control.sendall(encode(self._settings(exposure, scratch)))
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
        return Exposure.of([*installed, *programs, *libraries, *spec.readable], hidden)

    def _settings(self, exposure: Exposure, scratch: str) -> Message:
        spec = self._spec
        readable, listable = exposure.allow_lists() if spec.backend == "landlock" else ([], [])
        program_folders = [str(path.parent) for path in (spec.interpreter.executable, *spec.programs)]
        return {
            "backend": spec.backend,
            "scratch": scratch_inside(spec.backend, scratch, exposure),
            "readable": [*readable, str(spec.tree), str(WORKER)],
            "listable": listable,
            "library_paths": [str(path) for path in spec.interpreter.library_paths],
            "import_roots": [str(tree_inside(spec.backend, spec.tree) / root) for root in spec.import_roots],
            "environment": {
                "PATH": ":".join([*program_folders, *SYSTEM_PATH]),
                "PYTHONDONTWRITEBYTECODE": "1",
                **spec.environment,
            },
            "preload": spec.preload,
            "memory_mb": spec.memory_mb,
            "isolation": spec.isolation,
            "network": spec.network,
        }

    def _explain(self, error: Exception) -> str:
        lines = []
        if self._control is not None and not self._log.closed:
            self._log.seek(0)
            lines = self._log.read().decode(errors="replace").strip().splitlines()
        cause = lines[-1] if lines else str(error).rstrip(".")
        return f"The {self._spec.backend} sandbox did not start ({cause})"


def _shifted(proxy_for: ProxyFor, start: int) -> ProxyFor:
    return (lambda place: proxy_for(start + place)) if proxy_for else None
