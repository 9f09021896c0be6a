"""Picks the strongest sandbox that really starts on this machine."""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

from selfrelease.core.errors import OutageError
from selfrelease.sandbox.backends import Backend
from selfrelease.sandbox.interpreter import Interpreter
from selfrelease.sandbox.sandbox import Sandbox
from selfrelease.sandbox.spec import SandboxSpec

ISOLATING: tuple[Backend, ...] = ("bubblewrap", "landlock")
HOW_TO_GET_ONE = (
    "Install bubblewrap (`sudo apt-get install bubblewrap`; on Ubuntu 24.04 also "
    "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`), "
    "or pass `--sandbox none` to run the code with no isolation."
)

_known_to_start: set[tuple[Backend, Path, str | None]] = set()
"""So that a long-lived process tries each once."""


def problem_with(backend: Backend, interpreter: Interpreter) -> str | None:
    with (
        tempfile.TemporaryDirectory(prefix="selfrelease-") as tree,
        contextlib.closing(Sandbox(SandboxSpec(backend, interpreter, Path(tree)))) as sandbox,
    ):
        try:
            outcome = sandbox.run({"kind": "callable", "module": "os", "name": "getcwd"}, {}, timeout=30)
        except OutageError as error:
            return str(error)
    return f"The {backend} sandbox {outcome.failure.message}." if outcome.failure else None


def choose_backend(wanted: str, interpreter: Interpreter) -> Backend:
    if wanted == "none":
        return "none"
    if sys.platform != "linux":
        raise OutageError(
            "The sandboxes need Linux", "Pass `--sandbox none` to run the code with no isolation."
        )
    problems = []
    for backend in ISOLATING:
        if wanted in ("auto", backend):
            set_up = (backend, interpreter.executable, shutil.which("bwrap"))
            if set_up in _known_to_start or (problem := problem_with(backend, interpreter)) is None:
                _known_to_start.add(set_up)
                return backend
            problems.append(problem)
    raise OutageError(" ".join(problems), HOW_TO_GET_ONE)
