"""Notices and undoes changes to the code that decides whether a test passed."""

from __future__ import annotations

import builtins
import operator
import sys
from types import FunctionType, ModuleType
from typing import Any

# A copy, so that a built-in that was replaced cannot blind the check.
__builtins__ = dict(vars(builtins))  # type: ignore[assignment]

_WORKER = __name__.partition(".")[0]
_GUARDED = ("pytest", "_pytest", "pluggy", "unittest", "builtins", "math", "operator", _WORKER)
_OFTEN_REPLACED = ("print", "input", "open", "breakpoint", "exit", "quit", "help", "__import__")
_WRAPPERS = (classmethod, staticmethod, property)
_ABSENT = object()
_code_of = operator.attrgetter("__code__")


class Originals:
    """The guarded modules, their classes and their functions, as they were before the blueprint's import."""

    def __init__(self, tests_folder: str, import_roots: list[str]) -> None:
        self._tests, self._roots = tests_folder + "/", tuple(import_roots)
        self._modules = {name: module for name, module in sys.modules.items() if _is_guarded(name)}
        classes = {
            id(value): value
            for module in self._modules.values()
            for value in vars(module).values()
            if isinstance(value, type) and value.__module__ != "builtins" and _is_guarded(value.__module__)
        }
        owners = [*self._modules.values(), *classes.values()]
        self._namespaces = [(owner, dict(vars(owner))) for owner in owners]
        members = (_unwrapped(value) for _, saved in self._namespaces for value in saved.values())
        self._functions = list({each for each in members if type(each) is FunctionType})
        self._codes = list(map(_code_of, self._functions))

    def restore(self) -> list[str]:
        """Put back what was replaced, other than by the tests or a plugin, and give its names."""
        names = [name for name, module in self._modules.items() if sys.modules.get(name) is not module]
        sys.modules.update(self._modules)
        if not all(map(operator.is_, map(_code_of, self._functions), self._codes)):
            for function, code in zip(self._functions, self._codes):
                if function.__code__ is not code:
                    function.__code__ = code
                    names.append(f"{function.__module__}.{function.__qualname__}")
        for owner, saved in self._namespaces:
            now = vars(owner)
            if len(now) != len(saved) or not all(map(operator.is_, now.values(), saved.values())):
                names += self._restore_members(owner, saved)
        return names

    def _restore_members(self, owner: Any, saved: dict[str, Any]) -> list[str]:
        is_class = isinstance(owner, type)
        title = f"{owner.__module__}.{owner.__qualname__}" if is_class else saved["__name__"]
        names = []
        for name in sorted({*saved, *vars(owner)}):
            before, now = saved.get(name, _ABSENT), vars(owner).get(name, _ABSENT)
            if now is before or (owner is builtins and name in _OFTEN_REPLACED):
                continue
            hidden = before
            if before is _ABSENT and is_class:
                hidden = next((vars(base)[name] for base in owner.__mro__[1:] if name in vars(base)), _ABSENT)
            is_code = callable(hidden) or isinstance(hidden, (*_WRAPPERS, ModuleType))
            is_ours = title.startswith(_WORKER) and hidden is not _ABSENT
            if is_ours or (is_code and not self._is_trusted(now)):
                delattr(owner, name) if before is _ABSENT else setattr(owner, name, before)
                names.append(f"{title}.{name}")
        return names

    def _is_trusted(self, value: Any) -> bool:
        """Whether it was written in the tests, or in an installed package such as a plugin."""
        value = _unwrapped(value)
        if type(value) is FunctionType:
            file, module = value.__code__.co_filename, value.__globals__.get("__name__", "")
        elif isinstance(value, type):
            module = value.__module__
            file = getattr(sys.modules.get(module), "__file__", None) or ""
        else:
            return False
        if module == "_pytest.legacypath":  # a plugin of pytest's own, which patches the rest
            return True
        is_installed = "-packages/" in file and not file.startswith(self._roots)
        return file.startswith(self._tests) or (is_installed and not _is_guarded(module))


def _is_guarded(module: str) -> bool:
    return module.partition(".")[0] in _GUARDED


def _unwrapped(value: Any) -> Any:
    if type(value) is property:
        return value.fget
    return value.__func__ if type(value) in (classmethod, staticmethod) else value
