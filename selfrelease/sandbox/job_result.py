"""What comes back from the sandbox for one job. The sender is not trusted, so all of it is validated."""

from typing import Any, Self

from pydantic import BaseModel

from selfrelease.core.trial import Failure


class JobResult(BaseModel, frozen=True):
    output: Any = None
    failure: Failure | None = None
    printed: str = ""
    seconds: float = 0

    @classmethod
    def failed(cls, kind: str, message: str) -> Self:
        return cls(failure=Failure(kind, message))
