"""Gives each case the random state that a fresh process would have.

Generators that nothing has used are seeded anew in each fork. If the import made, seeded or drew from
one, no fork can stand in for a fresh process, and each case must have an import of its own.
"""

from __future__ import annotations

import gc
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import FrameType
from typing import Any, Callable

_GLOBAL_STATE: dict[str, Callable[[Any], object]] = {
    "random": lambda module: module.getstate(),
    "numpy.random": lambda module: [module.get_state()[1].tolist(), *module.get_state()[2:]],
    "torch": lambda module: module.get_rng_state().tolist(),
}

_preloaded: list[Any] = []


def note_preloaded() -> None:
    """Remember the generators of the supervisor's packages, before its freeze hides them."""
    _preloaded[:] = _generators()


def reseed() -> None:
    """Called after a fork. `random` sees to its own global generator."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if generator := _find("torch", "default_generator"):
        generator.seed()
    for generator in _preloaded:
        if hasattr(generator, "seed"):
            generator.seed()
        else:
            generator.state = type(generator)().state


class ImportWatch:
    """Notices any use of randomness from its creation until `finish`."""

    def __init__(self, import_roots: list[str]) -> None:
        self._roots = tuple(import_roots)
        self._drew = False
        self._untouched: dict[str, object] = {}
        self._replaced: list[tuple[object, str, object, object]] = []
        self._spy_on(os, "urandom")
        self._spy_on(os, "getrandom")
        for name in _GLOBAL_STATE.keys() & sys.modules.keys():
            self._imported(name)
        sys.meta_path.insert(0, self)

    def finish(self) -> bool:
        """Stop watching, and say whether randomness was used."""
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        for owner, name, original, spy in self._replaced:
            if getattr(owner, name, None) is spy:
                setattr(owner, name, original)
        touched = any(_global_state(name) != self._untouched.get(name) for name in _GLOBAL_STATE)
        return self._drew or touched or bool(_generators())

    def find_spec(self, name: str, path: Any, target: object = None) -> ModuleSpec | None:
        """Sees a global generator as it is made. To import them beforehand would slow every fork."""
        spec = PathFinder.find_spec(name, path) if name in _GLOBAL_STATE else None
        if spec and spec.loader:
            loader: Any = spec.loader

            def exec_module(module: object) -> None:
                del loader.exec_module
                loader.exec_module(module)
                self._imported(name)

            loader.exec_module = exec_module
        return spec

    def _imported(self, name: str) -> None:
        self._untouched[name] = _global_state(name)
        if name == "random":
            self._spy_on(sys.modules[name], "_urandom")
            self._spy_on(getattr(sys.modules[name], "Random", None), "__init__")  # it may be gone by the end

    def _spy_on(self, owner: object, name: str) -> None:
        if owner is None or not hasattr(owner, name):
            return
        original = getattr(owner, name)

        def spy(*args: object, **kwargs: object) -> object:
            is_stateless = bool(args) and type(args[0]).__name__ == "SystemRandom"
            self._drew = self._drew or (not is_stateless and self._is_for_blueprint(sys._getframe(1)))
            return original(*args, **kwargs)

        self._replaced.append((owner, name, original, spy))
        setattr(owner, name, spy)

    def _is_for_blueprint(self, frame: FrameType | None) -> bool:
        """False for what a library draws while it is imported, and for the names of temporary files."""
        while frame is not None:
            file = frame.f_code.co_filename
            if file.startswith(self._roots):
                return True
            is_library_import = frame.f_code.co_name == "<module>" and os.path.isabs(file)
            if is_library_import or frame.f_globals.get("__name__") == "tempfile":
                return False
            frame = frame.f_back
        return False


def _global_state(name: str) -> object:
    try:
        return _GLOBAL_STATE[name](sys.modules[name])
    except Exception:  # it is not imported, or another module has its name
        return None


def _generators() -> list[Any]:
    """Those made since the last freeze, except the global ones and tempfile's, which look after forks."""
    kinds = tuple(filter(None, [_find("random", "Random"), _find("numpy.random", "BitGenerator")]))
    if not kinds:
        return []
    safe = [
        _find("random", "_inst"),
        _find("numpy.random.mtrand", "_rand", "_bit_generator"),
        _find("tempfile", "_name_sequence", "_rng"),
    ]
    stateless = _find("random", "SystemRandom") or ()
    return [
        each
        for each in gc.get_objects()
        if issubclass(type(each), kinds) and not isinstance(each, stateless) and each not in safe
    ]


def _find(module: str, *names: str) -> Any:
    found: Any = sys.modules.get(module)
    for name in names:
        found = getattr(found, name, None)
    return found
