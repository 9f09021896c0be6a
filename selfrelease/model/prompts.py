"""Prompts are files. Each has a system part and a user part, and a missing variable is an error."""

import json
from functools import cache

import jinja2

USER_PART = "\n=== user ===\n"

Messages = list[dict[str, str]]


@cache
def _templates(package: str, name: str) -> list[jinja2.Template]:
    loader = jinja2.PackageLoader(package, "prompts")
    environment = jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["json"] = lambda value: json.dumps(value, ensure_ascii=False)
    source, _, _ = loader.get_source(environment, f"{name}.md")
    # Split before rendering, so that no value can move itself into the system part.
    return [environment.from_string(part) for part in source.split(USER_PART)]


def render(package: str, name: str, /, **values: object) -> Messages:
    parts = zip(("system", "user"), _templates(package, name), strict=True)
    return [{"role": role, "content": template.render(values).strip()} for role, template in parts]
