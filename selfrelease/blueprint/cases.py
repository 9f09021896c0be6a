"""A case: what to run, and what counts as passing."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from selfrelease.blueprint.documents import explain
from selfrelease.blueprint.misspellings import refuse_misspelt
from selfrelease.core.errors import InputError
from selfrelease.core.keys import key_of
from selfrelease.core.strict import Names
from selfrelease.core.text import as_json
from selfrelease.git.snapshot import Snapshot

Author = Literal["person", "model"]


class _Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str | None = None
    input: Any = None
    function: str | None = None
    args: Any = None
    expected: Any = None
    also_right: list[Any] = []
    recorded_answer: Any = None
    raises: str | None = None
    scorer: str | None = None
    rubric: str | None = None
    tags: Names = []
    critical: bool | None = None
    tolerance: Any = None

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if self.function is None:
            if "input" not in self.model_fields_set:
                raise ValueError(
                    "a case needs `input`, or `function` and `args`. If the field has another name, "
                    "map it in evals/gate.yaml, as in `columns: {input: question}`"
                )
        elif not self.function.isidentifier():
            raise ValueError(
                f"`function` cannot be {self.function!r}. Give a name, as in functions/<name>.py"
            )
        elif "input" in self.model_fields_set:
            raise ValueError("a case has both `input` and `function`. Give a function its `args`")
        elif not isinstance(self.args, list | dict | None):
            raise ValueError("`args` must be a list or a mapping. Put a single argument in [ ]")
        if self.raises and "expected" in self.model_fields_set:
            raise ValueError("a case has both `expected` and `raises`. Keep one")
        return self


FIELDS = tuple(_Row.model_fields)
DECIDING_FIELDS = (
    "expected",
    "also_right",
    "raises",
    "scorer",
    "rubric",
    "critical",
    "tolerance",
    "assert",
    "threshold",
)


@dataclass(frozen=True, slots=True)
class Case:
    id: str
    fields: dict[str, Any]
    """The whole row, as a custom scorer sees it."""
    origin: str = field(default="", compare=False)
    from_cells: bool = field(default=False, compare=False)
    """Read from a table, where `expected` is text even if it stands for a number or a list."""
    test_file: str | None = None
    tests: Snapshot | None = field(default=None, compare=False)
    """The version of evals/tests/ that a pytest case runs with."""

    @classmethod
    def from_row(cls, row: object, origin: str, *, from_cells: bool = False) -> "Case":
        if not isinstance(row, dict):
            raise InputError(
                f"{origin}: a case must be a mapping", 'Write it as {"input": …, "expected": …}.'
            )
        try:
            valid = _Row.model_validate(row)
        except ValidationError as error:
            _, problem, fix = explain(error, _Row)
            raise InputError(f"{origin}: {problem}", fix) from None
        fields = {**row, **{name: getattr(valid, name) for name in valid.model_fields_set}}
        subject = [valid.function, valid.args or []] if valid.function else [valid.input]
        fields["id"] = (valid.id or "").strip() or f"{valid.function or 'case'}-{key_of(*subject)[:12]}"
        return cls(fields["id"], fields, origin, from_cells)

    @classmethod
    def of_test(cls, node_id: str, file: str, tests: Snapshot | None = None) -> "Case":
        return cls(node_id, {"id": node_id}, origin=file, test_file=file, tests=tests)

    @property
    def function(self) -> str | None:
        return self.fields.get("function")

    @property
    def expected(self) -> Any:
        return self.fields.get("expected")

    @property
    def tags(self) -> list[str]:
        return self.fields.get("tags") or []

    @property
    def critical(self) -> bool:
        return bool(self.fields.get("critical"))

    @property
    def author(self) -> Author:
        """A case that does not say is a person's."""
        if self.test_file:
            return "model" if "::test_model_" in self.id else "person"
        return "model" if self.fields.get("author") == "model" else "person"

    @property
    def job(self) -> dict[str, Any]:
        """All of the case that enters the sandbox."""
        if self.test_file:
            return {"test": self.id}
        arguments = (self.fields.get("args") or []) if self.function else [self.fields["input"]]
        return {"kwargs" if isinstance(arguments, dict) else "args": arguments}

    def refuse_misspelt_keys(self) -> None:
        """Not on reading, since the cases of earlier versions must still open."""
        refuse_misspelt(self.fields, DECIDING_FIELDS, self.origin)
        match self.fields.get("assertions"):
            case [{"type": _}, *_] if "assert" not in self.fields:
                raise InputError(f"{self.origin}: the key `assertions` would be ignored", "Name it `assert`.")

    def describe_input(self) -> str:
        if self.test_file:
            return f"pytest {self.id}"
        if not self.function:
            return as_json(self.fields["input"])
        named = [f"{name}={as_json(value)}" for name, value in self.job.get("kwargs", {}).items()]
        return f"{self.function}({', '.join([*map(as_json, self.job.get('args', [])), *named])})"


def require_unique_ids(cases: Iterable[Case]) -> None:
    first_seen: dict[str, Case] = {}
    for case in cases:
        if (twin := first_seen.setdefault(case.id, case)) is not case:
            raise InputError(
                f"{case.origin}: duplicate id {case.id!r}, first used at {twin.origin}",
                "Remove one, or give each its own `id` (a case without one is named after its input).",
            )
