"""Gets the JSON or the code out of a model's answer, which `Content.text` gives without the reasoning.

Each function raises ValueError, in words meant for the model.
"""

import ast
import json
import re
import warnings
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError


def _as_strict(schema: dict[str, Any]) -> None:
    """Strict mode demands every field. A default only forgives a server that ignores the schema."""
    for field in schema["properties"].values():
        field.pop("default", None)
    schema.update(additionalProperties=False, required=list(schema["properties"]))


class Shape(BaseModel):
    """The form of a structured reply. Keep it flat."""

    model_config = ConfigDict(extra="forbid", json_schema_extra=_as_strict, coerce_numbers_to_str=True)


ShapeT = TypeVar("ShapeT", bound=Shape)

_FENCED = re.compile(r"^```[ \t]*(\w*)[^\n]*\n(.*?)^```[ \t]*$", re.MULTILINE | re.DOTALL)
_FENCED_JSON = re.compile(r"```(?:json)?(.*)```", re.IGNORECASE | re.DOTALL)

# Python's remarks on a draft that is only being parsed, such as on `1if`, are not for the user's terminal.
warnings.filterwarnings("ignore", category=SyntaxWarning, module="(code|<unknown>)$")


def json_object(reply: str) -> dict[str, Any]:
    """The JSON object that is the whole reply, bare or in one fence.

    With any words around it, an object may be a quotation, and the model's own verdict may be in the words.
    """
    text = reply.strip()
    if fenced := _FENCED_JSON.fullmatch(text):
        text = fenced[1]
    try:
        value = json.loads(text, strict=False, object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise ValueError("It must be one JSON object, with nothing before or after it.")
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"The JSON has the key {key[:80]!r} twice.")
        fields[key] = value
    return fields


def parse_shape(reply: str, shape: type[ShapeT]) -> ShapeT:
    try:
        return shape.model_validate_json(json.dumps(json_object(reply)))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:80]
        raise ValueError(
            f"The JSON does not fit the schema: {place}: {first['msg']}. "
            f"Its keys are {', '.join(shape.model_fields)}."
        ) from None


def python_blocks(reply: str) -> list[str]:
    text = reply.replace("\r\n", "\n").strip()
    if len(re.findall(r"^```", text, re.MULTILINE)) % 2:
        raise ValueError("The code fence is not closed.")
    fenced = _FENCED.findall(text)
    return [code for language, code in fenced if language.lower() in ("", "py", "python", "python3")] or [
        text
    ]


def module_from(reply: str, name: str) -> str:
    """The last Python block that defines a function of this name, whole."""
    blocks = [block for block in python_blocks(reply) if f"def {name}(" in block]
    if not blocks:
        raise ValueError(f"It has no Python block that defines `{name}`.")
    parse_python(blocks[-1])
    return blocks[-1].strip() + "\n"


def parse_python(code: str) -> ast.Module:
    try:
        compile(code, "code", "exec", dont_inherit=True)
        return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ValueError(f"The code is not valid Python: {error}.") from None
