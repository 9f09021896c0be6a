"""Turns whatever a subject returns or raises into JSON, so that no object of its own gets out."""

from __future__ import annotations

import json
from typing import Any, Callable

from . import failures
from .wire import MAX_RESULT_BYTES, Message, encode, failure


class CaseFailedError(Exception):
    """A failure that the worker found itself, as opposed to an exception of the blueprint's."""

    def __init__(self, kind: str, message: str, **facts: object) -> None:
        super().__init__(message)
        self.fields = {"kind": kind, "message": message, **facts}


def answer(handle: Callable[[Message], object], job: Message) -> bytes:
    try:
        output = _watched(handle, job) if "watch" in job else handle(job)
    except CaseFailedError as error:
        return _failed(error.fields)
    except SystemExit as error:
        return _failed({"kind": "crash", "message": f"exited with code {error.code or 0} without an answer"})
    except BaseException as error:
        return _failed({**failures.describe("exception", error), "frames": failures.frames(error)})
    try:
        text = _encoder.encode(output)
    except Exception as error:
        return _failed({"kind": "not-json", "message": f"returned a value that JSON cannot hold: {error}"})
    result = b'{"output":%s}' % text.encode(errors="replace")
    if len(result) > MAX_RESULT_BYTES:
        return encode(failure("output", f"answered with more than {MAX_RESULT_BYTES >> 20} MB"))
    return result


def _failed(fields: Message) -> bytes:
    """A message that is too long is left out, since a cut could split a secret."""
    result = encode({"failure": fields})
    if len(result) <= MAX_RESULT_BYTES:
        return result
    message = ": ".join([*fields.get("types", ())[:1], f"a message of more than {MAX_RESULT_BYTES >> 20} MB"])
    return encode({"failure": {**fields, "message": message}})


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
