"""pytest tests, for what a call with literal values cannot say: objects, and conditions."""

import ast
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from selfrelease.blueprint import layout
from selfrelease.blueprint.cases import Author
from selfrelease.core.keys import key_of
from selfrelease.extend.checks import Check
from selfrelease.extend.imports import missing_imports, unbound_names
from selfrelease.llm.parsing import parse_python, python_blocks


@dataclass(frozen=True)
class WrittenTest:
    """Its body holds its own imports and helpers, so that it can be kept or dropped alone."""

    title: str
    body: str
    author: Author = "model"
    is_data = is_ground_truth = False
    raises = None

    def __str__(self) -> str:
        return self.title

    @property
    def call(self) -> str:
        return self.body

    @property
    def test_name(self) -> str:
        return f"test_{self.author}_{layout.slug_of(self.title).replace('-', '_')}_{key_of(self.body)[:6]}"

    def as_test(self) -> str:
        return f"def {self.test_name}():\n{textwrap.indent(self.body, '    ')}\n"


Test = Check | WrittenTest


def tests_from(reply: str, name: str, homes: Mapping[str, str]) -> list[WrittenTest]:
    """The tests of a model's pytest module that stand alone, use `name` and assert something."""
    statements = list(_ungrouped(parse_python("\n".join(python_blocks(reply))).body))
    functions = [node for node in statements if _is_test(node)]
    # A model's own copy of the function would be tested in place of the draft.
    shared = [node for node in statements if node not in functions and _binds(node) - {name, *homes}]
    tests = []
    for function in functions:
        assert isinstance(function, ast.FunctionDef)
        body = ast.Module(_with_what_it_uses(list(map(_asserted, function.body)), shared), [])
        asserts = any(isinstance(node, ast.Assert | ast.With) for node in ast.walk(body))
        if asserts and name in unbound_names(body) and not (function.args.args or function.decorator_list):
            text = "\n".join([*missing_imports(body, homes), ast.unparse(body)])
            tests.append(WrittenTest(function.name.removeprefix("test_"), text))
    if not tests:
        raise ValueError(f"It has no `def test_…():`, without fixtures, that calls `{name}` and asserts.")
    return tests


def test_file(name: str, tests: Sequence[Test]) -> str:
    texts = [test.as_test() for test in tests]
    needs_pytest = any("pytest" in unbound_names(ast.parse(text)) for text in texts)
    imports = "import pytest\n\n" if needs_pytest else ""
    return "\n\n".join([f"{imports}from {layout.FUNCTIONS}.{name} import {name}\n", *texts])


def _ungrouped(statements: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """The methods of a `Test…` class become functions, where they have no use for `self`."""
    for node in statements:
        if not (isinstance(node, ast.ClassDef) and node.name.startswith("Test")):
            yield node
            continue
        for method in filter(_is_test, node.body):
            assert isinstance(method, ast.FunctionDef)
            if "self" not in unbound_names(ast.Module(method.body, [])):
                del method.args.args[:1]
            yield method


def _is_test(node: ast.stmt) -> bool:
    return isinstance(node, ast.FunctionDef) and node.name.startswith("test")


def _asserted(node: ast.stmt) -> ast.stmt:
    """A comparison whose result is thrown away has lost its `assert`."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Compare):
        return ast.Assert(node.value, None)
    return node


def _binds(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in node.names}
    if isinstance(node, ast.Assign):
        return {each.id for target in node.targets for each in ast.walk(target) if isinstance(each, ast.Name)}
    return {node.name} if isinstance(node, ast.FunctionDef | ast.ClassDef) else set()


def _with_what_it_uses(body: list[ast.stmt], shared: list[ast.stmt]) -> list[ast.stmt]:
    for node in reversed(shared):
        if _binds(node) & unbound_names(ast.Module(body, [])):
            body = [node, *body]
    return body


def text_of(test: Test) -> str:
    """The test as a model writes it."""
    return str(test) if isinstance(test, Check) else test.as_test()
