"""The built-in scorers. They see JSON values only, outside the sandbox."""

import re
import time
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import regex

from selfrelease.blueprint.cases import Case
from selfrelease.blueprint.peer_cases import pattern_problem
from selfrelease.core.text import as_text
from selfrelease.scoring.numbers import agree, last_number, sole_number
from selfrelease.scoring.values import NOT_JSON, caseless, includes, parsed, same_json, text_of

Scorer = Callable[[Any, Case, float], bool]
"""Judges an answer to a case, by a deadline on the monotonic clock."""


def _exact(output: Any, case: Case, deadline: float) -> bool:
    if isinstance(output, str) and isinstance(case.expected, str):
        return same_json(output.strip(), case.expected.strip())
    if case.from_cells and isinstance(output, bool):  # a spreadsheet writes TRUE
        return as_text(output) == as_text(case.expected).strip().lower()
    return same_json(output, parsed(case.expected) if case.from_cells else case.expected)


def _fragments(value: Any) -> list[str]:
    return [text_of(each) for each in (value if isinstance(value, list) else [value])]


def _contains(output: Any, case: Case, deadline: float) -> bool:
    return _assertion_holds("contains-all", case.expected, output, deadline)


def _icontains(output: Any, case: Case, deadline: float) -> bool:
    return _assertion_holds("icontains-all", case.expected, output, deadline)


def _regex(output: Any, case: Case, deadline: float) -> bool:
    text = text_of(output).strip()
    return all(_is_found(pattern, text, deadline) for pattern in _fragments(case.expected))


def _is_found(pattern: str, text: str, deadline: float) -> bool:
    try:
        # `concurrent` lets the other cases' threads run meanwhile. A negative timeout would mean none.
        found = regex.search(pattern, text, concurrent=True, timeout=max(deadline - time.monotonic(), 0))
    except TimeoutError:
        raise TimeoutError(f"the regular expression {pattern[:60]!r} did not finish in time") from None
    return found is not None


def _number(output: Any, case: Case, deadline: float) -> bool:
    found, wanted = last_number(as_text(output)), sole_number(as_text(case.expected))
    if found is None or wanted is None:
        return False
    tolerance = _tolerance(case) or Fraction()
    return agree(found, wanted, as_floats=isinstance(case.expected, float), tolerance=tolerance)


def _tolerance(case: Case) -> Fraction | None:
    return sole_number(as_text(case.fields.get("tolerance") or 0))


def _json(output: Any, case: Case, deadline: float) -> bool:
    value = parsed(output)
    return value is not NOT_JSON and (case.expected is None or includes(value, parsed(case.expected)))


def _assertion_holds(kind: str, value: Any, output: Any, deadline: float) -> bool:
    text, parts = text_of(output), _fragments(value)
    if kind == "equals" and isinstance(value, str):
        return same_json(text.strip(), value.strip())
    if kind == "equals":
        return same_json(parsed(output), value)
    if kind == "is-json":
        return parsed(output) is not NOT_JSON
    if kind == "regex":
        return _is_found(text_of(value), text, deadline)
    if kind == "starts-with":
        return text.startswith(text_of(value))
    if kind.startswith("icontains"):
        text, parts = caseless(text), list(map(caseless, parts))
    return (any if kind.endswith("-any") else all)(part in text for part in parts)


def _assertions(output: Any, case: Case, deadline: float) -> bool:
    return all(
        output is not None
        and _assertion_holds(each["type"].removeprefix("not-"), each.get("value"), output, deadline)
        != each["type"].startswith("not-")
        for each in case.fields.get("assert") or []
    )


SCORERS: dict[str, Scorer] = {
    "exact": _exact,
    "contains": _contains,
    "icontains": _icontains,
    "regex": _regex,
    "number": _number,
    "json": _json,
    "assert": _assertions,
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


def meets_assertions(output: Any, case: Case, timeout: float = 30.0) -> bool:
    """Whether the answer meets all of the case's `assert` list. Raises TimeoutError as `passes` does."""
    return _assertions(output, case, time.monotonic() + timeout)


def passes(scorer: str, output: Any, case: Case, *, spelt: bool, timeout: float = 30.0) -> bool:
    """Whether the answer meets the case's assertions, and a built-in scorer accepts it.

    `spelt` says that the agent can only answer in text, so that its "4" may stand for 4.
    Raises TimeoutError once the case's regular expressions have taken `timeout` seconds in all.
    """
    deadline = time.monotonic() + timeout
    if not _assertions(output, case, deadline):
        return False
    if scorer == "assert":
        if "expected" not in case.fields:
            return True
        scorer = "exact"
    if output is None and scorer != "exact":  # no answer is not the text "null"
        return False
    for each in alternatives(case):
        unspell = spelt and scorer == "exact" and not isinstance(each.expected, str)
        if SCORERS[scorer](parsed(output) if unspell else output, each, deadline):
            return True
    return False


def alternatives(case: Case) -> list[Case]:
    others = case.fields.get("also_right") or []
    return [case, *(replace(case, fields={**case.fields, "expected": each}) for each in others)]


def problem_with(scorer: str, case: Case) -> str | None:
    """Why a built-in scorer could never pass this case, could never fail it, or would ignore part of it."""
    if case.fields.get("assert") and case.fields.get("rubric"):
        return "only the critic reads `rubric`, so it would be ignored"
    if scorer == "json":
        return "`expected` is not JSON" if parsed(case.expected) is NOT_JSON else None
    if scorer == "assert":
        return None if case.fields.get("assert") else "`assert` is missing"
    if "expected" not in case.fields:
        return "`expected` is missing" + (" (an empty cell counts as left out)" if case.from_cells else "")
    if scorer == "number":
        return _problem_with_number(case)
    if scorer != "exact" and (case.expected is None or not all(_fragments(case.expected) or [""])):
        return "`expected` is empty, so any answer would pass"
    for pattern in _fragments(case.expected) if scorer == "regex" else []:
        if problem := pattern_problem(pattern):
            return f"`expected` {problem}"
    return None


def _problem_with_number(case: Case) -> str | None:
    expected, tolerance = as_text(case.expected).strip(), _tolerance(case)
    if case.from_cells and re.fullmatch(r"\D{0,2}\d{1,3},\d{3}", expected):
        return f"the comma in {expected} may mark thousands or decimals, so write it without one"
    if sole_number(expected) is None:
        return "`expected` is not a number written like 1234.5"
    if tolerance is None or tolerance < 0 or "," in as_text(case.fields.get("tolerance")):
        return "`tolerance` is not a number like 0.5"
    return None
