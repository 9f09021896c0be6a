"""Describes an exception as a failure, with the facts from which the host tells a bug from an outage."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from .wire import Message

MOST_CAUSES = 200
MOST_FRAMES = 5
NOT_SET = " (that environment variable is not set: add `env: [{}]` to evals/gate.yaml)"
NO_SEMAPHORES = " (multiprocessing needs /dev/shm, which the Landlock sandbox hides: use bubblewrap)"


def describe(kind: str, error: BaseException, message: str | None = None) -> Message:
    """The fields of a failure. An exception named Outage makes it an outage, whatever the kind."""
    types, chain = _names(error), _chain(error)
    is_ours = _hint(error) == NO_SEMAPHORES
    return {
        "kind": "outage" if is_ours or "Outage" in types else kind,
        "message": headline(error) if message is None else message + _hint(error),
        "types": types,
        "causes": list(dict.fromkeys(name for cause in chain[1:] for name in _names(cause))),
        "status": next(filter(None, map(_status, chain)), None),
    }


def headline(error: BaseException) -> str:
    """The exception's class and its whole text. A cut could split a secret, and so hide it from scrubbing."""
    try:
        text = str(error)
    except Exception:
        text = ""
    return type(error).__name__ + (f": {text}" if text else "") + _hint(error)


def frames(error: BaseException) -> list[str]:
    """Where it happened in the blueprint's own files, innermost last."""
    roots = tuple(os.environ.get("PYTHONPATH", "").split(os.pathsep))
    found, step = [], error.__traceback__
    while step is not None:
        code = step.tb_frame.f_code
        if code.co_filename.startswith(roots):
            file = os.path.relpath(code.co_filename, roots[0]).replace(os.sep, "/")
            found.append(f"{file}:{step.tb_lineno} in {code.co_name}")
        step = step.tb_next
    return found[-MOST_FRAMES:]


def _names(error: BaseException) -> list[str]:
    return [kind.__name__ for kind in type(error).__mro__[:-1]]


def _chain(error: BaseException) -> list[BaseException]:
    """The exception and those that led to it, nearest first."""
    chain, seen = [error], {id(error)}
    for each in chain:
        members = _attribute(each, "exceptions")
        linked = [each.__cause__, each.__context__, _attribute(each, "reason")]
        for cause in [*linked, *(members if isinstance(members, (list, tuple)) else ())]:
            if isinstance(cause, BaseException) and id(cause) not in seen:
                seen.add(id(cause))
                chain.append(cause)
        if len(chain) > MOST_CAUSES:
            break
    return chain


def _status(error: BaseException) -> int | None:
    if isinstance(error, SystemExit):  # its code is a process's
        return None
    for path in ("status_code", "status", "code", "response.status_code"):
        value = _attribute(error, path)
        if isinstance(value, int) and 100 <= value <= 599:
            return int(value)
    return None


def _attribute(value: Any, path: str) -> Any:
    with contextlib.suppress(Exception):  # a property may raise anything
        for name in path.split("."):
            value = getattr(value, name)
        return value
    return None


def _hint(error: BaseException) -> str:
    step = error.__traceback__
    while step is not None and step.tb_next is not None:
        step = step.tb_next
    code = step.tb_frame.f_code if step else None
    if isinstance(error, KeyError) and code is type(os.environ).__getitem__.__code__:
        return NOT_SET.format(*error.args)
    is_semaphore = code is not None and code.co_filename.endswith("/multiprocessing/synchronize.py")
    return NO_SEMAPHORES if isinstance(error, PermissionError) and is_semaphore else ""
