"""The Python that runs a blueprint: where its files are, and what is installed in it."""

import json
import os
import stat
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from selfrelease.core.errors import InputError
from selfrelease.core.keys import key_of

OLDEST_PYTHON = (3, 9)
SYSTEM_VARIABLES = ("SYSTEMROOT", "SYSTEMDRIVE", "COMSPEC", "PATHEXT", "WINDIR")
"""Those without which programs do not start on Windows."""

_DESCRIBE = (
    "import json, os, sys; print(json.dumps([sys.executable, sys._base_executable, sys.prefix, "
    "sys.base_prefix, sys.path[1:], os.path.dirname(os.__file__), sys.version_info[:3], sys.version]))"
)
_WRITTEN_BY_TOOLS = frozenset(
    {"__pycache__", ".git", ".hg", ".cache", ".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
)


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    prefixes: tuple[Path, ...]
    library_paths: tuple[Path, ...]
    packages: frozenset[str]
    editable: dict[str, Path]
    """The source folders of editable installs, by package."""
    build: str
    """Its version with the date on which it was built, which stands for the standard library."""
    package_folders: tuple[Path, ...]
    """Where all else that it can import lies."""
    version: tuple[int, ...]
    inventory: str
    """Of the versions alone, so that it is equal on machines that were set up alike."""

    @classmethod
    def inspect(cls, executable: str, *, bare: bool = False) -> "Interpreter":
        fix = "Check `python:` in evals/gate.yaml, and that the environment exists."
        try:
            kept = {
                name: os.environ[name] for name in ("HOME", "PATH", *SYSTEM_VARIABLES) if name in os.environ
            }
            command = [executable, *(["-S"] if bare else []), "-c", _DESCRIBE]
            reply = subprocess.run(command, env=kept, cwd="/", capture_output=True)
            real, base, prefix, base_prefix, paths, standard_library, version, build = json.loads(
                reply.stdout
            )
        except (OSError, ValueError):
            raise InputError(f"{executable} is not a working Python interpreter", fix) from None
        if tuple(version) < OLDEST_PYTHON:
            raise InputError(f"{executable} is older than Python 3.9", fix)

        folders = tuple(Path(path) for path in paths if os.path.exists(path))
        metadata = sorted(found for folder in folders for found in folder.glob("*.*-info"))
        editable = {_package(found): source for found in metadata if (source := _editable_source(found))}
        editable |= {
            link.stem: Path(link.read_text().partition("\n")[0])
            for folder in folders
            for link in folder.glob("*.egg-link")
        }
        ours = editable.pop("selfrelease", None)
        package_folders = [folder for folder in folders if folder not in (Path(standard_library), ours)]
        return cls(
            executable=Path(base).resolve() if bare else Path(real),
            prefixes=(Path(base_prefix if bare else prefix), Path(base_prefix)),
            library_paths=folders,
            packages=frozenset(map(_package, metadata)),
            editable=editable,
            build=build,
            package_folders=(*package_folders, *editable.values()),
            version=tuple(version),
            inventory=key_of(version, sorted(found.name for found in metadata)),
        )

    @cached_property
    def bare(self) -> "Interpreter":
        """The same Python with the standard library alone, outside any virtual environment."""
        return self.inspect(str(self.executable), bare=True)

    @cached_property
    def fingerprint(self) -> str:
        """A hash that changes with any installed file, since a patch in place changes no version."""
        return key_of(str(self.executable), self.build, files_fingerprint(self.package_folders))


def files_fingerprint(folders: Iterable[Path]) -> str:
    """A hash of the path, size and modification time of each file under the folders, through links.

    Caches, git's own files and virtual environments inside them are left out. A file may be given too.
    """
    state: list[str] = []
    seen: set[tuple[int, int]] = set()
    given = set(map(str, folders))
    waiting = sorted(given, reverse=True)
    while waiting:
        path = waiting.pop()
        try:
            details = os.stat(path)
            if not stat.S_ISDIR(details.st_mode):
                state.append(f"{path} {details.st_size} {details.st_mtime_ns}")
            elif (identity := (details.st_dev, details.st_ino)) in seen:
                state.append(f"{path} {os.path.realpath(path)}")
            else:
                seen.add(identity)
                with os.scandir(path) as entries:
                    inside = {entry.name: entry.path for entry in entries}
                if path in given or "pyvenv.cfg" not in inside:
                    waiting += [inside[name] for name in sorted(inside.keys() - _WRITTEN_BY_TOOLS)]
        except OSError:  # a broken link, or a folder that we may not read
            state.append(path)
    return key_of(state)


def _package(metadata: Path) -> str:
    return metadata.stem.partition("-")[0].lower()


def _editable_source(metadata: Path) -> Path | None:
    record = metadata / "direct_url.json"
    origin = json.loads(record.read_bytes()) if record.is_file() else {}
    return (
        Path(url2pathname(urlparse(origin["url"]).path))
        if origin.get("dir_info", {}).get("editable")
        else None
    )
