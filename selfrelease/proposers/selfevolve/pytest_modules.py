"""The tester's pytest module, split into tests that can each be kept or withdrawn, and joined again."""

import ast
import contextlib
import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeGuard

from selfrelease.blueprint import layout
from selfrelease.blueprint.cases import Author
from selfrelease.core.keys import key_of
from selfrelease.llm.parsing import parse_python, python_blocks
from selfrelease.proposers.selfevolve.checks import Check
from selfrelease.proposers.selfevolve.source import Function

_TEST_DEFINITION = re.compile(r"^(\s*(?:async )?def )test_?(?:model_)?", re.MULTILINE)


@dataclass(frozen=True)
class WrittenTest:
    """A test function or class, as the tester wrote it, for what a call with literal values cannot say."""

    test_name: str
    source: str
    preamble: str
    """The imports, fixtures and helpers of its module."""
    author: Author = "model"
    is_data = is_ground_truth = False
    raises = None

    def __str__(self) -> str:
        return self.test_name

    @property
    def call(self) -> str:
        return self.test_name

    def as_test(self) -> str:
        return self.source + "\n"

    def renamed(self) -> "WrittenTest":
        """For a new test whose name an earlier one has."""
        name = f"{self.test_name}_2"
        return replace(self, test_name=name, source=self.source.replace(f" {self.test_name}", f" {name}", 1))


Test = Check | WrittenTest


def tests_from(reply: str, name: str) -> list[Test]:
    """Raises ValueError, meant for the model."""
    text = "\n".join(python_blocks(reply))
    checks, written, shared = list[Test](), dict[str, str](), list[str]()
    for node in parse_python(text).body:
        source = _source_of(node, text)
        is_definition = isinstance(node, Function | ast.ClassDef)
        if _is_test(node, source):
            if literal := _checks_in(node, name):
                checks += literal
            else:  # by its name, reports tell a model's test from a person's
                renamed = _TEST_DEFINITION.sub(r"\1test_model_", source)
                written[getattr(ast.parse(renamed).body[0], "name", "")] = renamed
        elif check := _check_of(node, name):
            checks.append(check)
        elif not is_definition and _asserts(node):
            title = f"test_model_{key_of(ast.dump(node))[:8]}"
            written[title] = f"def {title}():\n{textwrap.indent(ast.unparse(node), '    ')}"
        elif _supplies(node, name):  # the tester's own copy would be tested in place of the draft
            continue
        elif isinstance(node, Function) and _asserts(node) and text.count(node.name) == 1:
            raise ValueError(f"Nothing calls `{node.name}`. Start its name with `test_`.")
        else:
            shared.append(f"\n\n{source}\n" if is_definition else source)
    preamble = "\n".join(shared)
    return [*checks, *(WrittenTest(title, source, preamble) for title, source in written.items())]


def modules_of(name: str, tests: Sequence[Test]) -> dict[str, list[Test]]:
    """The text of each pytest file, with the tests in it. Those that share a preamble share a file."""
    groups = defaultdict[str, list[Test]](list)
    for test in tests:
        groups[test.preamble if isinstance(test, WrittenTest) else ""].append(test)
    modules = {}
    for preamble, group in groups.items():
        body = "\n\n".join(test.as_test() for test in group)
        lacks_pytest = "pytest." in preamble + body and "import pytest" not in preamble
        ours = [*["import pytest"] * lacks_pytest, f"from {layout.FUNCTIONS}.{name} import {name}"]
        lines = sorted(
            [*ours, *preamble.splitlines()], key=lambda line: not line.startswith("from __future__")
        )
        modules["\n".join(lines) + "\n\n\n" + body] = group
    return modules


def texts_of(name: str, tests: Sequence[Test]) -> list[str]:
    """The tests as a model reads and writes them."""
    lines = [test.as_statement() for test in tests if isinstance(test, Check)]
    return [*lines, *modules_of(name, [test for test in tests if isinstance(test, WrittenTest)])]


def _source_of(node: ast.stmt, text: str) -> str:
    """With its decorators and comments."""
    if not isinstance(node, Function | ast.ClassDef):
        return ast.get_source_segment(text, node) or ""
    start = min(each.lineno for each in [node, *node.decorator_list])
    return "\n".join(text.split("\n")[start - 1 : node.end_lineno])


def _is_test(node: ast.stmt, source: str) -> TypeGuard[Function | ast.ClassDef]:
    is_fixture = isinstance(node, Function) and "fixture" in " ".join(map(ast.unparse, node.decorator_list))
    return (
        isinstance(node, Function | ast.ClassDef) and bool(_TEST_DEFINITION.search(source)) and not is_fixture
    )


def _checks_in(test: Function | ast.ClassDef, name: str) -> list[Check]:
    """Its statements as checks, if that is all that it has."""
    body = test.body[1:] if ast.get_docstring(test) else test.body
    checks = [check for node in body if (check := _check_of(node, name))]
    return checks if len(checks) == len(body) and not test.decorator_list else []


def _check_of(node: ast.stmt, name: str) -> Check | None:
    match node:
        case ast.Assert(test=ast.expr() as claim) | ast.Expr(value=ast.Compare() as claim):
            text = ast.unparse(claim)
        case ast.With(
            items=[ast.withitem(ast.Call(ast.Attribute(attr="raises"), [error], []), None)],
            body=[ast.Expr(call)],
        ):
            text = f"{ast.unparse(call)} raises {ast.unparse(error)}"
        case _:
            return None
    with contextlib.suppress(ValueError):
        check = Check.parse(text, "model")
        return check if check.function == name else None
    return None


def _asserts(node: ast.stmt) -> bool:
    return any(isinstance(each, ast.Assert) for each in ast.walk(node)) or ".raises(" in ast.unparse(node)


def _supplies(node: ast.stmt, name: str) -> bool:
    if isinstance(node, ast.ImportFrom):
        return [alias.asname or alias.name for alias in node.names] == [name]
    return isinstance(node, Function) and node.name == name
