"""What a verdict says of a rollback."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rollback:
    release: str
    commit: str
    given_up: dict[str, list[str]]
    """The cases that the release had fixed, by blueprint."""
    regained: dict[str, list[str]]
