"""A function's OpenAI tool descriptor. It is derived from the code, so the two cannot disagree."""

import ast
from typing import Any

from selfrelease.proposers.selfevolve.source import Function, signature_of

Schema = dict[str, Any]

_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    **dict.fromkeys(("list", "tuple", "sequence", "iterable", "set"), "array"),
    **dict.fromkeys(("dict", "mapping"), "object"),
}


def descriptor_of(function: Function, description: str) -> dict[str, Any]:
    signature = signature_of(function)
    named = {name: each for name, each in signature.parameters.items() if each.kind is not each.VAR_KEYWORD}
    parameters = {
        "type": "object",
        "properties": {name: _declared(each.annotation) for name, each in named.items()},
        "required": [name for name, each in named.items() if each.default is each.empty],
        "additionalProperties": len(named) < len(signature.parameters),
    }
    return {
        "type": "function",
        "function": {"name": function.name, "description": description, "parameters": parameters},
    }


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


def _schema(kind: str | None) -> Schema:
    if not kind:
        return {}
    return {"type": kind, "items": {}} if kind == "array" else {"type": kind}


def _either(options: list[Schema]) -> Schema:
    if not options or not all(options):
        return {}
    return options[0] if len(options) == 1 else {"anyOf": options}
