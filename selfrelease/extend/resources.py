"""What a new function may build on, described briefly enough for a prompt."""

import contextlib
from dataclasses import dataclass

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.extend.source import definition, function_path, header_of
from selfrelease.model.search import shortlist

MAX_FUNCTIONS = 8


@dataclass(frozen=True)
class Resources:
    functions: list[str]

    @classmethod
    def of(cls, blueprint: Blueprint, request: str, leaving_out: str | None) -> "Resources":
        prefix = blueprint.path(layout.FUNCTIONS) + "/"
        paths = (path.removeprefix(prefix) for path in blueprint.files(layout.FUNCTIONS).entries)
        names = [path.removesuffix(".py") for path in paths if path.endswith(".py") and "/" not in path]
        purposes = {
            name: str(blueprint.tools.get(name, {}).get("function", {}).get("description", ""))
            for name in names
            if name != leaving_out
        }
        functions = []
        for name in shortlist(purposes, request, MAX_FUNCTIONS):
            with contextlib.suppress(ValueError):  # a file that does not parse cannot be imported either
                if function := definition(blueprint.text(function_path(name)), name):
                    header = header_of(function).removeprefix("def ")
                    functions.append(
                        f"from {layout.FUNCTIONS}.{name} import {name}  # {header}. {purposes[name]}"
                    )
        return cls(functions)
