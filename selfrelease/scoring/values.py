"""Compares JSON values and texts as a person would, whatever the encoding of an accent or a float."""

import json
import math
import unicodedata
from fractions import Fraction
from typing import Any, NoReturn

from selfrelease.core.text import as_text
from selfrelease.scoring.numbers import agree

NOT_JSON = object()


def text_of(value: Any) -> str:
    """A value as text, with each accent composed with its letter."""
    return unicodedata.normalize("NFC", as_text(value))


def caseless(text: str) -> str:
    return text_of(unicodedata.normalize("NFD", text).casefold())


def parsed(value: Any) -> Any:
    """What a text spells in JSON, or NOT_JSON. Any other JSON value is itself."""
    try:
        return json.loads(as_text(value), parse_constant=_refuse)
    except (ValueError, RecursionError):
        return NOT_JSON


def same_json(output: Any, expected: Any) -> bool:
    if isinstance(expected, list):
        same_length = isinstance(output, list) and len(output) == len(expected)
        return same_length and all(map(same_json, output, expected))
    if isinstance(expected, dict):
        if not isinstance(output, dict) or len(output) != len(expected):
            return False
        found, wanted = _by_text(output), _by_text(expected)
        return found.keys() == wanted.keys() and all(same_json(found[key], wanted[key]) for key in wanted)
    if isinstance(expected, str):
        return isinstance(output, str) and text_of(output) == text_of(expected)
    if {type(output), type(expected)} in ({float}, {float, int}):
        if any(isinstance(each, float) and not math.isfinite(each) for each in (output, expected)):
            return False
        return agree(Fraction(repr(output)), Fraction(repr(expected)), as_floats=isinstance(expected, float))
    return type(output) is type(expected) and bool(output == expected)


def includes(output: Any, expected: Any) -> bool:
    """Like `same_json`, but a mapping may have more keys than are expected."""
    if not isinstance(expected, dict) or not isinstance(output, dict):
        return same_json(output, expected)
    found = _by_text(output)
    return all(key in found and includes(found[key], each) for key, each in _by_text(expected).items())


def _by_text(mapping: dict[str, Any]) -> dict[str, Any]:
    return {text_of(key): value for key, value in mapping.items()}


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")
