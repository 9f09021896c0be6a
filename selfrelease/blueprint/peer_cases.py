"""Cases as promptfoo and OpenAI Evals spell them. What would change a result and is not known is refused."""

import re
from collections.abc import Mapping
from typing import Any, NoReturn

import regex

from selfrelease.blueprint.layout import slug_of
from selfrelease.blueprint.tables import plain
from selfrelease.core.errors import InputError
from selfrelease.core.keys import key_of
from selfrelease.core.text import as_text

EXPECTED = "__expected"
RUBRIC = "llm-rubric"
LISTS = ("contains-any", "contains-all", "icontains-any", "icontains-all")
ASSERTIONS = ("equals", "contains", "icontains", "starts-with", "regex", "is-json", *LISTS)
"""Each also with `not-` before it."""
UNSUPPORTED_KEYS = ("options", "threshold", "provider", "providers", "prompts", "assertScoringFunction")
_TYPED_CELL = re.compile(
    r"(?!https?://)([a-z][a-z0-9-]*)(?:\([\d.]*\))?:(.*)"
    r"|((?:not-)?(?:(?:is|contains)-[a-z-]+|moderation|guardrails|(?:answer|context)-[a-z]+))",
    re.DOTALL,
)
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")


def as_ours(row: dict[str, Any], columns: Mapping[str, str], origin: str) -> dict[str, Any]:
    if "ideal" in row and "expected" not in row:
        ideal = row["ideal"]
        several = isinstance(ideal, list) and ideal
        row = {
            **row,
            **({"expected": ideal[0], "also_right": ideal[1:]} if several else {"expected": ideal}),
        }
    if "assert" in row or ("vars" in row and "input" not in row):
        return _from_promptfoo(row, columns, origin)
    return row


def pattern_problem(pattern: str) -> str | None:
    """Why a text cannot be used as a regular expression, as the end of a sentence about it."""
    try:
        regex.compile(pattern)
    except (regex.error, ValueError, RecursionError) as error:
        return f"is not a regular expression ({error})"
    return None


def with_defaults(row: Any, config: dict[str, Any], name: str) -> Any:
    """A test of a promptfoo configuration, with what its `defaultTest` gives to all."""
    defaults = config.get("defaultTest") or {}
    if config.get("scenarios"):
        _refuse(name, "`scenarios`")
    if not defaults or not isinstance(row, dict):
        return row
    try:
        variables = {**(defaults.get("vars") or {}), **(row.get("vars") or {})}
        assertions = [*(defaults.get("assert") or []), *(row.get("assert") or [])]
    except (TypeError, AttributeError):
        _refuse(name, "`defaultTest` or `vars` from another file")
    return {**defaults, **row, "vars": variables, "assert": assertions}


def from_promptfoo_cells(cells: dict[str, str], origin: str) -> dict[str, Any]:
    row: dict[str, Any] = {"vars": {}, "assert": []}
    for column, cell in cells.items():
        name = plain(column)
        if not name.startswith("__"):
            row["vars"][column] = cell
        elif not cell.strip() or name.startswith(("__metadata", "__metric")):
            continue
        elif name == "__description":
            row["description"] = cell
        elif name.startswith(EXPECTED):
            row["assert"].append(_assertion_in(cell.strip()))
        else:
            _refuse(origin, f"column `{column}`")
    return row


def _assertion_in(cell: str) -> dict[str, Any]:
    typed = _TYPED_CELL.fullmatch(cell)
    if typed is None:
        return {"type": "equals", "value": cell}
    if typed[3]:
        return {"type": typed[3]}
    kind, value = RUBRIC if typed[1] == "grade" else typed[1], typed[2].strip()
    return {"type": kind, **({"value": value} if value else {})}


