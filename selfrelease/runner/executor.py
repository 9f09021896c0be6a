"""An executor runs a tree's jobs: in a sandbox on this machine, or in one on each worker of a cluster."""

import contextlib
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

from selfrelease.blueprint.settings import GateSettings
from selfrelease.core.keys import key_of
from selfrelease.git.snapshot import Contents, write_contents
from selfrelease.proxy.server import ProxyServer
from selfrelease.sandbox.backends import Backend
from selfrelease.sandbox.interpreter import Interpreter, files_fingerprint
from selfrelease.sandbox.job_result import JobResult
from selfrelease.sandbox.sandbox import Sandbox, SandboxSpec
from selfrelease.sandbox.worker.wire import Message


@dataclass(frozen=True)
class RunSpec:
    """How to run a tree, on whatever machine."""

    import_roots: tuple[str, ...]
    variables: dict[str, str]
    preload: tuple[str, ...]
    program: str | None
    jobs: int
    settings: GateSettings


class Executor(Protocol):
    @property
    def fingerprint(self) -> str:
        """A hash of all that is installed there and could change a result."""

    def run(
        self, subject: Message, jobs: Sequence[Message], proxy_for: Callable[[int], ProxyServer]
    ) -> Iterator[JobResult]:
        """One result for each job, in order. A job gets a proxy when it first calls a model."""

    def close(self) -> None: ...


@dataclass
class LocalExecutor:
    """Nothing is written or started before the first job."""

    spec: RunSpec
    contents: Callable[[], Contents]
    backend: Backend
    interpreter: Interpreter
    hidden: tuple[Path, ...] = ()
    packages: dict[str, Path] = field(default_factory=dict)
    """Folders of this machine, by their place in the tree."""

    def __post_init__(self) -> None:
        program = self.spec.program
        found = shutil.which(program) if program and ("/" not in program or os.path.isabs(program)) else None
        self._programs = (Path(found),) if found else ()
        self._lock = threading.Lock()
        self._resources = contextlib.ExitStack()
        self._sandbox: Sandbox | None = None

    @cached_property
    def fingerprint(self) -> str:
        programs = [(str(path), path.stat().st_mtime_ns) for path in self._programs]
        packages = files_fingerprint(self.packages.values())
        return key_of(self.backend, self.interpreter.fingerprint, programs, packages)

    def run(
        self, subject: Message, jobs: Sequence[Message], proxy_for: Callable[[int], ProxyServer]
    ) -> Iterator[JobResult]:
        return self._started().run_many(subject, jobs, self.spec.settings.timeout, proxy_for)

    def close(self) -> None:
        with self._lock:
            self._resources.close()

    def _started(self) -> Sandbox:
        with self._lock:
            if self._sandbox is None:
                tree = Path(self._resources.enter_context(tempfile.TemporaryDirectory(prefix="selfrelease-")))
                # Folders and our own links come first, so that none is made through a link of the tree's.
                (tree / self.spec.import_roots[0]).mkdir(parents=True)
                for place, packages in self.packages.items():
                    (tree / place).parent.mkdir(parents=True, exist_ok=True)
                    (tree / place).symlink_to(packages)
                write_contents(self.contents(), tree)
                sandbox = Sandbox(self._sandbox_spec(tree))
                self._sandbox = self._resources.enter_context(contextlib.closing(sandbox))
            return self._sandbox

    def _sandbox_spec(self, tree: Path) -> SandboxSpec:
        spec, settings = self.spec, self.spec.settings
        return SandboxSpec(
            backend=self.backend,
            interpreter=self.interpreter,
            tree=tree,
            import_roots=spec.import_roots,
            programs=self._programs,
            readable=tuple(self.packages.values()),
            hidden=self.hidden,
            environment=spec.variables,
            preload=spec.preload,
            memory_mb=settings.memory_mb,
            isolation=settings.isolation,
            network=settings.network,
            idle_servers=spec.jobs,
        )
