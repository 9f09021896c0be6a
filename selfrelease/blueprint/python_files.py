"""What the source of a Python file shows without running it: the files that it names, and its tests."""

import ast
import fnmatch
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from selfrelease.blueprint import layout

_LAYOUT_FOLDERS = {"", ".", "..", *f"{layout.CASES}/{layout.TESTS}/{layout.HOLDOUT}".split("/")}
_TEST_LINE = re.compile(rb"^(async )?def test|^class Test", re.MULTILINE)


@dataclass(frozen=True)
class Mentions:
    """The files that one Python file may open or import."""

    folder: str
    names: frozenset[str]
    """Each part of each path in its strings."""
    globs: tuple[str, ...]
    """Those parts that stand for several files of a kind, such as `*.json`."""
    modules: frozenset[str]

    @classmethod
    def of(cls, path: str, source: bytes) -> "Mentions":
        tree = _parsed(source)
        # What does not parse gets its own error later, and any word of it may be a name.
        texts = list(_strings(tree)) if tree else re.findall(r"[\w.*-]+", source.decode(errors="replace"))
        names = {part for text in texts for part in text.split("/")} - _LAYOUT_FOLDERS
        globs = [f"*{name}" if name[0] == "." else name for name in names]
        return cls(
            posixpath.dirname(path),
            frozenset(names),
            tuple(glob for glob in globs if re.fullmatch(r"[^*]*\*.*\.\w+", glob)),
            frozenset([*texts, *(_imports(tree) if tree else [])]),
        )

    def cover(self, path: str) -> bool:
        """Whether the file, its folder or its module is named. Both paths are from the blueprint's folder."""
        parts = path.split("/")
        if not self.names.isdisjoint(parts):
            return True
        if path.startswith(self.folder + "/") and any(
            fnmatch.fnmatch(parts[-1], each) for each in self.globs
        ):
            return True
        module = path.removesuffix(".py").removesuffix("/__init__").split("/")
        return path.endswith(".py") and any(
            ".".join(module[at:]) in self.modules for at in range(len(module))
        )


def defines_tests(source: bytes) -> bool:
    """Whether pytest would find a test in this source."""
    tree = _parsed(source)
    return any(map(_is_test, tree.body)) if tree else bool(_TEST_LINE.search(source))


def _is_test(node: ast.stmt) -> bool:
    if isinstance(node, ast.ClassDef):
        collected = node.name.startswith("Test") or any(
            "TestCase" in ast.unparse(each) for each in node.bases
        )
        return collected and any(map(_is_test, node.body))
    return (
        isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and node.name.startswith("test")
        and not any(re.match(r"[\w.]*fixture", ast.unparse(each)) for each in node.decorator_list)
    )


def _parsed(source: bytes) -> ast.Module | None:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _strings(tree: ast.Module) -> Iterator[str]:
    """The strings that may be paths, with `*` for each field of an f-string. Docstrings and keys are not."""
    skipped: set[ast.AST] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr):
            skipped.add(node.value)
        elif isinstance(node, ast.Subscript):
            skipped.add(node.slice)
        elif isinstance(node, ast.JoinedStr):
            skipped.update(node.values)
            yield "".join(str(each.value) if isinstance(each, ast.Constant) else "*" for each in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in skipped:
            yield re.sub(r"\{\w*\}|%[sd]", "*", node.value)


def _imports(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module or ""
            yield from (f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names)
