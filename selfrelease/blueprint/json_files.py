"""JSON and JSON Lines, read with the line of each record and within limits."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from selfrelease.blueprint.documents import MAX_DEPTH, refuse_fence
from selfrelease.core.errors import InputError

_BETWEEN_RECORDS = re.compile(r"[\s,]*")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key `{next(key for key in mapping if keys.count(key) > 1)}` appears twice")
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
        try:
            record, position = _decoder.raw_decode(text, position)
            _check(record, 0)
        except json.JSONDecodeError as error:
            if text.startswith(("//", "/*", "#"), error.pos):
                raise InputError(f"{name}:{error.lineno}: JSON has no comments", "Remove this one.") from None
            # A record that is cut short is noticed only where the next one starts.
            at = line if error.colno == 1 else error.lineno
            raise InputError(f"{name}:{at}: this is not valid JSON: {error.msg}", "Mend that line.") from None
        except RecursionError:
            raise InputError(
                f"{name}:{line}: values are nested more than {MAX_DEPTH} deep", "Flatten them."
            ) from None
        except ValueError as error:
            raise InputError(f"{name}:{line}: {error}", "Mend that line.") from None
        yield line, record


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
