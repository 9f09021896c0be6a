"""YAML, read as people mean it and within limits."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from selfrelease.blueprint.documents import (
    MAX_DEPTH,
    Document,
    InvisibleCharacterError,
    Location,
    TooDeepError,
    decode,
    refuse_fence,
)
from selfrelease.core.errors import InputError

MAX_ALIASED_VALUES = 5_000_000

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_KEY_AND_HARD_SPACE = re.compile(r"^(- )?\w+:\xa0", re.MULTILINE)
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,999})")
_FLOAT = re.compile(r"-?(0|[1-9][0-9]{0,99})\.[0-9]+([eE][-+]?[0-9]{1,2})?")


def load_yaml(name: str, content: bytes) -> Document:
    builder, text = _YamlBuilder(name), decode(name, content)
    refuse_fence(name, text)
    if found := _KEY_AND_HARD_SPACE.search(text):
        line = text.count("\n", 0, found.end()) + 1
        raise InputError(f"{name}:{line}: a no-break space follows the key", "Type a plain space there.")
    try:
        for event in yaml.parse(text, Loader=_LOADER):
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if "end of" in str(error.problem) else error.problem_mark
        line = (mark or error.problem_mark or yaml.Mark("", 0, 0, 0, None, 0)).line + 1
        raise InputError(
            f"{name}:{line}: this is not valid YAML: {error.problem} {error.context or ''}".rstrip(),
            "Indent with spaces, and put quotes around text that holds `: ` or starts with punctuation.",
        ) from None
    except yaml.reader.ReaderError as error:
        raise InvisibleCharacterError(name, text, chr(error.character)) from None
    return Document(name, builder.documents[0] if builder.documents else None, builder.lines)


@dataclass
class _Open:
    """A list or mapping that is still being read."""

    value: list[Any] | dict[str, Any]
    location: Location
    anchor: str | None
    values_before: int
    key: str | None = None
    merged: dict[str, Any] = field(default_factory=dict)
    depth: int = 1


class _Anchored(NamedTuple):
    """A value that an alias may repeat, with how many values it holds and how deep they nest."""

    value: Any
    size: int
    depth: int


class _YamlBuilder:
    """Builds JSON values from the parser's events.

    `safe_load` would read `no` as false, `007` as 7 and `12:30` as 750, let a repeated key win
    silently, and know no limit on nesting or aliases.
    """

    def __init__(self, name: str) -> None:
        self.documents: list[Any] = []
        self.lines: dict[Location, int] = {}
        self._name, self._line = name, 1
        self._open: list[_Open] = []
        self._anchors: dict[str, _Anchored] = {}
        self._values = self._aliased = 0

    def take(self, event: yaml.Event) -> None:
        self._line = event.start_mark.line + 1 if event.start_mark else self._line
        if isinstance(event, yaml.ScalarEvent):
            self._values += 1 + len(event.value) // 50
            value = event.value if self._wants_key() else _scalar(event)
            if event.anchor:
                self._anchors[event.anchor] = _Anchored(value, 1 + len(event.value) // 50, 0)
            self._add(value, 0)
        elif isinstance(event, yaml.AliasEvent):
            anchored = self._alias(event.anchor or "")
            self._add(anchored.value, anchored.depth)
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(self._open) >= MAX_DEPTH:
                raise TooDeepError(f"{self._name}:{self._line}")
            empty: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
            self._open.append(_Open(empty, self._next_location(), event.anchor, self._values))
            self._values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            done = self._open.pop()
            value = {**done.merged, **done.value} if isinstance(done.value, dict) else done.value
            if done.anchor:
                self._anchors[done.anchor] = _Anchored(value, self._values - done.values_before, done.depth)
            self._add(value, done.depth)

    def _alias(self, anchor: str) -> _Anchored:
        if anchor not in self._anchors:
            raise self._error(
                f"the alias *{anchor} is not defined above", "Put quotes around it if it is text."
            )
        anchored = self._anchors[anchor]
        self._values += anchored.size
        self._aliased += anchored.size
        if self._aliased > MAX_ALIASED_VALUES:
            raise self._error(f"aliases expand to more than {MAX_ALIASED_VALUES:,} values", "Use fewer.")
        return anchored

    def _wants_key(self) -> bool:
        return bool(self._open) and isinstance(self._open[-1].value, dict) and self._open[-1].key is None

    def _next_location(self) -> Location:
        location: Location = ()
        if self._open:
            parent = self._open[-1]
            location = (*parent.location, len(parent.value) if isinstance(parent.value, list) else parent.key)
        if len(location) <= 4:
            self.lines.setdefault(location, self._line)
        return location

    def _add(self, value: Any, depth: int) -> None:
        if not self._open:
            if self.documents and value is not None:
                raise self._error(
                    "a second YAML document ends here", "Keep one document a file: remove the `---`."
                )
            self.documents += [value] if value is not None else []
            return
        parent = self._open[-1]
        if isinstance(parent.value, list):
            self._next_location()
            parent.value.append(value)
        elif parent.key is None:
            if not isinstance(value, str):
                raise self._error("a key must be text", "Put quotes around a value that starts with `{`.")
            if value in parent.value:
                raise self._error(f"the key `{value}` appears twice", "Remove one.")
            parent.key = value
            self._next_location()
        else:
            sources = value if isinstance(value, list) else [value]
            if parent.key == "<<" and all(isinstance(source, dict) for source in sources):
                parent.merged = {key: item for source in reversed(sources) for key, item in source.items()}
                depth -= 2 if isinstance(value, list) else 1  # its items join the parent's own
            else:
                parent.value[parent.key] = value
            parent.key = None
        parent.depth = max(parent.depth, depth + 1)
        if len(self._open) + depth > MAX_DEPTH:
            raise TooDeepError(f"{self._name}:{self._line}")

    def _error(self, problem: str, fix: str) -> InputError:
        return InputError(f"{self._name}:{self._line}: {problem}", fix)


def _scalar(event: yaml.ScalarEvent) -> Any:
    """Only what JSON would read as a number, a truth value or null is one. The rest stays text."""
    text = event.value
    if event.style or (event.tag or "").endswith(":str"):
        return text
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else _WORDS.get(text.lower(), text)


def dump_yaml(value: object) -> bytes:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=100).encode()
