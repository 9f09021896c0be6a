"""Prompts are files. Each is a system part and then turns, and a missing variable is an error."""

import json
import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import jinja2

TURN = re.compile(r"\n=== (user|assistant) ===\n")

Messages = list[dict[str, str]]


@cache
def _templates(package: str, name: str) -> list[tuple[str, "jinja2.Template"]]:
    import jinja2  # a gate with no critic need not pay for it

    loader = jinja2.PackageLoader(package, "prompts")
    environment = jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["json"] = lambda value: json.dumps(value, ensure_ascii=False)
    source, _, _ = loader.get_source(environment, f"{name}.md")
    # Split before rendering, so that no value can move itself into the system part.
    parts = ["system", *TURN.split(source)]
    return list(zip(parts[::2], map(environment.from_string, parts[1::2]), strict=True))


def render(package: str, name: str, /, **values: object) -> Messages:
    parts = _templates(package, name)
    return [{"role": role, "content": template.render(values).strip()} for role, template in parts]
