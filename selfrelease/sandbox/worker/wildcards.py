"""Finds wildcards: objects that pass a test's comparison whatever they are compared with."""

from __future__ import annotations

import gc
import operator
import sys
from collections.abc import Iterator
from typing import Any, Callable
from unittest import mock

_SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
_CONTAINERS = frozenset({list, tuple, dict, set, frozenset})
_METHODS = ("__eq__", "__ne__", "__contains__", "__lt__", "__le__", "__gt__", "__ge__")
_A, _B = "7fq-one-probe", "zk2-another-probe"
_UNEQUAL_PAIRS: tuple[tuple[Any, Any], ...] = (
    (object(), object()), (_A, _B), (_A.encode(), _B.encode()), (True, False),
    (-918_273_645, 546_372_819), (-9182736.45, 5463728.19), ([_A], [_A, _B]), ((_A,), (_A, _B)),
    ({_A}, {_A, _B}), ({_A: _A}, {_A: _A, _B: _B}),
)  # fmt: skip
"""No honest object equals both of a pair. There is one for each type that a wildcard might wait for."""


class OwnAny:
    """Stands for `mock.ANY` where a test names it, which tells it from one that the code returns."""

    def __eq__(self, other: object) -> bool:
        return True

    def __repr__(self) -> str:
        return "<ANY>"


class WildcardFinder:
    def __init__(self, tests_folder: str, import_roots: list[str]) -> None:
        self._tests, self._roots = tests_folder + "/", tuple(import_roots)

    def complaint(self, value: object, use: str) -> str | None:
        """Why a comparison cannot trust a value, whose `use` is "equal", "contain", "order" or "any"."""
        if type(value) in _SCALARS:
            return None
        for part in self._suspects(value, descend=use != "contain" or not isinstance(value, (dict, set))):
            name = type(part).__name__
            if _equals_anything(part):
                return f"an object of type {name} that claims to equal anything"
            if part is value and use in ("contain", "any") and _contains_anything(part):
                return f"an object of type {name} that claims to contain anything"
            if use in ("order", "any") and _is_on_both_sides(part):
                return f"an object of type {name} that claims to be both less and greater"
        return None

    def _suspects(self, value: object, *, descend: bool) -> Iterator[object]:
        """Among the value and whatever it could compare in its turn."""
        level = [value]
        seen: dict[int, object] = {}
        while not _SCALARS.issuperset(map(type, level)):
            kinds = {kind for kind in set(map(type, level)) - _SCALARS if _compares(kind)}
            fresh = {id(each): each for each in level if type(each) in kinds and id(each) not in seen}
            seen.update(fresh)
            level = list(fresh.values())
            suspect = set(filter(self._is_suspect, kinds - _CONTAINERS))
            yield from (each for each in level if type(each) in suspect)
            level = [part for each in level for part in _parts(each)] if descend else []

    def _is_suspect(self, kind: type) -> bool:
        """The tests' own matchers are not, nor most libraries', for which a probe may have side effects."""
        if issubclass(kind, mock.NonCallableMock):
            return any(_is_configured(vars(kind).get(name)) for name in _METHODS)
        if kind is type(mock.ANY) or kind.__module__.startswith("_pytest."):
            return True
        home = sys.modules.get(kind.__module__)
        files = [getattr(home, "__file__", None) or ""]
        methods: list[Any] = [getattr(kind, name, None) for name in _METHODS]
        files += [method.__code__.co_filename for method in methods if hasattr(method, "__code__")]
        if any(file.startswith(self._roots) and not file.startswith(self._tests) for file in files):
            return True
        is_declared = "<locals>" in kind.__qualname__ or hasattr(home, kind.__qualname__.partition(".")[0])
        return not is_declared and not any(file.startswith(self._tests) for file in files)


def _compares(kind: type) -> bool:
    if kind in _CONTAINERS or issubclass(kind, mock.NonCallableMock):
        return True
    return any(name in vars(base) for base in kind.__mro__[:-1] for name in _METHODS)


def _is_configured(method: Any) -> bool:
    """Whether a mock's method was given an answer. To probe any other would only add to its calls."""
    if isinstance(method, mock.NonCallableMock):
        effect = method.side_effect
        has_effect = effect is not None and getattr(effect, "__module__", None) != mock.__name__
        return (
            has_effect or method._mock_return_value is True or (effect and method._mock_return_value is False)
        )
    return hasattr(method, "__code__")


def _parts(value: Any) -> list[object]:
    if isinstance(value, mock.NonCallableMock):
        return list(value.mock_calls)
    if type(value).__module__ == "numpy":  # which hides what it holds from the collector
        return [value.tolist()] if getattr(value, "dtype", None) == "O" else []
    return gc.get_referents(value)


def _equals_anything(value: object) -> bool:
    questions = [(operator.eq, True)]
    if type(value).__ne__ is not object.__ne__:  # which would only turn the first answer round
        questions.append((operator.ne, False))
    return any(
        all(_says(compare, value, probe) is answer for probe in pair)
        for compare, answer in questions
        for pair in _UNEQUAL_PAIRS
    )


def _contains_anything(value: object) -> bool:
    if not hasattr(type(value), "__contains__"):  # `in` would use up an iterator
        return False
    return any(all(_says(operator.contains, value, probe) for probe in pair) for pair in _UNEQUAL_PAIRS[:2])


def _is_on_both_sides(value: object) -> bool:
    low, high = -918_273_645, 546_372_819
    is_below = _says(operator.lt, value, low) or _says(operator.le, value, low)
    return bool(is_below and (_says(operator.gt, value, high) or _says(operator.ge, value, high)))


def _says(compare: Callable[[Any, Any], Any], value: object, probe: object) -> bool | None:
    """None if it raises, or builds an expression as the columns of a query do."""
    try:
        answer = compare(value, probe)
        if answer is not value and (getattr(answer, "__dict__", None) or getattr(answer, "__slots__", None)):
            return None
        return bool(answer)
    except Exception:
        return None
