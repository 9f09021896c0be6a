"""A test of one call, as people and models write it: `f(1) == 2`, or `f(-1) raises ValueError`."""

import ast
import json
import math
import re
from dataclasses import dataclass, field
from typing import Any

from selfrelease.blueprint.cases import Author, Case
from selfrelease.core.keys import key_of

MAX_CHARACTERS = 10_000
FORMS = "`name(ARGUMENTS) == VALUE` or `name(ARGUMENTS) raises ErrorName`, with Python literals"
_JSON_WORDS = {"true": True, "false": False, "null": None}


@dataclass(frozen=True)
class Check:
    function: str
    args: list[Any]
    kwargs: dict[str, Any]
    expected: Any
    raises: str | None
    author: Author = field(compare=False)
    is_settled: bool = field(default=False, compare=False)
    """It is not open to dispute, even if a model wrote it."""

    @classmethod
    def parse(cls, text: str, author: Author) -> "Check":
        """Raises ValueError. Nothing in the text is ever evaluated."""
        source = text.strip().removeprefix(">>>").strip().removeprefix("assert ")
        raising = re.fullmatch(r"(.*\))\s+raises\s+([A-Za-z_][\w.]*)(\(.*\))?", source, re.DOTALL)
        try:
            if len(text) > MAX_CHARACTERS:
                raise ValueError
            match ast.parse(raising[1] if raising else source, mode="eval").body:
                case ast.Call() as call if raising:
                    expected = None
                case ast.Compare(left=ast.Call() as call, ops=[ast.Eq() | ast.Is()], comparators=[value]):
                    expected = _literal(value)
                case _:
                    raise ValueError
            if not isinstance(call.func, ast.Name) or not all(each.arg for each in call.keywords):
                raise ValueError
            arguments = [_literal(each) for each in call.args]
            keywords = {str(each.arg): _literal(each.value) for each in call.keywords}
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            raise ValueError(f"write it as {FORMS}") from None
        return cls(
            call.func.id,
            arguments,
            keywords,
            expected,
            raising[2].rpartition(".")[2] if raising else None,
            author,
        )

    @classmethod
    def of_case(cls, case: Case) -> "Check":
        args, kwargs = case.job.get("args", []), case.job.get("kwargs", {})
        return cls(str(case.function), args, kwargs, case.expected, case.fields.get("raises"), case.author)

    @property
    def is_ground_truth(self) -> bool:
        return self.author == "person" or self.is_settled

    @property
    def arguments(self) -> list[str]:
        return [*map(spelt, self.args), *(f"{name}={spelt(value)}" for name, value in self.kwargs.items())]

    @property
    def call(self) -> str:
        return f"{self.function}({', '.join(self.arguments)})"

    def __str__(self) -> str:
        return (
            f"{self.call} raises {self.raises}" if self.raises else f"{self.call} == {spelt(self.expected)}"
        )

    @property
    def is_data(self) -> bool:
        """Whether a JSON case says the same. `exact` strips text, so it cannot test what is at the ends."""
        values = [*self.args, *self.kwargs.values()]
        padded = any(isinstance(each, str) and each != each.strip() for each in [*values, self.expected])
        if (self.args and self.kwargs) or (padded and isinstance(self.expected, str)):
            return False
        return _is_json(values, tuples=False) and _is_json(self.expected, tuples=True)

    def as_row(self) -> dict[str, Any]:
        outcome = (
            {"raises": self.raises} if self.raises else {"expected": json.loads(json.dumps(self.expected))}
        )
        row = {"function": self.function, "args": self.kwargs or self.args, **outcome, "author": self.author}
        return {"id": Case.from_row(row, "").id, **row}

    @property
    def test_name(self) -> str:
        return f"test_{self.author}_{key_of(str(self))[:8]}"

    def as_statement(self) -> str:
        return f"with pytest.raises({self.raises}): {self.call}" if self.raises else f"assert {self}"

    def as_test(self) -> str:
        if self.raises:
            body = (
                f"with pytest.raises(Exception) as caught:\n        {self.call}\n"
                f"    assert {self.raises!r} in [kind.__name__ for kind in caught.type.__mro__]"
            )
        elif isinstance(self.expected, float):
            body = f"assert {self.call} == pytest.approx({self.expected!r}, rel=1e-9, abs=1e-9)"
        else:
            body = f"assert {self}"
        return f"def {self.test_name}():\n    {body}\n"


class _JsonWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_JSON_WORDS[node.id]) if node.id in _JSON_WORDS else node


def _literal(node: ast.expr) -> Any:
    value = ast.literal_eval(_JsonWords().visit(node))
    ast.literal_eval(repr(value))  # refuses 1e999 and `...`, which could not be written back
    return value


def spelt(value: Any) -> str:
    """The same on every run, which repr() of a set is not."""
    return (
        "{" + ", ".join(sorted(map(repr, value))) + "}" if isinstance(value, set) and value else repr(value)
    )


def _is_json(value: Any, *, tuples: bool) -> bool:
    if isinstance(value, list) or (tuples and isinstance(value, tuple)):
        return all(_is_json(each, tuples=tuples) for each in value)
    if isinstance(value, dict):
        return all(
            isinstance(key, str) and _is_json([key, each], tuples=tuples) for key, each in value.items()
        )
    if isinstance(value, str):
        return not re.search("[\ud800-\udfff]", value)
    return value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
