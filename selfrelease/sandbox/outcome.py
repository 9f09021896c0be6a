"""What comes back from the sandbox. The sender is not trusted, so all of it is validated."""

from typing import Any, Self

from pydantic import BaseModel


class Failure(BaseModel, frozen=True):
    kind: str
    """exception, load, crash, timeout, memory, processes, output, not-json, test, calls or outage."""
    message: str
    types: tuple[str, ...] = ()
    """An exception's class and its bases."""
    frames: tuple[str, ...] = ()


class Outcome(BaseModel, frozen=True):
    output: Any = None
    failure: Failure | None = None
    printed: str = ""
    seconds: float = 0

    @classmethod
    def failed(cls, kind: str, message: str) -> Self:
        return cls(failure=Failure(kind=kind, message=message))
