"""What a new function may build on, described briefly enough for a prompt."""

import contextlib
from dataclasses import dataclass

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.functions import function_names, function_path
from selfrelease.extend.codebase import Codebase
from selfrelease.extend.data_files import describe_data
from selfrelease.extend.source import definition, header_of
from selfrelease.llm.search import as_many_as_fit, shortlist
from selfrelease.runner.session import Session

MAX_FUNCTIONS = 8


@dataclass(frozen=True)
class Resources:
    functions: list[str]
    outline: list[str]
    sources: list[str]
    data: list[str]
    classes: set[str]
    homes: dict[str, str]
    """The module of every name that may be imported, shown or not."""

    @classmethod
    def of(
        cls, session: Session, main: Blueprint, request: str, leaving_out: str | None, share: float = 1
    ) -> "Resources":
        """`share` is the part of `engine.context_characters` that they may take."""
        blueprint = session.readable.part_of(main)
        room = int(session.engine.settings.context_characters * share)
        names = [name for name in function_names(blueprint) if name != leaving_out]
        codebase = Codebase(blueprint)
        homes = codebase.homes | {name: f"{layout.FUNCTIONS}.{name}" for name in names}
        return cls(
            as_many_as_fit(_functions(blueprint, names, request), room // 6),
            *codebase.describe(request, room // 3),
            as_many_as_fit(describe_data(blueprint, request), room // 4),
            codebase.classes,
            {name: module for name, module in homes.items() if name != leaving_out},
        )


def _functions(blueprint: Blueprint, names: list[str], request: str) -> list[str]:
    purposes = {name: blueprint.purpose_of(name) for name in names}
    lines = []
    for name in shortlist(purposes, request, MAX_FUNCTIONS):
        with contextlib.suppress(ValueError):  # a file that does not parse cannot be imported either
            if function := definition(blueprint.text(function_path(name)), name):
                header = header_of(function).removeprefix("def ")
                lines.append(f"from {layout.FUNCTIONS}.{name} import {name}  # {header}. {purposes[name]}")
    return lines
