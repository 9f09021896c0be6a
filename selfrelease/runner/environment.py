"""What main's evals/gate.yaml gives every tree of a blueprint: an interpreter, variables and limits."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.core.errors import InputError
from selfrelease.runner.session import Session
from selfrelease.sandbox.backends import Backend
from selfrelease.sandbox.interpreter import Interpreter

SHORTEST_SECRET = 4


@dataclass(frozen=True)
class Environment:
    session: Session
    judge: Blueprint
    """The copy whose evals/ are in force."""
    interpreter: Interpreter
    backend: Backend
    passed_variables: dict[str, str]

    @classmethod
    def of(cls, session: Session, judge: Blueprint) -> "Environment":
        interpreter = session.interpreter(_executable(session, judge))
        _refuse_editable_checkout(session, judge, interpreter)
        _refuse_empty_import_roots(judge)
        return cls(session, judge, interpreter, session.backend_for(interpreter), _variables(session, judge))

    @property
    def import_roots(self) -> tuple[str, ...]:
        return (self.judge.folder, *self.judge.settings.pythonpath)

    def node_modules(self) -> dict[str, Path]:
        """Installed packages are not in git, so both sides borrow the checkout's. By place in the tree."""
        checkout = self.session.project.repository.checkout
        places = [
            f"{folder}/node_modules" for folder in (".", self.judge.folder, *self.judge.settings.include)
        ]
        return {place: checkout / place for place in places if checkout and (checkout / place).is_dir()}

    def redact(self, text: str) -> str:
        """For text that is shown, recorded or sent to a model."""
        for name, value in sorted(self.passed_variables.items(), key=lambda item: -len(item[1])):
            if len(value) >= SHORTEST_SECRET:
                text = text.replace(value, f"[${name}]")
        return text


def _executable(session: Session, judge: Blueprint) -> str:
    python = judge.settings.python
    if python is None:
        return sys.executable
    if "/" not in python:
        return shutil.which(python) or python
    return str(session.project.repository.folder / os.path.expanduser(python))


def _variables(session: Session, judge: Blueprint) -> dict[str, str]:
    names = judge.settings.env
    if keys := sorted({*session.engine.settings.key_variables, "OPENAI_BASE_URL"}.intersection(names)):
        raise InputError(
            f"{judge.path(layout.GATE_SETTINGS)}: `env` would pass {keys[0]} into the sandbox",
            "Remove it: an OpenAI client in there reaches your endpoint through the broker, with no key.",
        )
    return {name: os.environ[name] for name in names if name in os.environ}


def _refuse_editable_checkout(session: Session, judge: Blueprint, interpreter: Interpreter) -> None:
    """Both sides would import the same code from the checkout, and no change would ever flip a case."""
    checkouts = [worktree.path.resolve() for worktree in session.project.repository.worktrees()]
    for package, source in interpreter.editable.items():
        checkout = next((folder for folder in checkouts if source.resolve().is_relative_to(folder)), None)
        if checkout is None:
            continue
        project = source.resolve().relative_to(checkout)
        root = project / "src" if (checkout / project / "src").is_dir() else project
        if not any(Path(path).is_relative_to(project) for path in judge.settings.pythonpath):
            raise InputError(
                f"{package} is an editable install of {source}, so both sides would import the checkout",
                f"Add `pythonpath: [{root}]` and `include: [{root / package}]` to "
                f"{judge.path(layout.GATE_SETTINGS)}, and each side imports its own.",
            )


def _refuse_empty_import_roots(judge: Blueprint) -> None:
    for root in judge.settings.pythonpath:
        files = judge.snapshot.under(root).entries
        if files and not any(map(judge.owns, files)):
            raise InputError(
                f"{judge.path(layout.GATE_SETTINGS)}: `pythonpath` has {root}, but nothing in it is included",
                f"Add `include: [{root}]`, or the part of it that the agent uses.",
            )
