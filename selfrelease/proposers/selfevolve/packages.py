"""Stops a request that needs a package which is not installed, before any stand-in for it is written."""

import ast
import re
import sys
from collections.abc import Iterable, Mapping

from selfrelease.core.errors import NoCandidateError
from selfrelease.core.text import some_of
from selfrelease.proposers.actions import Actions
from selfrelease.proposers.workspace import Workspace

_FIND = "import importlib.util\nprint(*(each for each in {!r} if not importlib.util.find_spec(each)))"


def require_packages(workspace: Workspace, request: str, modules: Mapping[str, str]) -> None:
    """`modules` has each package's module, by its name. One that the request does not name is no need."""
    ours = {part.removesuffix(".py") for path in workspace.files for part in path.split("/")}
    named = {
        top: name
        for name, module in modules.items()
        if (top := module.partition(".")[0]).isidentifier()
        and top not in {*sys.stdlib_module_names, *ours}
        and name.strip()
        and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", request, re.IGNORECASE)
    }
    absent = Actions(workspace).run(_FIND.format([*named])).split() if named else []
    if missing := [name for module, name in named.items() if module in absent]:
        raise NoCandidateError(
            f"The request needs {some_of(missing)}, which is not installed for the blueprint's Python",
            "Install it there and run the command again, or leave it out of the request.",
        )


def require_imported_packages(workspace: Workspace, request: str, source: str) -> None:
    require_packages(workspace, request, {module: module for module in _imports(source)})


def _imports(source: str) -> Iterable[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
