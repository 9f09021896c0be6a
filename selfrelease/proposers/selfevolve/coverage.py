"""Line coverage, by statements, so that it does not depend on the Python that ran them."""

import ast
from collections.abc import Collection
from dataclasses import dataclass

from selfrelease.proposers.selfevolve.source import Function


@dataclass(frozen=True)
class Coverage:
    statements: int
    missed: list[str]
    """The first line of each statement that no test runs."""

    @classmethod
    def of(cls, source: str, reached: Collection[int]) -> "Coverage":
        functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, Function)]
        inside = {node for function in functions for part in function.body for node in ast.walk(part)}
        statements = [node for node in inside if isinstance(node, ast.stmt) and _executes(node)]
        missed = [
            node.lineno
            for node in statements
            if not any(line in reached for line in range(node.lineno, (node.end_lineno or node.lineno) + 1))
        ]
        lines = source.splitlines()
        return cls(len(statements), [f"line {line}: {lines[line - 1].strip()}" for line in sorted(missed)])

    def __str__(self) -> str:
        return f"The tests run {self.statements - len(self.missed)} of {self.statements} statements"


def _executes(node: ast.stmt) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    is_declaration = isinstance(node, ast.AnnAssign) and node.value is None
    return not (is_docstring or is_declaration or isinstance(node, ast.Global | ast.Nonlocal | ast.Pass))
