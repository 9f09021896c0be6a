"""Runs a job under a tracer, for the lines of one file that it reaches."""

from __future__ import annotations

import contextlib
import os
import sys
from types import FrameType
from typing import Any, Callable

from .wire import Message


def watch(handle: Callable[[Message], object], job: Message) -> list[int]:
    ending = os.sep + job["watch"].replace("/", os.sep)
    lines: set[int] = set()

    def on_event(frame: FrameType, event: str, _: object) -> Any:
        if not frame.f_code.co_filename.endswith(ending):
            return None
        if event == "line":
            lines.add(frame.f_lineno)
        return on_event

    sys.settrace(on_event)
    with contextlib.suppress(BaseException):  # the unwatched run has said how it ends
        handle(job)
    sys.settrace(None)
    return sorted(lines)
