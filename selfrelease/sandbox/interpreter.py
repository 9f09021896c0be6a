"""The Python that runs a blueprint: where its files are, and what is installed in it."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlparse

from selfrelease.core.errors import InputError
from selfrelease.core.keys import key_of

OLDEST_PYTHON = (3, 9)

_DESCRIBE = (
    "import json, sys; "
    "print(json.dumps([sys.executable, sys.prefix, sys.base_prefix, sys.path[1:], sys.version_info[:3]]))"
)


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    prefixes: tuple[Path, ...]
    library_paths: tuple[Path, ...]
    packages: frozenset[str]
    editable: dict[str, Path]
    """The source folders of editable installs, by package."""
    fingerprint: str
    inventory: str
    """Of the versions alone, so that it is equal on machines that were set up alike."""

    @classmethod
    def inspect(cls, executable: str) -> "Interpreter":
        fix = "Check `python:` in evals/gate.yaml, and that the environment exists."
        try:
            home = {"HOME": os.environ.get("HOME", "/"), "PATH": os.environ.get("PATH", os.defpath)}
            reply = subprocess.run([executable, "-c", _DESCRIBE], env=home, cwd="/", capture_output=True)
            real, prefix, base_prefix, paths, version = json.loads(reply.stdout)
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
        editable.pop("selfrelease", None)
        # A module dropped into site-packages, or edited in an editable install, changes no version.
        loose = [file for folder in folders for file in folder.glob("*.py")]
        loose += [file for source in editable.values() for file in _sources(source)]
        state = [(str(path), path.lstat().st_mtime_ns) for path in sorted(metadata + loose)]
        return cls(
            executable=Path(real),
            prefixes=(Path(prefix), Path(base_prefix)),
            library_paths=folders,
            packages=frozenset(map(_package, metadata)),
            editable=editable,
            fingerprint=key_of(real, version, state),
            inventory=key_of(version, sorted(found.name for found in metadata)),
        )


def _package(metadata: Path) -> str:
    return metadata.stem.partition("-")[0].lower()


def _editable_source(metadata: Path) -> Path | None:
    record = metadata / "direct_url.json"
    origin = json.loads(record.read_bytes()) if record.is_file() else {}
    return Path(unquote(urlparse(origin["url"]).path)) if origin.get("dir_info", {}).get("editable") else None


def _sources(project: Path) -> list[Path]:
    found = []
    for folder, subfolders, files in os.walk(project):
        skip = "pyvenv.cfg" in files
        subfolders[:] = [name for name in subfolders if not skip and name.isidentifier()]
        found += [Path(folder, name) for name in files if name.endswith(".py")]
    return found