def _from_promptfoo(row: dict[str, Any], columns: Mapping[str, str], origin: str) -> dict[str, Any]:
    variables, listed = row.get("vars") or {}, row.get("assert") or []
    if key := next((key for key in UNSUPPORTED_KEYS if row.get(key)), None):
        _refuse(origin, f"`{key}`")
    if not isinstance(variables, dict) or not isinstance(listed, list):
        raise InputError(f"{origin}: `vars` must be a mapping, and `assert` a list", "Write them out here.")
    for name, value in variables.items():
        if isinstance(value, str) and value.startswith("file://"):
            _refuse(origin, f"`file://` in the variable `{name}`")
        if isinstance(value, list) and value and isinstance(value[0], str):
            _refuse(origin, f"way of making a test of each value of `{name}`")
    subject = {} if row.get("function") else {"input": variables.get(columns.get("input"), variables)}
    case = {**subject, **row}
    if subject and row.get("description") and "id" not in row:
        case["id"] = f"{slug_of(str(row['description']))}-{key_of(case['input'], row['description'])[:6]}"
    assertions = [_checked(each, variables, origin) for each in listed]
    return case | _scoring(row, assertions, origin) if assertions else case


def _scoring(row: dict[str, Any], assertions: list[dict[str, Any]], origin: str) -> dict[str, Any]:
    """The fields that make a case's assertions count beside its own `scorer`, `expected` and `rubric`."""
    if row.get("raises"):
        raise InputError(f"{origin}: a case has both `assert` and `raises`", "Keep one.")
    fields: dict[str, Any] = {"assert": [each for each in assertions if each["type"] != RUBRIC]}
    rubrics = [as_text(each["value"]) for each in assertions if each["type"] == RUBRIC]
    scorer = as_text(row.get("scorer") or "").strip().lower()
    has_own_judge = scorer not in ("", "assert") or "expected" in row
    if rubrics and has_own_judge and scorer != "critic":
        raise InputError(
            f"{origin}: `{RUBRIC}` needs the critic, but `scorer` or `expected` needs another scorer",
            "Set `scorer: critic`, and write what must hold exactly as an assertion, such as `equals`.",
        )
    if rubrics:
        own = [as_text(row["rubric"])] if row.get("rubric") else []
        return fields | {"scorer": "critic", "rubric": " Also: ".join(own + rubrics)}
    return fields if has_own_judge else fields | {"scorer": "critic" if row.get("rubric") else "assert"}


def _checked(assertion: Any, variables: dict[str, Any], origin: str) -> dict[str, Any]:
    kind = assertion.get("type") if isinstance(assertion, dict) else assertion
    if not isinstance(assertion, dict) or (
        kind != RUBRIC and str(kind).removeprefix("not-") not in ASSERTIONS
    ):
        raise InputError(
            f"{origin}: the assertion `{str(kind)[:60]}` is not supported",
            f"Use one of {', '.join([*ASSERTIONS, RUBRIC])}, or a scorer in evals/scorers.py.",
        )
    base, value = str(kind).removeprefix("not-"), assertion.get("value")
    if assertion.get("transform") or assertion.get("weight") == 0:
        _refuse(origin, f"`transform` or `weight: 0` on `{kind}`")
    if base == "is-json":
        return {"type": kind} if value is None else _refuse(origin, f"schema for `{kind}`")
    if base in LISTS:
        values = (
            value if isinstance(value, list) else [each.strip() for each in as_text(value or "").split(",")]
        )
        filled: Any = [as_text(_filled(each, variables, origin)) for each in values]
    else:
        filled = _filled(value, variables, origin)
    if value is None or (base != "equals" and (filled in ("", []) or (base in LISTS and "" in filled))):
        raise InputError(f"{origin}: the assertion `{kind}` has an empty value", "Give it one.")
    if base == "regex" and (problem := pattern_problem(as_text(filled))):
        raise InputError(f"{origin}: `{kind}` {problem}", "Mend it.")
    return {"type": kind, "value": filled}


def _filled(value: Any, variables: dict[str, Any], origin: str) -> Any:
    if not isinstance(value, str):
        return value
    unknown = [name for name in _VARIABLE.findall(value) if name not in variables]
    if unknown or value.startswith("file://") or re.search(r"\{[{%]", _VARIABLE.sub("", value)):
        _refuse(origin, f"template or file in {value[:60]!r}")
    return _VARIABLE.sub(lambda found: as_text(variables[found[1]]), value)


def _refuse(origin: str, feature: str) -> NoReturn:
    raise InputError(f"{origin}: promptfoo's {feature} is not supported", "Write the case out without it.")
