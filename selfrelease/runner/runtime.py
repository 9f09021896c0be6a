"""A runtime: the sandbox, interpreter and variables that an eval config gives every version."""

import os
import posixpath
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.core.errors import InputError
from selfrelease.environments.install import Install
from selfrelease.environments.node import MODULES
from selfrelease.environments.plan import installs_for
from selfrelease.git.resolved import resolved_contents
from selfrelease.git.snapshot import Contents, Snapshot
from selfrelease.runner.executor import Executor, LocalExecutor, RunSpec
from selfrelease.runner.session import Session
from selfrelease.runner.variables import SandboxVariables
from selfrelease.sandbox.backends import Backend
from selfrelease.sandbox.interpreter import Interpreter


@dataclass(frozen=True)
class Runtime:
    session: Session
    evals: Blueprint
    interpreter: Interpreter
    backend: Backend

    @classmethod
    def of(cls, session: Session, evals: Blueprint) -> "Runtime":
        interpreter = session.interpreter(_executable(session, evals))
        return cls(session, evals, interpreter, session.backend_for(interpreter))

    def installs(
        self, blueprint: Blueprint, files: Snapshot, variables: SandboxVariables
    ) -> tuple[Install, ...]:
        """Builds them here if they are not built. Raises UnresolvableError, or OutageError."""
        # A proposer's draft has no evals/.
        declared = blueprint.dependencies or (
            [] if blueprint.has(layout.GATE_SETTINGS) else self.evals.settings.dependencies
        )
        commands = [" ".join(line) for line in blueprint.readable_spec.command_lines]
        planned = installs_for(
            declared, files, commands, with_tests=bool(self.evals.test_files or blueprint.test_files)
        )
        installs = tuple(
            replace(each, inputs=variables.without_keys(each.inputs, blank=True)) for each in planned
        )
        self.session.environments.packages(installs, self.interpreter, self.backend)
        return installs

    def has_mains_packages(self, blueprint: Blueprint) -> bool:
        project, entries = self.session.project, blueprint.snapshot.entries
        main = project.main_files().entries if blueprint.package_files else {}
        return bool(main) and all(main.get(path) == entries[path] for path in blueprint.package_files)

    def executor(
        self, spec: RunSpec, files: Snapshot, variables: SandboxVariables, *, may_travel: bool
    ) -> Executor:
        """Only files that hold no expected answer `may_travel` to a cluster."""

        def contents() -> Contents:
            return variables.without_keys(resolved_contents(files))

        if all(install.tool == "npm" for install in spec.installs):
            self._refuse_editable_checkout()
            if "pytest" in spec.preload and "pytest" not in self.interpreter.packages:
                raise InputError(
                    f"The tests need pytest, which {self.interpreter.executable} lacks", "Install it there."
                )
        if may_travel and self.session.cluster:
            return self.session.cluster.executor(spec, files.digest(), contents)
        borrows = spec.programs and all(install.tool != "npm" for install in spec.installs)
        borrowed = self._node_modules(spec, files) if borrows else {}
        return LocalExecutor(
            spec, contents, self.backend, self.interpreter, self.session.environments, borrowed
        )

    def _node_modules(self, spec: RunSpec, files: Snapshot) -> dict[str, Path]:
        """With no lock file in `dependencies`, both sides borrow the checkout's. By place in the tree."""
        checkout = self.session.project.repository.checkout
        folders = (".", self.evals.folder, *self.evals.settings.include, self.evals.workdir)
        places = (posixpath.normpath(f"{folder}/{MODULES}") for folder in folders)
        return {
            place: checkout / place
            for place in places
            if checkout and (checkout / place).is_dir() and not files.under(place).entries
        }

    def _refuse_editable_checkout(self) -> None:
        """Both sides would import the same code from the checkout, and no change would ever flip a case."""
        checkouts = [folder.resolve() for folder in self.session.checkouts]
        for package, source in self.interpreter.editable.items():
            checkout = next((folder for folder in checkouts if source.resolve().is_relative_to(folder)), None)
            if checkout is None:
                continue
            project = source.resolve().relative_to(checkout)
            root = project / "src" if (checkout / project / "src").is_dir() else project
            if not any(Path(path).is_relative_to(project) for path in self.evals.settings.pythonpath):
                raise InputError(
                    f"{package} is an editable install of {source}, so both sides would import the checkout",
                    f"Add `pythonpath: [{root}]` and `include: [{root / package}]` to "
                    f"{self.evals.path(layout.GATE_SETTINGS)}, and each side imports its own.",
                )


def backend_of(session: Session, evals: Blueprint) -> Backend:
    return session.backend_for(session.interpreter(_executable(session, evals)))


def _executable(session: Session, evals: Blueprint) -> str:
    python = evals.settings.python
    if python is None:
        return sys.executable
    if "/" not in python:
        return shutil.which(python) or python
    return str(session.project.repository.folder / os.path.expanduser(python))
