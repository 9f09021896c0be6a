"""Turns whatever a subject returns or raises into JSON, so that no object of its own gets out."""

from __future__ import annotations

import json
import os
from typing import Any, Callable

from .wire import MAX_RESULT_BYTES, Message, encode, failure

MAX_MESSAGE_CHARACTERS = 2000


class CaseFailedError(Exception):
    """A failure that the worker found itself, as opposed to an exception of the blueprint's."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def answer(handle: Callable[[Message], object], job: Message) -> bytes:
    try:
        output = _watched(handle, job) if "watch" in job else handle(job)
    except CaseFailedError as error:
        return encode(failure(error.kind, str(error)[-MAX_MESSAGE_CHARACTERS:]))
    except SystemExit as error:
        return encode(failure("crash", f"exited with code {error.code or 0} without an answer"))
    except BaseException as error:
        return encode(_describe(error))
    try:
        text = _encoder.encode(output)
    except Exception as error:
        return encode(failure("not-json", f"returned a value that JSON cannot hold: {error}"))
    result = b'{"output":%s}' % text.encode(errors="replace")
    if len(result) > MAX_RESULT_BYTES:
        return encode(failure("output", f"answered with more than {MAX_RESULT_BYTES >> 20} MB"))
    return result


def _watched(handle: Callable[[Message], object], job: Message) -> object:
    from .watch import watch

    return watch(handle, job)


def _plain(value: Any) -> object:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"an object of type {type(value).__name__}")


_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain)


def _describe(error: BaseException) -> Message:
    types = [kind.__name__ for kind in type(error).__mro__[:-1]]
    message = f"{types[0]}: {error}".removesuffix(": ")[:MAX_MESSAGE_CHARACTERS]
    described = failure("outage" if "Outage" in types else "exception", message)
    described["failure"].update(types=types, frames=_frames(error))
    return described


def _frames(error: BaseException) -> list[str]:
    """Where it happened in the blueprint's own files, innermost last."""
    roots = tuple(os.environ.get("PYTHONPATH", "").split(os.pathsep))
    frames, step = [], error.__traceback__
    while step is not None:
        code = step.tb_frame.f_code
        if code.co_filename.startswith(roots):
            frames.append(f"{os.path.relpath(code.co_filename, roots[0])}:{step.tb_lineno} in {code.co_name}")
        step = step.tb_next
    return frames[-5:]
