"""Replaces secrets by placeholders such as `[$API_KEY]`, and puts them back.

A credential that is known only by its shape becomes `[$found:KIND:TAG]`, and cannot be put back.
"""

import hmac
import re
import secrets
import threading
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

from selfrelease.core.credential_shapes import shapes_in
from selfrelease.core.secret_forms import forms_of

T = TypeVar("T")

# Only a name in capitals goes without a tag, so that code such as `rows[$i]` is left as it is.
_BARE_NAME = "[A-Z_][A-Z0-9_]*+"
_PLACEHOLDER = re.compile(rf"\[\$(?:{_BARE_NAME}|[\w.-]++(?::[\w.-]++)++)'*+\]")
_FOUND = "[$found:"
_NUMBER = re.compile(r"-?[0-9]{1,100}(\.[0-9]+)?")


class Scrubber:
    """The secrets that a command knows, and a reversible way to hide them in text and JSON values.

    Text that already looks like a placeholder gains an apostrophe, `[$NAME']`, which `restore` takes off.
    A scrubber that knows no secret does not mark it, so its results must not be restored by one that does.
    """

    def __init__(self, false_alarms: Container[str] = ()) -> None:
        self._false_alarms, self._salt = false_alarms, secrets.token_bytes(16)
        self._lock = threading.Lock()
        self._values: dict[str, list[str]] = {}
        self._table: _Table | None = None  # replaced whole, so readers need no lock

    def add(self, name: str, value: str) -> None:
        """Hides this variable's value from now on, unless it is too short or too common to be a secret."""
        name = re.sub(r"[^\w.-]", "_", name) or "_"
        with self._lock:
            if value not in self._values.get(name, []) and forms_of(name, value):
                self._values.setdefault(name, []).append(value)
                self._table = _Table(self._values)

    def scrub(self, value: T) -> T:
        """A string, or a nest of JSON values and tuples, with placeholders in place of its secrets."""
        table = self._table
        return _mapped(lambda leaf: self._hide_shapes(table.hide(leaf) if table else leaf), value)

    def mask(self, value: T) -> T:
        """Like `scrub`, for what is never restored. It leaves placeholders alone, so it may be repeated."""
        table = self._table
        return _mapped(lambda leaf: self._hide_shapes(table.hide(leaf, str) if table else leaf), value)

    def restore(self, value: T) -> T:
        """What `scrub` was given. The placeholder of a secret that is not known here stays."""
        table = self._table
        return value if table is None else _mapped(table.reveal, value)

    def _hide_shapes(self, leaf: object) -> object:
        if not isinstance(leaf, str) or not (found := shapes_in(leaf)):
            return leaf
        pieces, position = [], 0
        for start, text, kind in (each for each in found if each.text not in self._false_alarms):
            # The tag shows the critic which are equal. The salt keeps anyone from testing a guess at one.
            tag = hmac.digest(self._salt, text.encode(errors="replace"), "sha256").hex()[:6]
            pieces += [leaf[position:start], f"{_FOUND}{kind.lower().replace(' ', '-')}:{tag}]"]
            position = start + len(text)
        return "".join([*pieces, leaf[position:]])


def can_be_restored(scrubbed: str) -> bool:
    """Whether a later command could get the original back. If not, it must not be cached."""
    return _FOUND not in scrubbed


def _marked(text: str) -> str:
    return _PLACEHOLDER.sub(lambda match: match[0][:-1] + "']", text) if "[$" in text else text


class _Table:
    """Every form of every secret with its placeholder, in both directions."""

    def __init__(self, values: Mapping[str, Sequence[str]]) -> None:
        pairs = [pair for name in values for pair in _placeholders(name, values[name])]
        self._texts = dict(pairs)
        # A text that two secrets share takes the plainer placeholder, whichever came first.
        pairs.sort(key=lambda pair: (pair[0].count(":"), pair[0]), reverse=True)
        self._placeholders = {text: placeholder for placeholder, text in pairs}
        for name, (first, *others) in values.items():
            if others:  # for what was scrubbed while the name had one value
                self._texts.update(_placeholders(name, [first]))
        self._shortest_first = sorted(self._placeholders, key=len)
        self._numbers = {
            f"{placeholder[:-1]}:number]": number
            for placeholder, text in self._texts.items()
            if _NUMBER.fullmatch(text) and repr(number := float(text) if "." in text else int(text)) == text
        }
        self._secret_numbers = set(self._numbers.values())

    def hide(self, leaf: object, mark: Callable[[str], str] = _marked) -> object:
        if isinstance(leaf, str):
            return self._hide_in_text(leaf, mark)
        is_secret = type(leaf) in (int, float) and leaf in self._secret_numbers
        if is_secret and (placeholder := self._placeholders.get(repr(leaf))):
            return f"{placeholder[:-1]}:number]"
        return leaf

    def reveal(self, leaf: object) -> object:
        if not isinstance(leaf, str) or "[$" not in leaf:
            return leaf
        return self._numbers[leaf] if leaf in self._numbers else _PLACEHOLDER.sub(self._original, leaf)

    def _hide_in_text(self, text: str, mark: Callable[[str], str]) -> str:
        # Nearly all text holds no secret, and `in` finds that out far sooner than a pattern would.
        present, length = [], len(text)
        for form in self._shortest_first:
            if len(form) > length:
                break
            if form in text:
                present.append(form)
        if not present:
            return mark(text)
        pieces = re.split(f"({'|'.join(map(re.escape, reversed(present)))})", text)
        pieces[::2] = map(mark, pieces[::2])
        pieces[1::2] = [self._placeholders[form] for form in pieces[1::2]]
        return "".join(pieces)

    def _original(self, match: re.Match[str]) -> str:
        found = match[0]
        return found[:-2] + "]" if found.endswith("']") else self._texts.get(found, found)


def _placeholders(name: str, values: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Several values of one name are told apart by their length and rank, which give neither away."""
    for value in values:
        rank = sum(len(other) == len(value) and other < value for other in values)
        label = name if len(values) == 1 else f"{name}:{len(value)}.{rank}"
        for text, tag in forms_of(name, value).items():
            yield f"[${label}{tag or ('' if re.fullmatch(_BARE_NAME, name) else ':value')}]", text


def _mapped(change: Callable[[object], object], nest: T) -> T:
    """A copy of the nest with each key and leaf changed."""

    if not isinstance(nest, dict | list | tuple):
        return cast(T, change(nest))

    # `map` takes no frame, so this goes as deep as the JSON parser does.
    def walk(value: Any) -> Any:
        if isinstance(value, dict):
            return dict(zip(map(walk, value), map(walk, value.values()), strict=True))
        if isinstance(value, list):
            return list(map(walk, value))
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(walk, value))
        return change(value)

    return cast(T, walk(nest))
