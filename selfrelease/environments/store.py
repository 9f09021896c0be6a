"""The built environments of one clone, each under the hash of all that its install read."""

import contextlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from selfrelease.core.file_lock import locked
from selfrelease.core.keys import key_of
from selfrelease.environments.build import build, runtime_of
from selfrelease.environments.install import VENV, Install
from selfrelease.environments.node import links_for
from selfrelease.environments.python import python_for
from selfrelease.sandbox.backends import Backend
from selfrelease.sandbox.interpreter import Interpreter

KEPT = 8
SPARED_SECONDS = 24 * 3600
"""One that was used since then may be in use now, so it stays even beyond those that are kept."""
DONE = "done"


@dataclass
class Packages:
    """The built environments of one side."""

    folders: list[Path] = field(default_factory=list)
    python: Interpreter | None = None
    venv: Path | None = None
    links: dict[str, str] = field(default_factory=dict)
    """The targets of the links to Node's packages, by their place in the tree."""


@dataclass(frozen=True)
class Environments:
    folder: Path
    hidden: tuple[Path, ...] = ()
    say: Callable[[str], None] = lambda message: None

    def packages(self, installs: Sequence[Install], interpreter: Interpreter, backend: Backend) -> Packages:
        """Builds what is not there. Raises UnresolvableError, or OutageError where it may work later."""
        packages = Packages()
        for install in installs:
            python = python_for(install, interpreter.bare)
            packages.folders.append(folder := self._built(install, python, backend))
            if install.tool == "npm":
                packages.links |= links_for(install, folder)
            else:
                packages.python, packages.venv = python, folder / VENV
        return packages

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _built(self, install: Install, python: Interpreter, backend: Backend) -> Path:
        # What ran with no sandbox could have read anything, so it never stands in for what ran in one.
        name = key_of(install.key, runtime_of(install, python), sys.platform, backend == "none")[:20]
        home = self.folder / name
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder / f"{name}.lock"):
            if not (home / DONE).exists():
                self._prune()
                self.say(f"Installing packages with {'npm' if install.tool == 'npm' else 'uv'}")
                shutil.rmtree(home, ignore_errors=True)
                (home / "files").mkdir(parents=True)
                try:
                    build(install, home / "files", python, backend, self.hidden)
                except BaseException:
                    shutil.rmtree(home, ignore_errors=True)
                    raise
            (home / DONE).touch()
        return home / "files"

    def _prune(self) -> None:
        for marker in sorted(self.folder.glob(f"*/{DONE}"), key=os.path.getmtime, reverse=True)[KEPT:]:
            with contextlib.suppress(FileNotFoundError):
                if time.time() - marker.stat().st_mtime > SPARED_SECONDS:
                    marker.unlink()
                    shutil.rmtree(marker.parent, ignore_errors=True)
