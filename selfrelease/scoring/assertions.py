"""The built-in scorers. They see JSON values only, outside the sandbox."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from selfrelease.blueprint.cases import Case
from selfrelease.core.text import as_text

FLOAT_TOLERANCE = 1e-9

_NUMBER = re.compile(
    r"(?:(?<![\w.])[-\N{MINUS SIGN}][$€£]?)?"
    r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<!\w)(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d+)?"
)
_NOT_JSON = object()


def same_json(output: Any, expected: Any) -> bool:
    if isinstance(expected, list):
        return (
            isinstance(output, list)
            and len(output) == len(expected)
            and all(map(same_json, output, expected))
        )
    if isinstance(expected, dict):
        same_keys = isinstance(output, dict) and output.keys() == expected.keys()
        return same_keys and all(same_json(output[key], value) for key, value in expected.items())
    if {type(output), type(expected)} in ({float}, {float, int}):
        try:
            return math.isclose(output, expected, rel_tol=FLOAT_TOLERANCE, abs_tol=FLOAT_TOLERANCE)
        except OverflowError:
            return False
    return type(output) is type(expected) and bool(output == expected)


def parsed(value: Any) -> Any:
    """What a text spells in JSON. Any other value is itself."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return _NOT_JSON


def last_number(value: Any) -> float | None:
    numbers = _NUMBER.findall(as_text(value))
    return float(re.sub("[,$€£]", "", numbers[-1]).replace("\N{MINUS SIGN}", "-")) if numbers else None


def _exact(output: Any, case: Case) -> bool:
    if isinstance(output, str) and isinstance(case.expected, str):
        return output.strip() == case.expected.strip()
    if case.from_cells and isinstance(output, bool):  # a spreadsheet writes TRUE
        return as_text(output) == as_text(case.expected).strip().lower()
    return same_json(output, parsed(case.expected) if case.from_cells else case.expected)


def _fragments(case: Case) -> list[str]:
    return [as_text(each) for each in (case.expected if isinstance(case.expected, list) else [case.expected])]


def _contains(output: Any, case: Case) -> bool:
    return all(fragment in as_text(output) for fragment in _fragments(case))


def _icontains(output: Any, case: Case) -> bool:
    return all(fragment.casefold() in as_text(output).casefold() for fragment in _fragments(case))


def _regex(output: Any, case: Case) -> bool:
    return all(re.search(pattern, as_text(output).strip()) for pattern in _fragments(case))


def _number(output: Any, case: Case) -> bool:
    found, wanted = last_number(output), last_number(case.expected)
    if found is None or wanted is None:
        return False
    return abs(found - wanted) <= float(case.fields.get("tolerance") or 0) + FLOAT_TOLERANCE


def _holds(output: Any, expected: Any) -> bool:
    if not isinstance(expected, dict):
        return same_json(output, expected)
    return isinstance(output, dict) and all(
        key in output and _holds(output[key], each) for key, each in expected.items()
    )


def _json(output: Any, case: Case) -> bool:
    value = parsed(output)
    return value is not _NOT_JSON and (case.expected is None or _holds(value, parsed(case.expected)))


def _assertion_holds(kind: str, value: Any, output: Any) -> bool:
    text, parts = as_text(output), list(map(as_text, value if isinstance(value, list) else [value]))
    if kind == "equals":
        return text.strip() == value.strip() if isinstance(value, str) else same_json(parsed(output), value)
    if kind == "is-json":
        return parsed(output) is not _NOT_JSON
    if kind == "regex":
        return bool(re.search(as_text(value), text))
    if kind == "starts-with":
        return text.startswith(as_text(value))
    if kind.startswith("icontains"):
        text, parts = text.casefold(), [part.casefold() for part in parts]
    return (any if kind.endswith("-any") else all)(part in text for part in parts)


def meets_assertions(output: Any, case: Case) -> bool:
    """Those of a promptfoo test."""
    return all(
        _assertion_holds(each["type"].removeprefix("not-"), each.get("value"), output)
        != each["type"].startswith("not-")
        for each in case.fields.get("assert") or []
    )


SCORERS: dict[str, Callable[[Any, Case], bool]] = {
    "exact": _exact,
    "contains": _contains,
    "icontains": _icontains,
    "regex": _regex,
    "number": _number,
    "json": _json,
    "assert": meets_assertions,
}


DEMANDS = {
    "exact": "The answer is exactly the reference answer, with nothing added.",
    "contains": "The answer contains the reference answer.",
    "icontains": "The answer contains the reference answer, in any letter case.",
    "regex": "The answer matches the regular expression that is the reference answer.",
    "number": "The last number in the answer is the reference answer.",
    "json": "The answer is nothing but JSON, and holds every key and value of the reference answer.",
}
"""Each scorer's rule, in words for a model."""


def passes(scorer: str, output: Any, case: Case, *, spelt: bool) -> bool:
    """`spelt` says that the agent can only answer in text, so that its "4" may stand for 4."""
    for each in alternatives(case):
        unspell = spelt and scorer == "exact" and not isinstance(each.expected, str)
        if SCORERS[scorer](parsed(output) if unspell else output, each):
            return True
    return False


def alternatives(case: Case) -> list[Case]:
    others = case.fields.get("also_right") or []
    return [case, *(replace(case, fields={**case.fields, "expected": each}) for each in others)]


def problem_with(scorer: str, case: Case) -> str | None:
    """Why a built-in scorer could never pass this case, or never fail it."""
    if scorer == "json":
        return "`expected` is not JSON" if parsed(case.expected) is _NOT_JSON else None
    if scorer == "assert":
        return None if case.fields.get("assert") else "`assert` is missing"
    if "expected" not in case.fields:
        return "`expected` is missing" + (" (an empty cell counts as left out)" if case.from_cells else "")
    if scorer == "number":
        if case.from_cells and re.fullmatch(r"\D?\d{1,3},\d{3}", case.expected.strip()):
            return f"the comma in {case.expected} may mark thousands or decimals, so write it without one"
        if not _NUMBER.fullmatch(as_text(case.expected).strip().lstrip("$€£")):
            return "`expected` is not a number written like 1234.5"
        tolerance = parsed(case.fields.get("tolerance") or 0)
        return (
            None
            if type(tolerance) in (int, float) and tolerance >= 0
            else "`tolerance` is not a number like 0.5"
        )
    if scorer != "exact" and (case.expected is None or not all(_fragments(case) or [""])):
        return "`expected` is empty, so any answer would pass"
    try:
        for pattern in _fragments(case) if scorer == "regex" else []:
            re.compile(pattern)
    except re.error as error:
        return f"`expected` is not a regular expression ({error})"
    return None
