"""A runtime: the sandbox, interpreter and variables that an eval config gives every version."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.core.errors import InputError
from selfrelease.git.resolved import resolved_contents
from selfrelease.git.snapshot import Snapshot
from selfrelease.runner.executor import Executor, LocalExecutor, RunSpec
from selfrelease.runner.session import Session
from selfrelease.sandbox.backends import Backend
from selfrelease.sandbox.interpreter import Interpreter


@dataclass(frozen=True)
class Runtime:
    session: Session
    evals: Blueprint
    interpreter: Interpreter
    backend: Backend
    variables: dict[str, str]
    """Those that `env` passes in."""

    @classmethod
    def of(cls, session: Session, evals: Blueprint) -> "Runtime":
        interpreter = session.interpreter(_executable(session, evals))
        _refuse_editable_checkout(session, evals, interpreter)
        _refuse_empty_import_roots(evals)
        variables = _variables(session, evals)
        for name, value in variables.items():
            session.scrubber.add(name, value)
        return cls(session, evals, interpreter, session.backend_for(interpreter), variables)

    @property
    def import_roots(self) -> tuple[str, ...]:
        return (self.evals.folder, *self.evals.settings.pythonpath)

    @property
    def unset_variables(self) -> list[str]:
        return [name for name in self.evals.settings.env if name not in self.variables]

    def executor(self, spec: RunSpec, files: Snapshot, *, may_travel: bool) -> Executor:
        """Only files that hold no expected answer `may_travel` to a cluster."""
        if "pytest" in spec.preload and "pytest" not in self.interpreter.packages:
            raise InputError(
                f"The tests need pytest, which {self.interpreter.executable} lacks", "Install it there."
            )
        if may_travel and self.session.cluster:
            return self.session.cluster.executor(spec, files)
        return LocalExecutor(
            spec,
            lambda: resolved_contents(files),
            self.backend,
            self.interpreter,
            self.session.private_folders,
            self._node_modules(files) if spec.program else {},
        )

    def _node_modules(self, files: Snapshot) -> dict[str, Path]:
        """Installed packages are not in git, so both sides borrow the checkout's. By place in the tree."""
        checkout = self.session.project.repository.checkout
        places = (
            f"{folder}/node_modules" for folder in (".", self.evals.folder, *self.evals.settings.include)
        )
        return {
            place: checkout / place
            for place in places
            if checkout and (checkout / place).is_dir() and not files.under(os.path.normpath(place)).entries
        }


def backend_of(session: Session, evals: Blueprint) -> Backend:
    return session.backend_for(session.interpreter(_executable(session, evals)))


def _executable(session: Session, evals: Blueprint) -> str:
    python = evals.settings.python
    if python is None:
        return sys.executable
    if "/" not in python:
        return shutil.which(python) or python
    return str(session.project.repository.folder / os.path.expanduser(python))


def _variables(session: Session, evals: Blueprint) -> dict[str, str]:
    names = evals.settings.env
    if keys := sorted({*session.engine.settings.key_variables, "OPENAI_BASE_URL"}.intersection(names)):
        raise InputError(
            f"{evals.path(layout.GATE_SETTINGS)}: `env` would pass {keys[0]} into the sandbox",
            "Remove it: an OpenAI client in there reaches your endpoint through the proxy, with no key.",
        )
    return {name: os.environ[name] for name in names if name in os.environ}


def _refuse_editable_checkout(session: Session, evals: Blueprint, interpreter: Interpreter) -> None:
    """Both sides would import the same code from the checkout, and no change would ever flip a case."""
    checkouts = [worktree.path.resolve() for worktree in session.project.repository.worktrees()]
    for package, source in interpreter.editable.items():
        checkout = next((folder for folder in checkouts if source.resolve().is_relative_to(folder)), None)
        if checkout is None:
            continue
        project = source.resolve().relative_to(checkout)
        root = project / "src" if (checkout / project / "src").is_dir() else project
        if not any(Path(path).is_relative_to(project) for path in evals.settings.pythonpath):
            raise InputError(
                f"{package} is an editable install of {source}, so both sides would import the checkout",
                f"Add `pythonpath: [{root}]` and `include: [{root / package}]` to "
                f"{evals.path(layout.GATE_SETTINGS)}, and each side imports its own.",
            )


def _refuse_empty_import_roots(evals: Blueprint) -> None:
    for root in evals.settings.pythonpath:
        files = evals.snapshot.under(root).entries
        if files and not any(map(evals.owns, files)):
            raise InputError(
                f"{evals.path(layout.GATE_SETTINGS)}: `pythonpath` has {root}, but nothing in it is included",
                f"Add `include: [{root}]`, or the part of it that the agent uses.",
            )
