"""Where a tree runs: in a sandbox on this machine, or in one on each worker of a cluster."""

import contextlib
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from selfrelease.blueprint.settings import GateSettings
from selfrelease.core.keys import key_of
from selfrelease.git.snapshot import Snapshot
from selfrelease.proxy.server import ProxyServer
from selfrelease.sandbox.backends import Backend
from selfrelease.sandbox.interpreter import Interpreter
from selfrelease.sandbox.job_result import JobResult
from selfrelease.sandbox.sandbox import Sandbox, SandboxSpec
from selfrelease.sandbox.worker.wire import Message

if TYPE_CHECKING:
    from selfrelease.runner.environment import Environment


@dataclass(frozen=True)
class RunSpec:
    """How to run a tree, on whatever machine."""

    import_roots: tuple[str, ...]
    variables: dict[str, str]
    preload: tuple[str, ...]
    program: str | None
    lanes: int
    settings: GateSettings


class Executor(Protocol):
    @property
    def fingerprint(self) -> str:
        """Of all that is installed there and could change a result."""

    def run(
        self, subject: Message, jobs: Sequence[Message], proxy_for: Callable[[int], ProxyServer]
    ) -> Iterator[JobResult]:
        """One for each job, in order. A job gets a proxy when it first calls a model."""

    def close(self) -> None: ...


@dataclass
class LocalExecutor:
    order: RunSpec
    write_tree: Callable[[Path], None]
    backend: Backend
    interpreter: Interpreter
    hidden: tuple[Path, ...] = ()
    packages: dict[str, Path] = field(default_factory=dict)
    """Folders of this machine, by their place in the tree."""

    def __post_init__(self) -> None:
        program = self.order.program
        found = shutil.which(program) if program and ("/" not in program or os.path.isabs(program)) else None
        self._programs = (Path(found),) if found else ()
        self._lock = threading.Lock()
        self._resources = contextlib.ExitStack()
        self._sandbox: Sandbox | None = None

    @classmethod
    def of(cls, environment: "Environment", order: RunSpec, files: Snapshot) -> "LocalExecutor":
        packages = environment.node_modules() if order.program else {}
        borrowed = {
            place: path
            for place, path in packages.items()
            if not files.under(os.path.normpath(place)).entries
        }
        hidden = environment.session.private_folders
        return cls(order, files.write_to, environment.backend, environment.interpreter, hidden, borrowed)

    @property
    def fingerprint(self) -> str:
        installed = [*self._programs, *(path for each in self.packages.values() for path in each.iterdir())]
        times = [
            (str(path), path.resolve().stat().st_mtime_ns) for path in sorted(installed) if path.exists()
        ]
        return key_of(self.backend, self.interpreter.fingerprint, times)

    def run(
        self, subject: Message, jobs: Sequence[Message], proxy_for: Callable[[int], ProxyServer]
    ) -> Iterator[JobResult]:
        return self._started().run_many(subject, jobs, self.order.settings.timeout, proxy_for)

    def close(self) -> None:
        with self._lock:
            self._resources.close()

    def _started(self) -> Sandbox:
        with self._lock:
            if self._sandbox is None:
                tree = Path(self._resources.enter_context(tempfile.TemporaryDirectory(prefix="selfrelease-")))
                # Folders and our own links come first, so that none is made through a link of the tree's.
                (tree / self.order.import_roots[0]).mkdir(parents=True)
                for place, packages in self.packages.items():
                    (tree / place).parent.mkdir(parents=True, exist_ok=True)
                    (tree / place).symlink_to(packages)
                self.write_tree(tree)
                self._sandbox = self._resources.enter_context(contextlib.closing(Sandbox(self._spec(tree))))
            return self._sandbox

    def _spec(self, tree: Path) -> SandboxSpec:
        order, settings = self.order, self.order.settings
        return SandboxSpec(
            backend=self.backend,
            interpreter=self.interpreter,
            tree=tree,
            import_roots=order.import_roots,
            programs=self._programs,
            readable=tuple(self.packages.values()),
            hidden=self.hidden,
            environment=order.variables,
            preload=order.preload,
            memory_mb=settings.memory_mb,
            isolation=settings.isolation,
            network=settings.network,
            idle_servers=order.lanes,
        )
