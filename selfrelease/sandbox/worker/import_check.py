"""Checks that modules import, and that their functions can be called as their descriptors say."""

from __future__ import annotations

import importlib
import inspect
from typing import Any, Callable

from .failures import headline
from .wire import Message

_COMPOSITION = ("$ref", "allOf", "anyOf", "oneOf")


def problems_by_module(job: Message) -> dict[str, str]:
    """What is wrong with each of the job's targets. A module with no problem is left out."""
    found: dict[str, list[str]] = {}
    for target in job["targets"]:
        problem = _problem(target["module"], target.get("name"), target.get("parameters"))
        if problem and problem not in found.setdefault(target["module"], []):
            found[target["module"]].append(problem)
    return {module: "; ".join(problems) for module, problems in found.items()}


def _problem(module: str, name: str | None, schema: Message | None) -> str | None:
    try:
        function: Any = importlib.import_module(module)
    except BaseException as error:
        return f"{module} does not import: {headline(error)}"
    if name is None:
        return None
    try:
        for part in name.split("."):
            function = getattr(function, part)
    except BaseException:  # a module's own __getattr__ may raise anything
        function = None
    if not callable(function):
        return f"{module} has no callable named {name}"
    misfits = _misfits(function, schema) if isinstance(schema, dict) else []
    return (
        f"the descriptor of {name} does not fit its signature: {', and '.join(misfits)}" if misfits else None
    )


def _misfits(function: Callable[..., object], schema: Message) -> list[str]:
    try:
        parameters = _parameters(function)
    except (TypeError, ValueError):  # some compiled functions do not tell
        return []
    properties = schema.get("properties")
    described = list(properties) if isinstance(properties, dict) else []
    by_keyword = {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    needed = [
        p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    misfits = [
        f"the function cannot take `{name}` by keyword"
        for name in described
        if name not in by_keyword and (name in needed or not takes_any)
    ]
    if not any(keyword in schema for keyword in _COMPOSITION):  # which may describe more
        misfits += [
            f"the descriptor lacks `{name}`, which has no default" for name in needed if name not in described
        ]
    return misfits


def _parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
    """A decorator's own parameters if it names them all, else those of the function that it wraps."""
    if inspect.isfunction(function):
        own = list(inspect.signature(function, follow_wrapped=False).parameters.values())
        if all(p.kind is not p.VAR_KEYWORD for p in own):
            return own
    return list(inspect.signature(function).parameters.values())
