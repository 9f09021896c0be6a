"""A trial: one run of one case on one version, and what came of it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Failure:
    """Why the code gave no answer."""

    kind: str
    """exception, load, crash, timeout, memory, processes, output, not-json, test, calls or outage."""
    message: str
    types: tuple[str, ...] = ()
    """The names of an exception's class and its bases."""
    frames: tuple[str, ...] = ()
    causes: tuple[str, ...] = ()
    """The same names for the exceptions that led to it."""
    status: int | None = None
    """The HTTP status that it, or one of those, carries."""
