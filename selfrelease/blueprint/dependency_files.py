"""What an install reads: a declared dependency file, and the files of the repository that it leads to."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Literal
from urllib.parse import unquote

from selfrelease.core.errors import InputError
from selfrelease.git.snapshot import Snapshot

Tool = Literal["uv", "pip", "npm"]
"""How a file is installed: as uv's own lock file, as requirements, or with `npm ci`."""

ARCHIVES = (".whl", ".tar.gz", ".tgz", ".zip")
NPM_LOCKS = ("package-lock.json", "npm-shrinkwrap.json")
BESIDE: dict[Tool, tuple[str, ...]] = {
    "uv": ("pyproject.toml", "uv.toml", ".python-version"),
    "pip": ("uv.toml", ".python-version"),
    "npm": ("package.json", ".npmrc"),
}
_MANIFEST: dict[Tool, str] = {"uv": "pyproject.toml", "pip": "pyproject.toml", "npm": "package.json"}

_WORD = re.compile(r"[^\s\"',=\[\]{};#]+")
_INCLUDED = re.compile(r"^\s*(?:-[rc]|--requirement|--constraint)[\s=]*(\S+)", re.MULTILINE)
_OF_NODE = re.compile(r"package(-lock)?\.json|npm-shrinkwrap\.json|yarn\.lock|pnpm-lock\.ya?ml|bun\.lockb?")


def tool_for(path: str) -> Tool:
    name = posixpath.basename(path)
    if name == "uv.lock":
        return "uv"
    if name in NPM_LOCKS:
        return "npm"
    if name.endswith((".txt", ".in")) or name == "pyproject.toml":
        return "pip"
    raise InputError(
        f"`dependencies` cannot install {path}",
        "Name a uv.lock, a requirements file, a pyproject.toml or a package-lock.json. "
        "Other tools can export one.",
    )


def is_of_node(path: str) -> bool:
    return bool(_OF_NODE.fullmatch(posixpath.basename(path)))


def check_declared(declared: Sequence[str], snapshot: Snapshot) -> None:
    tools = [tool for tool in map(tool_for, declared) if tool != "npm"]
    if "uv" in tools and len(tools) > 1:
        raise InputError(
            "`dependencies` names a uv.lock and another Python file", "Keep one: a side has one Python."
        )
    if missing := [path for path in declared if path not in snapshot]:
        raise InputError(
            f"`dependencies` names {missing[0]}, which is not in git",
            "Commit it, or give its path from the repository's root.",
        )


def files_read_for(declared: str, snapshot: Snapshot) -> set[str]:
    """It errs towards more. What is not among them is missing in the install, which then fails."""
    tool, home = tool_for(declared), posixpath.dirname(declared)
    waiting = [
        declared,
        *(posixpath.join(folder, name) for folder in (home, "") for name in BESIDE[tool][-1:]),
    ]
    waiting += [posixpath.join(home, name) for name in BESIDE[tool]]
    offered: dict[str, list[str]] = {}
    for path in snapshot.entries:
        if path.endswith(ARCHIVES) or posixpath.basename(path) == _MANIFEST[tool]:
            offered.setdefault(path, []).append(path)
            offered.setdefault(posixpath.dirname(path) or ".", []).append(path)
    found = set()
    for path in waiting:
        if path in snapshot and path not in found:
            found.add(path)
            if not path.endswith(ARCHIVES):
                included, mentioned = _named_in(path, snapshot.read(path))
                waiting += included
                waiting += (each for place in mentioned & offered.keys() for each in offered[place])
    return found


@lru_cache(maxsize=32)
def _named_in(path: str, content: bytes) -> tuple[set[str], set[str]]:
    """The files that it includes, and every place that one of its words could mean."""
    text = content.decode(errors="replace").replace("\0", "")
    return set(_places(path, _INCLUDED.findall(text))), set(_places(path, set(_WORD.findall(text))))


def _places(file: str, words: Sequence[str] | set[str]) -> Iterator[str]:
    """A path in a requirements file may start from that file, or from where the install runs."""
    folders = [str(folder) for folder in PurePosixPath(file).parents]
    for word in (unquote(word).removeprefix("file:") for word in words if "://" not in word):
        yield from (posixpath.normpath(f"{folder}/{word}") for folder in folders)
