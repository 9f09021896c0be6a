"""JSON and JSON Lines, read with the line of each record and within limits."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from selfrelease.blueprint.documents import MAX_DEPTH, InvisibleCharacterError, TooDeepError, refuse_fence
from selfrelease.core.errors import InputError

_BETWEEN_RECORDS = re.compile(r"[\s,]*")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key `{repeated}` appears twice")
    return mapping


_decoder = json.JSONDecoder(object_pairs_hook=_mapping)


def json_records(name: str, text: str) -> Iterator[tuple[int, Any]]:
    """The items of one array, or values one after another, however they are spread over lines."""
    refuse_fence(name, text)
    position, end = len(text) - len(text.lstrip()), len(text.rstrip())
    if text.startswith("[", position) and text.endswith("]", 0, end):
        position, end = position + 1, end - 1
    line, counted_to = 1, 0
    while (position := _BETWEEN_RECORDS.match(text, position).end()) < end:  # type: ignore[union-attr]
        line, counted_to = line + text.count("\n", counted_to, position), position
        record, position = _value_at(name, text, position, line)
        yield line, record


def json_value(name: str, text: str) -> Any:
    """The one value that a text holds."""
    refuse_fence(name, text)
    start = len(text) - len(text.lstrip())
    value, end = _value_at(name, text, start, text.count("\n", 0, start) + 1)
    if rest := text[end:].lstrip():
        raise _explained(name, json.JSONDecodeError("Extra data", text, len(text) - len(rest)), None)
    return value


def _value_at(name: str, text: str, position: int, line: int) -> tuple[Any, int]:
    """The value that starts at a position, which is on that line, and the position after it."""
    try:
        value, end = _decoder.raw_decode(text, position)
        _check(value, 0)
    except json.JSONDecodeError as error:
        # A record that is cut short is noticed only where the next one starts.
        raise _explained(name, error, line if error.colno == 1 else None) from None
    except RecursionError:
        raise TooDeepError(f"{name}:{line}") from None
    except ValueError as error:
        raise InputError(f"{name}:{line}: {error}", "Mend that line.") from None
    return value, end


def _explained(name: str, error: json.JSONDecodeError, line: int | None) -> InputError:
    found = error.doc[error.pos : error.pos + 1]
    if not found.isprintable() and found not in "\r\n\t":
        return InvisibleCharacterError(name, error.doc, found, error.pos)
    if error.doc.startswith(("//", "/*", "#"), error.pos):
        return InputError(f"{name}:{error.lineno}: JSON has no comments", "Remove this one.")
    return InputError(
        f"{name}:{line or error.lineno}: this is not valid JSON: {error.msg}", "Mend that line."
    )


def _check(value: Any, depth: int) -> None:
    if isinstance(value, str):
        if not value.isascii() and _LONE_SURROGATE.search(value):
            raise ValueError("a \\u escape is only half of a character")
    elif isinstance(value, list | dict):
        if depth >= MAX_DEPTH:
            raise RecursionError
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check(item, depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a JSON number")
