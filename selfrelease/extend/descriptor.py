"""A function's OpenAI tool descriptor. It is derived from the code, so the two cannot disagree."""

import ast
import inspect
from collections.abc import Sequence
from typing import Any

from selfrelease.extend.checks import Check
from selfrelease.extend.source import Function, signature_of

Schema = dict[str, Any]

_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "none": "null",
    "nonetype": "null",
    **dict.fromkeys(("list", "tuple", "sequence", "iterable", "set"), "array"),
    **dict.fromkeys(("dict", "mapping"), "object"),
}


def descriptor_of(function: Function, description: str, checks: Sequence[Check]) -> dict[str, Any]:
    signature = signature_of(function)
    calls = [
        signature.bind(*each.args, **each.kwargs).arguments
        for each in checks
        if not each.raises and _binds(signature, each)
    ]
    named = {name: each for name, each in signature.parameters.items() if each.kind is not each.VAR_KEYWORD}
    properties = {}
    for name, parameter in named.items():
        values = [call[name] for call in calls if name in call]
        declared = _declared(parameter.annotation)
        # Annotations are not enforced, so the calls that are known to work have the last word.
        properties[name] = (
            declared if declared and all(_fits(value, declared) for value in values) else _observed(values)
        )
    parameters = {
        "type": "object",
        "properties": properties,
        "required": [name for name, each in named.items() if each.default is each.empty],
        "additionalProperties": len(named) < len(signature.parameters),
    }
    return {
        "type": "function",
        "function": {"name": function.name, "description": description, "parameters": parameters},
    }


def _binds(signature: inspect.Signature, check: Check) -> bool:
    try:
        signature.bind(*check.args, **check.kwargs)
    except TypeError:
        return False
    return True


def _declared(annotation: ast.expr | None) -> Schema:
    match annotation:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return _schema(_TYPES.get(name.lower()))
        case ast.Constant(value=None):
            return _schema("null")
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return _either([_declared(left), _declared(right)])
        case ast.Subscript(value=outer, slice=inner):
            parts = [_declared(each) for each in (inner.elts if isinstance(inner, ast.Tuple) else [inner])]
            if (name := ast.unparse(outer).rpartition(".")[2]) in ("Optional", "Union"):
                return _either([*parts, *([_schema("null")] if name == "Optional" else [])])
            schema = _declared(outer)
            return {**schema, "items": parts[0]} if "items" in schema and len(parts) == 1 else schema
    return {}


def _observed(values: Sequence[Any]) -> Schema:
    kinds = {_TYPES.get(type(value).__name__.lower()) for value in values}
    if kinds == {"array"}:
        return {"type": "array", "items": _observed([item for value in values for item in value])}
    # A few whole numbers do not show that a fraction would be wrong.
    return _either(
        [_schema(kind) for kind in sorted({"number" if kind == "integer" else kind or "" for kind in kinds})]
    )


def _schema(kind: str | None) -> Schema:
    if not kind:
        return {}
    return {"type": kind, "items": {}} if kind == "array" else {"type": kind}


def _either(options: list[Schema]) -> Schema:
    if not options or not all(options):
        return {}
    return options[0] if len(options) == 1 else {"anyOf": options}


def _fits(value: Any, schema: Schema) -> bool:
    if "anyOf" in schema:
        return any(_fits(value, option) for option in schema["anyOf"])
    kind = _TYPES.get(type(value).__name__.lower())
    if schema and kind != schema["type"] and (kind, schema["type"]) != ("integer", "number"):
        return False
    return "items" not in schema or all(_fits(item, schema["items"]) for item in value)
