"""Gets the JSON or the code out of a model's reply. Each raises ValueError, in words meant for the model."""

import ast
import contextlib
import json
import re
import warnings
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError


def _as_strict(schema: dict[str, Any]) -> None:
    """Strict mode demands every field. A default only forgives a server that ignores the schema."""
    for field in schema["properties"].values():
        field.pop("default", None)
    schema.update(additionalProperties=False, required=list(schema["properties"]))


class Shape(BaseModel):
    """The form of a structured reply. Keep it flat."""

    model_config = ConfigDict(json_schema_extra=_as_strict, coerce_numbers_to_str=True)


ShapeT = TypeVar("ShapeT", bound=Shape)

_FENCED = re.compile(r"^```[ \t]*(\w*)[^\n]*\n(.*?)^```[ \t]*$", re.MULTILINE | re.DOTALL)
_MAX_JSON_STARTS = 20

# Python's remarks on a draft that is only being parsed, such as on `1if`, are not for the user's terminal.
warnings.filterwarnings("ignore", category=SyntaxWarning, module="(code|<unknown>)$")


def without_thinking(reply: str) -> str:
    if not reply.lstrip().startswith("<think>") and not re.search(r"^</think>", reply, re.MULTILINE):
        return reply
    _, closed, answer = reply.partition("</think>")
    if not closed:
        raise ValueError("The reply ends inside <think>.")
    return answer


def json_objects(reply: str) -> Iterator[dict[str, Any]]:
    """Local servers wrap JSON in fences, prose or another object, so each `{` is tried in turn."""
    text = without_thinking(reply)
    for start in [match.start() for match in re.finditer(r"\{", text)][:_MAX_JSON_STARTS]:
        with contextlib.suppress(ValueError, RecursionError):
            yield json.JSONDecoder(strict=False).raw_decode(text, start)[0]


def parse_shape(reply: str, shape: type[ShapeT]) -> ShapeT:
    problem = None
    for value in json_objects(reply):
        try:
            return shape.model_validate_json(json.dumps(value))
        except ValidationError as error:
            first = error.errors()[0]
            problem = problem or f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    raise ValueError(f"The JSON does not fit the schema: {problem}." if problem else "The reply is not JSON.")


def python_blocks(reply: str) -> list[str]:
    text = without_thinking(reply).replace("\r\n", "\n").strip()
    if len(re.findall(r"^```", text, re.MULTILINE)) % 2:
        raise ValueError("The code fence is not closed.")
    fenced = _FENCED.findall(text)
    return [code for language, code in fenced if language.lower() in ("", "py", "python", "python3")] or [
        text
    ]


def parse_python(code: str) -> ast.Module:
    try:
        compile(code, "code", "exec", dont_inherit=True)
        return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ValueError(f"The code is not valid Python: {error}.") from None
