"""The modules under functions/, and how they import each other."""

import ast
import contextlib
from collections.abc import Collection, Iterator

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.core.errors import InputError
from selfrelease.llm.parsing import parse_python


def function_path(name: str) -> str:
    return f"{layout.FUNCTIONS}/{name}.py"


def function_names(blueprint: Blueprint) -> list[str]:
    paths = map(blueprint.inner_path, blueprint.files(layout.FUNCTIONS).entries)
    names = (path.removeprefix(layout.FUNCTIONS + "/") for path in paths if path.endswith(".py"))
    return [name.removesuffix(".py") for name in names if "/" not in name and name != "__init__.py"]


def import_cycle(blueprint: Blueprint, name: str, source: str) -> list[str] | None:
    """The route by which this source for `name` would come to import itself."""
    routes, seen = [[name, each] for each in _imported_functions(source)], set()
    for route in routes:
        if route[-1] == name:
            return route
        if route[-1] not in seen:
            seen.add(route[-1])
            routes += [
                [*route, each] for each in _imported_functions(blueprint.text(function_path(route[-1])))
            ]
    return None


def refuse_cycles(blueprint: Blueprint, changed: Collection[str]) -> None:
    edited = Blueprint(blueprint.name, blueprint.snapshot.where(set(changed).__contains__))
    for name in function_names(edited):
        path = function_path(name)
        if cycle := import_cycle(blueprint, name, blueprint.text(path)):
            raise InputError(
                f"{blueprint.path(path)} makes an import cycle: {' -> '.join(cycle)}",
                "Move what they share into a function of its own.",
            )


def _imported_functions(source: str) -> Iterator[str]:
    with contextlib.suppress(ValueError):  # a file that does not parse imports nothing
        for node in ast.walk(parse_python(source)):
            if isinstance(node, ast.Import):
                modules = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                package = ".".join(filter(None, [layout.FUNCTIONS if node.level else "", node.module]))
                modules = [f"{package}.{alias.name}" for alias in node.names]
            else:
                continue
            yield from (each.split(".")[1] for each in modules if each.startswith(f"{layout.FUNCTIONS}."))
