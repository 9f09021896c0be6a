"""Works out the settings that let an existing agent and its case file be gated where they are."""

import ast
import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from selfrelease.blueprint import layout
from selfrelease.blueprint.case_files import read_rows
from selfrelease.blueprint.peer_cases import EXPECTED
from selfrelease.blueprint.selection import LITTER, is_env_file
from selfrelease.blueprint.tables import plain
from selfrelease.core.errors import InputError
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import is_within

USUAL_COLUMNS = {
    "input": ("question", "query", "prompt", "message", "text", "request", "utterance"),
    "expected": ("answer", "expected_output", "expected_answer", "label", "target", "ground_truth", "output"),
}
USUAL_INTERPRETERS = (".venv/bin/python", "venv/bin/python")


@dataclass(frozen=True)
class Code:
    include: list[str]
    pythonpath: list[str]
    python: str | None

    @classmethod
    def behind(cls, repository: Repository, entry: str) -> "Code":
        files = _files(repository)
        module = entry.partition(":")[0]
        root = _import_root(files, module)
        include = [root] if root != "." else sorted(_reachable(repository, files, module.partition(".")[0]))
        python = next((path for path in USUAL_INTERPRETERS if (repository.folder / path).exists()), None)
        return cls(include, [root], python)


def guess_columns(name: str, content: bytes, given: Mapping[str, str]) -> dict[str, str]:
    """A guess is made only where one usual name is there and ours is not."""
    rows = read_rows(name, content, [*given.values(), *USUAL_COLUMNS["input"]])
    first = next((row for _, row in rows if isinstance(row, dict)), {})
    present = {plain(key): key for key in first}
    if any(key in ("function", "vars", "ideal") or key.startswith(EXPECTED) for key in present):
        return dict(given)
    guesses = {}
    for ours, usual in USUAL_COLUMNS.items():
        found = [present[each] for each in usual if each in present]
        if ours not in present and len(found) == 1:
            guesses[ours] = found[0]
    return {**guesses, **given}


def _files(repository: Repository) -> list[str]:
    listing = repository.run("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return sorted(
        path
        for path in os.fsdecode(listing).split("\0")
        if path and not (LITTER.intersection(path.split("/")) or is_env_file(path) or layout.locate(path))
    )


def _import_root(files: list[str], module: str) -> str:
    stem = module.replace(".", "/")
    endings = (f"/{stem}.py", f"/{stem}/__init__.py")
    roots = {
        f"/{path}".removesuffix(end)[1:] or "."
        for path in files
        for end in endings
        if f"/{path}".endswith(end)
    }
    usual = next((root for root in (".", "src") if root in roots), None)
    if usual is None and len(roots) != 1:
        problem = (
            f"is in several folders ({', '.join(sorted(roots))})" if roots else "is not in this repository"
        )
        raise InputError(
            f"The module {module} {problem}",
            "Give --entry as the module's dotted path, a colon, and the function.",
        )
    return usual or roots.pop()


def _reachable(repository: Repository, files: list[str], first: str) -> set[str]:
    """The top-level files and folders that a module imports or names, directly or through others."""
    top_level = {path.partition("/")[0] for path in files} - {layout.CONFIG}
    found: set[str] = set()
    waiting = [first, f"{first}.py"]
    for name in waiting:
        if name in top_level and name not in found:
            found.add(name)
            for path in (path for path in files if is_within(path, name) and path.endswith(".py")):
                with contextlib.suppress(OSError, SyntaxError, ValueError):
                    waiting += _mentions(ast.parse((repository.folder / path).read_bytes()))
    return found


def _mentions(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules = (
                [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module or ""]
            )
            yield from (module.partition(".")[0] + suffix for module in modules for suffix in ("", ".py"))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from PurePosixPath(node.value).parts[:1]
