"""Plans the install of a uv.lock or of requirements, and finds the Python that it needs."""

import posixpath
import re
import subprocess
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from uv import find_uv_bin

from selfrelease.blueprint.dependency_files import ARCHIVES
from selfrelease.blueprint.documents import decode
from selfrelease.core.errors import OutageError
from selfrelease.environments.install import Install, OwnPackage, UnresolvableError
from selfrelease.git.snapshot import FILE, Contents, Snapshot
from selfrelease.sandbox.interpreter import Interpreter

PYPROJECT = "pyproject.toml"
OWN_DEPENDENCIES = "own-packages.txt"

_LOCAL_FOLDER = re.compile(
    r"^(?:(?:-e|--editable)[ =]*)?(?:[\w.-]+ *@ *)?(?:file:)?(?P<path>\.[^\s\[;#]*|[\w-]+/[^\s\[;#]*)"
    r"(?:\[(?P<extras>[^\]]*)\])?.*$",
    re.MULTILINE,
)
_VERSION = re.compile(r"^(?:cpython-?|python)?(\d+\.\d+)", re.MULTILINE)


def plan_lock(lock: str, inputs: Contents, tree: Snapshot, *, with_tests: bool) -> Install:
    folder, locked = posixpath.dirname(lock) or ".", _toml(lock, inputs)
    own, skipped = [], []
    for package in locked.get("package", []):
        source = package.get("source", {})
        if place := source.get("editable") or source.get("directory") or source.get("virtual"):
            own += _own_package(posixpath.normpath(f"{folder}/{place}"), inputs, tree)
            skipped += [f"--no-install-package={package['name']}"]
    # What ships has no development packages, so only a blueprint with pytest cases gets them.
    arguments = ("sync", "--locked", *skipped, *([] if with_tests else ["--no-default-groups"]))
    return Install(
        "uv", folder, inputs, arguments, tuple(own), _wanted(folder, inputs, locked.get("requires-python"))
    )


def plan_requirements(files: Sequence[str], inputs: Contents, tree: Snapshot) -> Install:
    """A line that names a folder of the repository gives way to the dependencies of the package there."""
    folder = posixpath.dirname(files[0]).removesuffix("requirements").rstrip("/") or "."
    projects = {posixpath.dirname(path) or ".": "" for path in files if path.endswith(PYPROJECT)}

    def without_folder(line: re.Match[str]) -> str:
        place = posixpath.normpath(f"{folder}/{line['path']}")
        if line["path"].endswith(ARCHIVES) or not tree.under(place).entries:
            return line[0]
        projects[place] = line["extras"] or ""
        return ""

    edited = dict(inputs)
    for path in (path for path in inputs if not path.endswith((*ARCHIVES, ".toml", ".python-version"))):
        edited[path] = (FILE, _LOCAL_FOLDER.sub(without_folder, decode(path, inputs[path][1])).encode())
    needs = [line for place, extras in projects.items() for line in _dependencies(place, extras, inputs)]
    edited[OWN_DEPENDENCIES] = (FILE, "\n".join(needs).encode())
    sources = [*(path for path in files if not path.endswith(PYPROJECT)), OWN_DEPENDENCIES]
    arguments = ("pip", "install", *(f"--requirements={posixpath.relpath(path, folder)}" for path in sources))
    own = tuple(package for place in projects for package in _own_package(place, inputs, tree))
    required = _project(folder, inputs).get("requires-python")
    return Install("pip", folder, edited, arguments, own, _wanted(folder, inputs, required))


def python_for(install: Install, preferred: Interpreter) -> Interpreter:
    """A bare interpreter of this machine. The install only says which versions will do."""
    if install.python is None or ".".join(map(str, preferred.version)) in SpecifierSet(install.python):
        return preferred
    command = [
        find_uv_bin(),
        "python",
        "find",
        "--system",
        "--no-project",
        "--no-config",
        "--",
        install.python,
    ]
    found = subprocess.run(command, capture_output=True, text=True, cwd=Path.home())
    if found.returncode:
        raise OutageError(
            f"The packages need Python {install.python}, which is not on this machine",
            f"Run `{find_uv_bin()} python install '{install.python}'`.",
        )
    return Interpreter.inspect(found.stdout.strip(), bare=True)


def _wanted(folder: str, inputs: Contents, required: object) -> str | None:
    paths = (posixpath.normpath(f"{each}/.python-version") for each in (folder, "."))
    pinned = next((_VERSION.search(decode(path, inputs[path][1])) for path in paths if path in inputs), None)
    try:
        allowed = SpecifierSet(str(required or ""))
    except InvalidSpecifier as error:
        raise UnresolvableError(f"`requires-python` cannot be read: {error}") from None
    if pinned and not any(f"{pinned[1]}.{patch}" in allowed for patch in range(100)):
        raise UnresolvableError(f".python-version says {pinned[1]}, and `requires-python` says {allowed}")
    return str(allowed & f"=={pinned[1]}.*" if pinned else allowed) or None


def _toml(path: str, inputs: Contents) -> dict[str, Any]:
    try:
        return tomllib.loads(decode(path, inputs[path][1])) if path in inputs else {}
    except tomllib.TOMLDecodeError as error:
        raise UnresolvableError(f"{path} is not TOML: {error}") from None


def _project(folder: str, inputs: Contents) -> dict[str, Any]:
    return dict(_toml(posixpath.normpath(f"{folder}/{PYPROJECT}"), inputs).get("project", {}))


def _dependencies(folder: str, extras: str, inputs: Contents) -> Iterator[str]:
    project = _project(folder, inputs)
    if not project or "dependencies" in project.get("dynamic", ()):
        raise OutageError(
            f"The dependencies of the package in {folder}/ can be known only by running its build",
            f"List them under [project] in its {PYPROJECT}, or name a file that lists them all.",
        )
    yield from project.get("dependencies", [])
    for extra in filter(None, map(str.strip, extras.split(","))):
        yield from project.get("optional-dependencies", {}).get(extra, [])


def _own_package(folder: str, inputs: Contents, tree: Snapshot) -> list[OwnPackage]:
    project, source = _project(folder, inputs), posixpath.normpath(f"{folder}/src")
    root = source if tree.under(source).entries else folder
    if "name" not in project:
        return []
    return [OwnPackage(project["name"], project.get("version", "0"), root, dict(project.get("scripts", {})))]
