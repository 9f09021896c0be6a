"""Whether an edit to a pytest file only adds tests, and leaves the old ones meaning what they meant.

Main's tests run from main's copy in any case. This guards the next gate, whose tests these will be.
"""

import ast
from collections.abc import Iterator

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

HOOK_PREFIXES = ("pytest", "setup", "teardown", "__")


def only_adds_tests(old_source: bytes, new_source: bytes) -> bool:
    try:
        old, new = ast.parse(old_source), ast.parse(new_source)
    except (SyntaxError, ValueError, RecursionError):
        return False
    return _extends(old.body, new.body, taken=set(_names(old)))


def _extends(old: list[ast.stmt], new: list[ast.stmt], taken: set[str]) -> bool:
    remaining = list(old)
    for statement in new:
        if remaining and _is_kept(remaining[0], statement, taken):
            remaining.pop(0)
        elif not _is_harmless(statement, taken):
            return False
    return not remaining


def _is_kept(old: ast.stmt, new: ast.stmt, taken: set[str]) -> bool:
    if ast.dump(old) == ast.dump(new):
        return True
    if isinstance(old, ast.ImportFrom) and isinstance(new, ast.ImportFrom):
        before, after = ({(alias.name, alias.asname) for alias in node.names} for node in (old, new))
        fresh = all(_is_free(asname or name, taken) for name, asname in after - before)
        return (old.module, old.level) == (new.module, new.level) and before <= after and fresh
    if not (isinstance(old, Definition) and type(old) is type(new) and isinstance(new, Definition)):
        return False
    if len(old.decorator_list) != len(new.decorator_list) or _header(old) != _header(new):
        return False
    if not all(map(_keeps_parameters, old.decorator_list, new.decorator_list)):
        return False
    if isinstance(old, ast.ClassDef):
        return _extends(old.body, new.body, taken)
    return list(map(ast.dump, old.body)) == list(map(ast.dump, new.body))


def _header(node: Definition) -> list[str]:
    parts = [*node.bases, *node.keywords] if isinstance(node, ast.ClassDef) else [node.args]
    return [node.name, *map(ast.dump, parts)]


def _keeps_parameters(old: ast.expr, new: ast.expr) -> bool:
    """The same decorator, or a `parametrize` with more literal rows at its end."""
    match old, new:
        case (
            ast.Call(func=ast.Attribute(attr="parametrize"), args=[_, ast.List(elts=before)]),
            ast.Call(args=[names, ast.List(elts=after)]) as longer,
        ):
            rows = ast.List(after[: len(before)], ast.Load())
            shortened = ast.Call(longer.func, [names, rows], longer.keywords)
            return ast.dump(shortened) == ast.dump(old) and not any(map(_runs_code, after[len(before) :]))
    return ast.dump(old) == ast.dump(new)


def _is_harmless(statement: ast.stmt, taken: set[str]) -> bool:
    """It binds a new name, and runs nothing as the file is collected that could reach an old test."""
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return all(_is_free(alias.asname or alias.name.partition(".")[0], taken) for alias in statement.names)
    if isinstance(statement, ast.Assign):
        fresh = all(
            isinstance(target, ast.Name) and _is_free(target.id, taken) for target in statement.targets
        )
        return fresh and not _runs_code(statement.value)
    if isinstance(statement, ast.Expr | ast.Pass):
        return not _runs_code(statement)
    if not isinstance(statement, Definition) or not _is_free(statement.name, taken):
        return False
    if not all(map(_is_pytest_decorator, statement.decorator_list)):
        return False
    if isinstance(statement, ast.ClassDef):
        plain = not any(map(_runs_code, [*statement.bases, *statement.keywords]))
        return plain and all(_is_harmless(inner, set()) for inner in statement.body)
    return not _runs_code(statement.args)


def _is_pytest_decorator(decorator: ast.expr) -> bool:
    call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
    if any(keyword.arg in ("autouse", "name", None) for keyword in call.keywords):
        return False
    known = ast.unparse(call.func).startswith(("pytest.mark.", "pytest.fixture"))
    return known and not any(map(_runs_code, [*call.args, *call.keywords]))


def _runs_code(node: ast.AST) -> bool:
    calls = (each for each in ast.walk(node) if isinstance(each, ast.Call | ast.NamedExpr))
    return any(not ast.unparse(each).startswith("pytest.param(") for each in calls)


def _is_free(name: str, taken: set[str]) -> bool:
    return (
        name != "*" and name not in taken and (name == "pytest" or not name.lower().startswith(HOOK_PREFIXES))
    )


def _names(tree: ast.AST) -> Iterator[str]:
    """Every name that the old file binds, uses or asks for as a fixture."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, Definition):
            yield node.name
