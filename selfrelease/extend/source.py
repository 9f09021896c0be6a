"""Reads Python that a model wrote, without running it. ValueErrors are in words meant for the model."""

import ast
import inspect
import re
from collections.abc import Collection, Sequence
from typing import Any

from selfrelease.blueprint import layout
from selfrelease.extend.checks import Check
from selfrelease.llm.parsing import parse_python, python_blocks

LONGEST_PLAIN_VALUE = 4
"""In characters. Code has its own reasons to name 0, '' or []."""

Function = ast.FunctionDef | ast.AsyncFunctionDef


def definition(source: str, name: str) -> Function | None:
    found = [node for node in parse_python(source).body if isinstance(node, Function) and node.name == name]
    return found[-1] if found else None


def header_of(function: Function) -> str:
    returns = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    return f"def {function.name}({ast.unparse(function.args)}){returns}"


def mentions(node: ast.AST, names: Collection[str]) -> bool:
    """Also inside a quoted annotation."""
    return any(word in names for word in re.findall(r"\w+", ast.unparse(node)))


def signature_of(function: Function) -> inspect.Signature:
    """With each annotation as its syntax tree, and `...` for every default."""
    arguments, kinds = function.args, inspect.Parameter
    positional = [(each, kinds.POSITIONAL_OR_KEYWORD) for each in arguments.posonlyargs + arguments.args]
    defaults = [*[None] * (len(positional) - len(arguments.defaults)), *arguments.defaults]
    described: list[tuple[Any, Any, Any]] = [
        (*each, default) for each, default in zip(positional, defaults, strict=True)
    ]
    described += [(arguments.vararg, kinds.VAR_POSITIONAL, None)] if arguments.vararg else []
    described += [
        (each, kinds.KEYWORD_ONLY, default)
        for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    ]
    described += [(arguments.kwarg, kinds.VAR_KEYWORD, None)] if arguments.kwarg else []
    return inspect.Signature(
        [
            kinds(each.arg, kind, annotation=each.annotation, default=... if default else kinds.empty)
            for each, kind, default in described
        ]
    )


def module_from(reply: str, name: str) -> str:
    """The block that defines the function, less the demonstrations that models like to append."""
    blocks = [block for block in python_blocks(reply) if f"def {name}(" in block]
    function = definition(blocks[-1], name) if blocks else None
    if function is None:
        raise ValueError(f"It has no Python block that defines `{name}` at the top level.")
    if function.args.posonlyargs or function.args.vararg:
        raise ValueError("A tool is called by keyword: use named parameters, without `/` or `*args`.")
    lines, demonstrating = blocks[-1].splitlines(), False
    kept, start = [], 0
    for node in parse_python(blocks[-1]).body:
        demonstrating = demonstrating or (node.lineno > function.lineno and not _declares(node, name))
        is_test = isinstance(node, Function) and node is not function and node.name.startswith("test_")
        needed = isinstance(node, Function | ast.ClassDef | ast.Import | ast.ImportFrom) or not demonstrating
        if needed and not is_test and not _imports_itself(node, name):
            kept += lines[start : node.end_lineno]
        start = node.end_lineno or start
    source = "\n".join(kept).strip() + "\n"
    parse_python(source)
    return source


def _declares(node: ast.stmt, name: str) -> bool:
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return not any(isinstance(each, ast.Name) and each.id == name for each in ast.walk(node))
    return isinstance(node, Function | ast.ClassDef | ast.Import | ast.ImportFrom)


def _imports_itself(node: ast.stmt, name: str) -> bool:
    return isinstance(node, ast.ImportFrom) and node.module == f"{layout.FUNCTIONS}.{name}"


def refuse_hard_coding(source: str, examples: Sequence[Check], given: str) -> None:
    """Code that asks whether its input is an example's. `given` is text that may name such a value."""
    values = [value for example in examples for value in [*example.args, *example.kwargs.values()]]
    telling = {
        repr(each) for each in values if len(repr(each)) > LONGEST_PLAIN_VALUE and str(each) not in given
    }
    answers = {repr(example.expected) for example in examples}
    for node in ast.walk(parse_python(source)):
        match node:
            case ast.If(test=test, body=[ast.Return(value=ast.expr() as value)]) if (
                ast.unparse(value) in answers
            ):
                compared = (each for each in ast.walk(test) if isinstance(each, ast.Compare))
                equalities = [each.comparators[0] for each in compared if isinstance(each.ops[0], ast.Eq)]
                if telling.intersection(map(ast.unparse, equalities)) - {"False"}:
                    raise ValueError("It special-cases an example. Work the result out for any input.")
