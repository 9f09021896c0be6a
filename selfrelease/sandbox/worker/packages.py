"""Sets what a worker can import."""

from __future__ import annotations

import importlib.machinery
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


def shadowed(import_roots: list[str]) -> set[str]:
    """The installed modules that one of the tree hides, as an `email.py` hides Python's."""
    own = {
        name[:-3] if name.endswith(".py") else name
        for root in filter(os.path.isdir, import_roots)
        for name in os.listdir(root)
        if name.endswith(".py") or os.path.isfile(os.path.join(root, name, "__init__.py"))
    }
    return {name for name in own if importlib.machinery.PathFinder.find_spec(name)}


def forget(names: set[str]) -> None:
    """Those that the worker has imported, where the agent's own process would find the tree's."""
    for name in [name for name in sys.modules if name.partition(".")[0] in names]:
        del sys.modules[name]
