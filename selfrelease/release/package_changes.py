"""Which changes to dependency files the gate tests, and which it cannot see."""

import contextlib
import posixpath
import tomllib
from collections.abc import Iterator, Sequence

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.dependency_files import is_of_node
from selfrelease.blueprint.documents import decode
from selfrelease.blueprint.layout import SOURCE_SUFFIXES
from selfrelease.core.text import some_of
from selfrelease.environments.python import PYPROJECT
from selfrelease.git.snapshot import is_within

_BUILD_SETTINGS = (
    *(("hatch", "build"), ("pdm", "build"), ("flit", "module"), ("uv", "build-backend"), ("uv", "package")),
    *(("poetry", key) for key in ("packages", "include", "exclude")),
    *(("setuptools", key) for key in ("packages", "py-modules", "package-dir", "package-data")),
)
"""The keys under [tool] that say what goes into a wheel."""


def tested_changes(main: Blueprint, candidate: Blueprint, changed: Sequence[str]) -> list[str]:
    """The changed files from which a side's packages are built."""
    declaration = [candidate.path(layout.SPEC)] if main.dependencies != candidate.dependencies else []
    return [path for path in changed if path in {*main.package_files, *candidate.package_files, *declaration}]


def untested_changes(main: Blueprint, candidate: Blueprint, changed: Sequence[str]) -> Iterator[str]:
    """A sentence for each kind of change that no run would show."""
    if borrowed := dict.fromkeys(_borrowed(main, candidate, changed)):
        yield (
            f"It changes {some_of(borrowed)}, but would run with the packages installed here. "
            "Name the lock file as `dependencies` in blueprint.yaml, or accept that with --approve."
        )
    for path in tested_changes(main, candidate, changed):
        if path.endswith(PYPROJECT) and _build_settings(main, path) != _build_settings(candidate, path):
            yield (
                f"It changes how {path} builds its package, and the gate imports that from the tree. "
                "Test the build yourself, and accept it with --approve."
            )


def _build_settings(side: Blueprint, path: str) -> list[object]:
    with contextlib.suppress(KeyError, ValueError, AttributeError):  # the install reports those
        document = tomllib.loads(decode(path, side.snapshot.read(path)))
        tools = (document.get("tool", {}).get(tool, {}).get(key) for tool, key in _BUILD_SETTINGS)
        return list(filter(None, [document.get("build-system"), *tools]))
    return []


def _borrowed(main: Blueprint, candidate: Blueprint, changed: Sequence[str]) -> Iterator[str]:
    """The changed files that set packages which the candidate would borrow from this machine."""
    if not set(map(is_of_node, main.dependencies)) <= set(map(is_of_node, candidate.dependencies)):
        yield from [candidate.path(layout.SPEC)] if candidate.exists else []
    declared = {(_folder_of(path), is_of_node(path)) for path in candidate.dependencies}
    for path in filter(layout.is_dependency_file, changed):
        is_declared = path in candidate.package_files or (_folder_of(path), is_of_node(path)) in declared
        if not is_declared and path not in main.package_files and _sets_packages_of(main, path):
            yield path


def _folder_of(dependency_file: str) -> str:
    return posixpath.dirname(dependency_file).removesuffix("requirements").rstrip("/") or "."


def _sets_packages_of(blueprint: Blueprint, path: str) -> bool:
    """Whether it is the blueprint's own dependency file, or lies in a folder above its code."""
    if blueprint.owns(path):
        return not blueprint.judges(path)
    # A companion's code may be anywhere.
    runs_more = bool(blueprint.readable_spec.companions)
    code = (
        each
        for each in blueprint.runtime.entries
        if each.endswith(SOURCE_SUFFIXES) and (runs_more or blueprint.owns(each))
    )
    return any(
        is_within(each, _folder_of(path)) and not (is_of_node(path) and each.endswith(".py")) for each in code
    )
