"""Sets what a worker can import."""

from __future__ import annotations

import os
import site
import sys

from .wire import Message


def begin(settings: Message) -> None:
    os.environ.update(settings["environment"])
    sys.path[:] = settings["library_paths"]


def activate(venv: str | None) -> None:
    """Makes this process one of a virtual environment. That runs code of its packages, in `.pth` files."""
    if venv is None:
        return
    on_windows = os.name == "nt"
    sys.prefix = sys.exec_prefix = venv
    sys.executable = os.path.join(venv, *(("Scripts", "python.exe") if on_windows else ("bin", "python")))
    # The last two keep `uv run` from building an environment of its own.
    os.environ.update(VIRTUAL_ENV=venv, UV_PROJECT_ENVIRONMENT=venv, UV_NO_SYNC="1")
    library = "Lib" if on_windows else os.path.join("lib", "python{}.{}".format(*sys.version_info))
    site.addsitedir(os.path.join(venv, library, "site-packages"))
