"""Reads Python that a model wrote, without running it. ValueErrors are in words meant for the model."""

import ast
import inspect
import re
from collections.abc import Collection
from typing import Any

from selfrelease.llm.parsing import module_from, parse_python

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


def function_module(reply: str, name: str) -> str:
    source = module_from(reply, name)
    if (function := definition(source, name)) is None:
        raise ValueError(f"It does not define `{name}` at the top level.")
    if function.args.posonlyargs or function.args.vararg:
        raise ValueError("A tool is called by keyword: use named parameters, without `/` or `*args`.")
    return source
