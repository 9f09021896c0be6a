"""An executor runs a tree's jobs: in a sandbox on this machine, or in one on each worker of a cluster."""

import contextlib
import os
import re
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
from selfrelease.environments.install import Install
from selfrelease.environments.node import MODULES
from selfrelease.environments.store import Environments, Packages
from selfrelease.git.snapshot import Contents, write_contents
from selfrelease.proxy.certificates import trusted_certificates
from selfrelease.proxy.server import ProxyServer
from selfrelease.sandbox.backends import Backend
from selfrelease.sandbox.interpreter import Interpreter, files_fingerprint
from selfrelease.sandbox.job_result import JobResult
from selfrelease.sandbox.sandbox import Sandbox
from selfrelease.sandbox.spec import SandboxSpec, VirtualEnvironment
from selfrelease.sandbox.worker.wire import Message


@dataclass(frozen=True)
class RunSpec:
    """How to run a tree, on whatever machine."""

    import_roots: tuple[str, ...]
    workdir: str
    variables: dict[str, str]
    listeners: dict[str, dict[str, str]]
    installs: tuple[Install, ...]
    packages_are_mains: bool
    preload: tuple[str, ...]
    programs: tuple[str, ...]
    jobs: int
    settings: GateSettings


class Executor(Protocol):
    @property
    def fingerprint(self) -> str:
        """A hash of all that is installed there and could change a result."""

    def run(
        self, subject: Message, jobs: Sequence[Message], proxy_for: Callable[[int], ProxyServer]
    ) -> Iterator[JobResult]:
        """One result for each job, in order. A job gets a proxy when it first calls a service."""

    def close(self) -> None: ...


@dataclass
class LocalExecutor:
    """Nothing is written or started before the first job."""

    spec: RunSpec
    contents: Callable[[], Contents]
    backend: Backend
    interpreter: Interpreter
    environments: Environments
    borrowed: dict[str, Path] = field(default_factory=dict)
    """Folders of this machine, by their place in the tree."""

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._resources = contextlib.ExitStack()
        self._sandbox: Sandbox | None = None

    @cached_property
    def fingerprint(self) -> str:
        programs = [(str(path), path.stat().st_mtime_ns) for path in self._programs]
        folders = self._packages.folders
        python = None if self._packages.venv else self.interpreter.fingerprint
        return key_of(
            self.backend, python, programs, files_fingerprint(self.borrowed.values()), list(map(str, folders))
        )

    def run(
        self, subject: Message, jobs: Sequence[Message], proxy_for: Callable[[int], ProxyServer]
    ) -> Iterator[JobResult]:
        return self._started().run_many(subject, jobs, self.spec.settings.timeout, proxy_for)

    def close(self) -> None:
        with self._lock:
            self._resources.close()

    @cached_property
    def _packages(self) -> Packages:
        return self.environments.packages(self.spec.installs, self.interpreter, self.backend)

    @cached_property
    def _programs(self) -> tuple[Path, ...]:
        """Those of this machine. One that a lock file has dropped must not be found here instead."""
        names = [*self.spec.programs, *(["node"] if self.borrowed or self._packages.links else [])]
        found = (
            shutil.which(name) for name in dict.fromkeys(names) if "/" not in name or os.path.isabs(name)
        )
        paths = [Path(path) for path in found if path]
        return tuple(path for path in paths if not (self._packages.venv and _is_a_python_script(path)))

    def _started(self) -> Sandbox:
        with self._lock:
            if self._sandbox is None:
                tree = Path(self._resources.enter_context(tempfile.TemporaryDirectory(prefix="selfrelease-")))
                self._write(tree)
                sandbox = Sandbox(self._sandbox_spec(tree))
                self._sandbox = self._resources.enter_context(contextlib.closing(sandbox))
            return self._sandbox

    def _write(self, tree: Path) -> None:
        """Every folder comes first and every link last, so that nothing is made through a link."""
        links = {place: str(folder) for place, folder in self.borrowed.items()} | self._packages.links
        inside_links = tuple(f"{place}/" for place in links)
        files = {
            path: file for path, file in self.contents().items() if not f"{path}/".startswith(inside_links)
        }
        for folder in (self.spec.import_roots[0], *map(os.path.dirname, links)):
            (tree / folder).mkdir(parents=True, exist_ok=True)
        write_contents(files, tree)
        for place, target in links.items():
            (tree / place).symlink_to(target, target_is_directory=True)

    def _sandbox_spec(self, tree: Path) -> SandboxSpec:
        spec, settings, packages = self.spec, self.spec.settings, self._packages
        return SandboxSpec(
            backend=self.backend,
            interpreter=packages.python or self.interpreter,
            tree=tree,
            import_roots=spec.import_roots,
            workdir=spec.workdir,
            venv=VirtualEnvironment(packages.venv, spec.packages_are_mains) if packages.venv else None,
            programs=self._programs,
            program_folders=tuple(
                f"{folder}/{MODULES}/.bin" for folder in dict.fromkeys([spec.workdir, "."])
            ),
            readable=(*self.borrowed.values(), *packages.folders),
            hidden=self.environments.hidden,
            environment=spec.variables,
            listeners=spec.listeners,
            certificates=trusted_certificates(with_public_ones=settings.network),
            preload=spec.preload,
            memory_mb=settings.memory_mb,
            isolation=settings.isolation,
            network=settings.network,
            idle_servers=spec.jobs,
        )


def _is_a_python_script(program: Path) -> bool:
    with program.open("rb") as file:
        return bool(re.match(rb"#!.*python", file.read(1000)))
