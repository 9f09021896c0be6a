"""Where credentials are usually kept inside the folders that a sandbox must be able to read."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

IN_THE_SYSTEM = (
    *("/usr/src", "/usr/local/src", "/usr/local/etc", "/usr/local/var", "/usr/local/ssl/private"),
    *("/usr/etc/npmrc", "/usr/pip.conf", "/usr/local/pip.conf", "/etc/java*/management"),
)
IN_A_PROJECT = frozenset(
    {
        ".git",
        ".hg",
        ".aws",
        ".ssh",
        ".envrc",
        ".netrc",
        ".npmrc",
        ".pypirc",
        ".git-credentials",
        "secrets.toml",
    }
)
_NOT_SEARCHED = frozenset({"__pycache__", "node_modules", ".mypy_cache", ".ruff_cache", ".hypothesis"})


def private_files(projects: Iterable[Path]) -> Iterator[Path]:
    """The files and folders to hide: the system's, and those of projects that are installed from source."""
    yield from (Path(path) for pattern in IN_THE_SYSTEM for path in glob.glob(pattern))
    for project in projects:
        for parent, folders, files in os.walk(project):
            if "pyvenv.cfg" in files and parent != str(project):
                folders.clear()
            names = [*IN_A_PROJECT.intersection([*folders, *files]), *filter(_is_dotenv, files)]
            yield from (Path(parent, name) for name in names)
            folders[:] = set(folders) - IN_A_PROJECT - _NOT_SEARCHED


def _is_dotenv(name: str) -> bool:
    return name.startswith(".env.") or name.endswith(".env")
