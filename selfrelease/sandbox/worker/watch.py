"""Runs a job under a tracer, for the lines of one file that it reaches and the values that it ends with."""

from __future__ import annotations

import contextlib
import re
import reprlib
import sys
from collections import deque
from types import FrameType
from typing import Any, Callable

from .wire import Message

LAST_FRAMES = 2
MOST_LOCALS = 8
_ADDRESS = re.compile(r" at 0x[0-9a-f]+>")


class _Brief(reprlib.Repr):
    def repr_instance(self, x: Any, level: int) -> str:
        """An address tells a reader nothing and differs in every run, so attributes stand in for it."""
        if not _ADDRESS.search(shown := super().repr_instance(x, level)):
            return shown
        attributes = None if callable(x) else getattr(x, "__dict__", None)
        if not attributes:
            return _ADDRESS.sub(">", shown)
        return f"<{type(x).__name__} {self.repr_dict(attributes, level)}>"


_brief = _Brief()
_brief.maxstring = _brief.maxother = 60


def watch(handle: Callable[[Message], object], job: Message) -> Message:
    ending = "/" + job["watch"]
    lines: set[int] = set()
    frames: deque[tuple[str, int, dict[str, Any]]] = deque(maxlen=LAST_FRAMES)

    def on_event(frame: FrameType, event: str, _: object) -> Any:
        if not frame.f_code.co_filename.endswith(ending):
            return None
        if event == "line":
            lines.add(frame.f_lineno)
        elif event == "return" and not frame.f_code.co_name.startswith("<"):  # also as an exception leaves
            frames.append((frame.f_code.co_name, frame.f_lineno, dict(frame.f_locals)))
        return on_event

    sys.settrace(on_event)
    with contextlib.suppress(BaseException):  # the unwatched run has said how it ends
        handle(job)
    sys.settrace(None)
    return {
        "lines": sorted(lines),
        "frames": [
            {"function": name, "line": line, "locals": _shown(values)}
            for name, line, values in reversed(frames)
        ],
    }


def _shown(values: dict[str, Any]) -> dict[str, str]:
    return {name: _brief.repr(value) for name, value in list(values.items())[-MOST_LOCALS:]}
