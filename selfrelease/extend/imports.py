"""Adds the imports that a model forgot, where a name can mean only one thing. That saves a call."""

import ast
import builtins
import sys
from collections.abc import Mapping

from selfrelease.llm.parsing import parse_python

_USUAL_NAMES = {
    "typing": "Any Callable Dict Iterable Iterator List Optional Sequence Set Tuple Union",
    "collections": "Counter OrderedDict defaultdict deque namedtuple",
    "itertools": "accumulate chain combinations groupby permutations",
    "functools": "lru_cache reduce",
    "math": "ceil factorial floor gcd sqrt",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "pathlib": "Path",
}
_HOMES = {name: module for module, names in _USUAL_NAMES.items() for name in names.split()}


def with_imports(source: str, homes: Mapping[str, str]) -> str:
    """`homes` gives the module of each name that the blueprint defines."""
    tree = parse_python(source)
    if any(isinstance(node, ast.ImportFrom) and node.module == "__future__" for node in tree.body):
        return source
    lines = missing_imports(tree, homes)
    gap = "\n" if source.startswith(("import ", "from ")) else "\n\n\n"
    return "\n".join(lines) + gap + source if lines else source


def missing_imports(tree: ast.AST, homes: Mapping[str, str]) -> list[str]:
    dotted = {
        node.value.id
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)
    }
    lines = []
    for name in sorted(unbound_names(tree)):
        if home := homes.get(name) or _HOMES.get(name):
            lines.append(f"from {home} import {name}")
        elif name in dotted and (name in sys.stdlib_module_names or name == "pytest"):
            lines.append(f"import {name}")
    return sorted(lines, key=lambda line: line.startswith("from "))


def misplaced_imports(source: str, homes: Mapping[str, str]) -> list[str]:
    """The blueprint's own import of each name that the source takes from somewhere else."""
    return [
        f"from {homes[alias.name]} import {alias.name}"
        for node in ast.walk(parse_python(source))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if homes.get(alias.name, node.module) != node.module
    ]


def unbound_names(tree: ast.AST) -> set[str]:
    used: set[str] = set()
    bound = set(vars(builtins))
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            (used if isinstance(node.ctx, ast.Load) else bound).add(node.id)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.arg):
            bound.add(node.arg)
        elif isinstance(name := getattr(node, "name", None), str):
            bound.add(name)
    return used - bound
