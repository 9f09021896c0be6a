"""Adds two checks to the tests as pytest loads them: no wildcard is compared, and each body is finished."""

from __future__ import annotations

import ast
import builtins
import os
import re
from typing import Any

import pytest
from _pytest.assertion import rewrite

from .wildcards import OwnAny, WildcardFinder

_NAME = "@selfrelease"
"""The built-in through which the tests reach the checks. No source code can spell it."""
_COMPARING_CALL = re.compile(r"^assert|equal|^(eq|ne|contains|count|index)$", re.IGNORECASE)
_PLAIN_DECORATOR = re.compile(
    r"([\w.]+\.)?(mark\.(parametrize|asyncio|anyio|usefixtures|filterwarnings|skipif|timeout)|patch)\b"
)
"""Those known to leave a test's body running in this process, with its exceptions failing it."""


class Instrumentation:
    def __init__(self, folder: str, import_roots: list[str]) -> None:
        self._folder, self._finder = folder, WildcardFinder(folder, import_roots)
        self._any, self._root = OwnAny(), import_roots[0]
        self._plain_tests: dict[str, bool] = {}
        self.files: set[str] = set()
        self.finished: set[str] = set()

    def install(self) -> None:
        """Call it once pytest's import hook is in place."""
        rewrite_asserts = rewrite.rewrite_asserts

        def rewrite_more(tree: ast.Module, source: bytes, path: str, config: pytest.Config) -> None:
            rewrite_asserts(tree, source, path, config)  # first, so that its messages show none of ours
            if path.startswith(self._folder + os.sep):
                _Rewriter(self._plain_tests).visit(tree)
                self.files.add(path)

        rewrite.rewrite_asserts = rewrite_more  # type: ignore[assignment]
        setattr(builtins, _NAME, self)
        # The tests' helper modules compare too, under whichever name they are imported.
        helpers = [name.removesuffix(".py") for name in os.listdir(self._folder)]
        packages = [
            os.path.basename(self._folder),
            os.path.relpath(self._folder, self._root).replace(os.sep, "."),
        ]
        pytest.register_assert_rewrite(*helpers, *packages)

    def was_cut_short(self, node_id: str) -> bool:
        name = node_id.partition("[")[0].rpartition("::")[2]
        return self._plain_tests.get(name, False) and name not in self.finished

    def compared(self, value: object, use: str) -> object:
        if complaint := self._finder.complaint(value, use):
            pytest.fail(f"the test was given {complaint}, so its comparison proves nothing")
        return value

    def named_any(self, value: object) -> object:
        return self._any if type(value).__name__ == "_ANY" else value

    def body(self, name: str) -> _Body:
        return _Body(name, self.finished)


class _Body:
    def __init__(self, name: str, finished: set[str]) -> None:
        self._name, self._finished = name, finished

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self._finished.add(self._name)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, plain_tests: dict[str, bool]) -> None:
        self._plain_tests = plain_tests
        self._names_of_any = {"ANY"}
        self._hoisted: dict[str, str] = {}
        """The name of what pytest last put in each of the variables into which it splits an assertion."""

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        operands = [node.left, *node.comparators]
        for place, operator in enumerate(node.ops):
            if not isinstance(operator, (ast.Is, ast.IsNot)):
                is_in = isinstance(operator, (ast.In, ast.NotIn))
                use = "equal" if is_in or isinstance(operator, (ast.Eq, ast.NotEq)) else "order"
                operands[place] = _compared(operands[place], use)
                operands[place + 1] = _compared(operands[place + 1], "contain" if is_in else use)
        node.left, *node.comparators = operands
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if _COMPARING_CALL.search(self._name_of(node.func)):
            node.args = [_compared(argument, "any") for argument in node.args]
            for keyword in node.keywords:
                keyword.value = _compared(keyword.value, "any")
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        if (target := getattr(node.targets[0], "id", "")).startswith("@"):
            self._hoisted[target] = self._name_of(node.value)
        return self.generic_visit(node)

    def visit_alias(self, node: ast.alias) -> ast.AST:
        if node.name == "ANY" and node.asname:
            self._names_of_any.add(node.asname)
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if not isinstance(node.ctx, ast.Load):
            self._plain_tests[node.id] = False  # it may be a test that is wrapped by hand
            return node
        return _call("named_any", node) if node.id in self._names_of_any else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        # A mock or a list compares what it holds, but a TestCase does not.
        if _COMPARING_CALL.search(node.attr) and getattr(node.value, "id", None) != "self":
            node.value = _compared(node.value, "equal")
        return _call("named_any", node) if node.attr == "ANY" and isinstance(node.ctx, ast.Load) else node

    def visit_MatchValue(self, node: ast.AST) -> ast.AST:
        return node  # a pattern may hold no call

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        is_plain = all(_PLAIN_DECORATOR.match(ast.unparse(each)) for each in node.decorator_list)
        self.generic_visit(node)
        if node.name.startswith("test"):
            self._plain_tests[node.name] = is_plain and self._plain_tests.get(node.name, True)
            start = 0 if ast.get_docstring(node) is None else 1
            name = ast.copy_location(ast.Constant(node.name), node.body[0])
            body = ast.With(
                [ast.withitem(_call("body", name))],
                node.body[start:] or [ast.copy_location(ast.Pass(), name)],
            )
            node.body[start:] = [ast.copy_location(body, node.body[0])]
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def _name_of(self, node: ast.expr) -> str:
        name: str = getattr(node, "attr", None) or getattr(node, "id", "")
        return self._hoisted.get(name, name)


def _compared(node: Any, use: str) -> Any:
    if isinstance(node, ast.Starred):
        node.value = _compared(node.value, use)
        return node
    return node if isinstance(node, ast.Constant) else _call("compared", node, ast.Constant(use))


def _call(method: str, first: ast.expr, *others: ast.expr) -> ast.expr:
    checks = ast.Name(_NAME, ast.Load())
    function = ast.Attribute(checks, method, ast.Load())
    call = ast.Call(function, [first, *others], [])
    for node in (checks, function, call, *others):
        ast.copy_location(node, first)
    return call
