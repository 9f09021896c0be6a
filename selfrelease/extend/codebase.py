"""The Python that a blueprint includes, as an outline of its API and the source that bears on a request."""

import ast
import contextlib
from dataclasses import dataclass
from pathlib import PurePosixPath

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.extend.source import Function, header_of
from selfrelease.git.snapshot import is_within
from selfrelease.llm.parsing import parse_python
from selfrelease.llm.search import as_many_as_fit, shortlist
from selfrelease.runner.readable import MAX_FILE_BYTES

MOST_SOURCES = 2


@dataclass(frozen=True)
class Definition:
    module: str
    name: str
    outline: str
    source: str
    is_class: bool


class Codebase:
    def __init__(self, blueprint: Blueprint) -> None:
        roots = sorted([blueprint.folder, *blueprint.settings.pythonpath], key=len, reverse=True)
        files = blueprint.runtime_in(blueprint.snapshot)
        modules = {
            path: module
            for path, entry in files.entries.items()
            if entry.size <= MAX_FILE_BYTES and (module := _module_of(path, roots))
        }
        self.definitions = [
            definition
            for path, content in sorted(files.read_many(modules).items())
            for definition in _definitions(modules[path], content.decode("utf-8-sig", errors="replace"))
        ]

    @property
    def homes(self) -> dict[str, str]:
        """The module of each name that only one defines."""
        modules: dict[str, list[str]] = {}
        for each in self.definitions:
            modules.setdefault(each.name, []).append(each.module)
        return {name: found[0] for name, found in modules.items() if len(found) == 1}

    @property
    def classes(self) -> set[str]:
        return {each.name for each in self.definitions if each.is_class}

    def describe(self, request: str, room: int) -> tuple[list[str], list[str]]:
        """The best matches in full, and as many of the rest in outline as fit."""
        texts = {str(place): f"{each.name} {each.source}" for place, each in enumerate(self.definitions)}
        ranked = [self.definitions[int(place)] for place in shortlist(texts, request, len(texts))]
        sources = as_many_as_fit(
            (f"# {each.module}\n{each.source}" for each in ranked[:MOST_SOURCES]), room // 2
        )
        rest = [each for each in ranked if f"# {each.module}\n{each.source}" not in sources]
        return as_many_as_fit((f"# {each.module}\n{each.outline}" for each in rest), room // 2), sources


def _module_of(path: str, roots: list[str]) -> str | None:
    root = next((root for root in roots if is_within(path, root)), None)
    if root is None or not path.endswith(".py"):
        return None
    parts = PurePosixPath(path).relative_to(root).with_suffix("").parts
    is_test = any(part in ("tests", "conftest") or part.startswith("test_") for part in parts)
    if is_test or parts[0] == layout.FUNCTIONS or not all(map(str.isidentifier, parts)):
        return None
    return ".".join(parts).removesuffix(".__init__")


def _definitions(module: str, source: str) -> list[Definition]:
    with contextlib.suppress(ValueError):  # a file that does not parse cannot be imported either
        lines = source.splitlines()
        return [
            Definition(
                module,
                node.name,
                "\n".join(_outline(node)),
                _source(node, lines),
                isinstance(node, ast.ClassDef),
            )
            for node in parse_python(source).body
            if isinstance(node, Function | ast.ClassDef) and not node.name.startswith("_")
        ]
    return []


def _source(node: Function | ast.ClassDef, lines: list[str]) -> str:
    start = min([node.lineno, *(each.lineno for each in node.decorator_list)])
    return "\n".join(line for line in lines[start - 1 : node.end_lineno] if line.strip())


def _outline(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.AnnAssign | ast.Assign):
        return [] if (line := ast.unparse(node)).startswith("_") else [line[:100]]
    if not isinstance(node, Function | ast.ClassDef) or (
        node.name.startswith("_") and node.name != "__init__"
    ):
        return []
    purpose = (ast.get_docstring(node) or "").partition("\n")[0]
    remark = f"  # {purpose}" if purpose else ""
    decorators = [f"@{ast.unparse(each)}" for each in node.decorator_list]
    if isinstance(node, Function):
        return [*decorators, header_of(node) + remark]
    bases = f"({', '.join(map(ast.unparse, node.bases))})" if node.bases else ""
    members = [f"  {line}" for member in node.body for line in _outline(member)]
    return [*decorators, f"class {node.name}{bases}:{remark}", *members]
