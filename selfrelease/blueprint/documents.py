"""Reads users' files into validated values. Every error names the file and the line."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from selfrelease.core.errors import InputError

MAX_FILE_BYTES = 200 << 20
MAX_DEPTH = 100

ModelT = TypeVar("ModelT", bound=BaseModel)
Location = tuple[object, ...]


class TooDeepError(InputError):
    """Values are nested past the limit, which keeps all that walks them within Python's stack."""

    def __init__(self, place: str) -> None:
        super().__init__(f"{place}: values are nested more than {MAX_DEPTH} deep", "Flatten them.")


class InvisibleCharacterError(InputError):
    """A character that no editor shows stands where it cannot. UTF-16 with no byte order mark ends here."""

    def __init__(self, name: str, text: str, character: str, start: int = 0) -> None:
        line = text.count("\n", 0, text.find(character, start)) + 1
        super().__init__(
            f"{name}:{line}: the invisible character U+{ord(character):04X} cannot stand here",
            "Remove it, or save the file as UTF-8 if it is in another encoding.",
        )


@dataclass(frozen=True)
class Document:
    name: str
    value: Any
    lines: dict[Location, int] = field(default_factory=dict)

    def line_of(self, location: Sequence[object]) -> int:
        known = (tuple(location[:length]) for length in range(len(location), -1, -1))
        return next((self.lines[place] for place in known if place in self.lines), 1)

    def as_(self, model: type[ModelT]) -> ModelT:
        try:
            return model.model_validate(_without_empty_keys(self.value) if self.value is not None else {})
        except ValidationError as error:
            location, problem, fix = explain(error, model)
            raise InputError(f"{self.name}:{self.line_of(location)}: {problem}", fix) from None


def check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name} is larger than {MAX_FILE_BYTES >> 20} MB", "Split it into several files.")


def decode(name: str, content: bytes) -> str:
    check_size(name, len(content))
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name}:{line}: this is not UTF-8 text", 'Save the file as UTF-8 (in Excel, "CSV UTF-8").'
        ) from None


def refuse_fence(name: str, text: str) -> None:
    """Text that was copied from a chat often comes with one."""
    if text.lstrip().startswith("```"):
        raise InputError(f"{name}:1: this is wrapped in a Markdown code fence", "Remove the ``` lines.")


def explain(error: ValidationError, model: type[BaseModel]) -> tuple[Location, str, str]:
    """One of pydantic's errors, as a place, a problem and a fix. A misspelt key is the likeliest cause."""
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    location, key = first["loc"], ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        known = _keys_at(model, location[:-1])
        guess = difflib.get_close_matches(str(location[-1]).lower(), known, n=1)
        fix = f"Did you mean `{guess[0]}`?" if guess else f"The keys here are: {', '.join(known)}."
        return location, f"unknown key `{key}`", fix
    if first["type"] == "missing":
        return location, f"the key `{key}` is missing", "Add it."
    if first["type"] in ("model_type", "dict_type"):
        return (
            location,
            f"{f'`{key}`' if key else 'this'} must be a mapping",
            "Write it as `key: value` lines.",
        )
    problem = first["msg"].removeprefix("Value error, ")
    if not key:
        return location, problem, ""
    return location, f"`{key}` cannot be {repr(first['input'])[:60]}", problem[0].upper() + problem[1:] + "."


def _keys_at(model: type[BaseModel], location: Location) -> list[str]:
    for key in location:
        if key in model.model_fields:
            annotation = model.model_fields[str(key)].annotation
            kinds: list[Any] = [annotation, *get_args(annotation)]
            inner = [kind for kind in kinds if hasattr(kind, "model_fields")]
            model = inner[0] if inner else model
    return list(model.model_fields)


def _without_empty_keys(value: Any) -> Any:
    """A key with nothing after it means the default, as when its lines are commented out."""
    return (
        {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value
    )
