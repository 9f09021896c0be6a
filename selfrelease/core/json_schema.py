"""Checks a value against a JSON Schema that a case gives. No `$ref` is ever fetched."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from selfrelease.core.text import as_json


class UnusableSchemaError(Exception):
    pass


def schema_problem(schema: Any) -> str | None:
    """Why a schema cannot be checked in full, as the end of a sentence about it."""
    import jsonschema

    if not isinstance(schema, dict):
        return "needs a JSON Schema, which is a mapping"
    draft = _draft_of(schema)
    try:
        draft.check_schema(schema)
    except jsonschema.SchemaError as error:
        return f"has no valid JSON Schema ({error.message[:100]})"
    if schema and not schema.keys() & draft.VALIDATORS.keys():
        return f"has a schema that any JSON fits, since `{next(iter(schema))}` is no rule of JSON Schema"
    formats = re.findall(r'"format": ?"([\w-]+)"', as_json(schema))
    if unknown := next((each for each in formats if each not in draft.FORMAT_CHECKER.checkers), None):
        return f"has the format `{unknown}`, which is not supported (use `pattern`)"
    return None


def fits_schema(value: Any, schema: dict[str, Any], is_found: Callable[[str, str], bool]) -> bool:
    """`is_found` searches a text for a pattern. Unlike the library's search, it can be given a time limit."""
    import jsonschema
    import referencing.exceptions

    def pattern(validator: object, wanted: str, text: object, _: object) -> Iterator[Exception]:
        if isinstance(text, str) and not is_found(wanted, text):
            yield jsonschema.ValidationError("no match")

    draft = _draft_of(schema)
    extended = jsonschema.validators.extend(draft, {"pattern": pattern})  # type: ignore[no-untyped-call]
    validator = extended(
        # With `$schema` left in, a `$ref` to the root would go back to the library's own validator.
        {key: each for key, each in schema.items() if key != "$schema"},
        registry=referencing.Registry(),
        format_checker=draft.FORMAT_CHECKER,
    )
    try:
        return bool(validator.is_valid(value))
    except (referencing.exceptions.Unresolvable, RecursionError) as error:
        raise UnusableSchemaError(str(error)[:200]) from None


def _draft_of(schema: dict[str, Any]) -> Any:
    import jsonschema

    named = {"$schema": str(schema["$schema"])} if "$schema" in schema else {}
    return jsonschema.validators.validator_for(named, default=jsonschema.Draft7Validator)
