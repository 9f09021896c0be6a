"""What a verdict says of a rollback."""

from dataclasses import dataclass, field
from typing import Literal

Evidence = Literal["had-before", "tested", "untested"]


@dataclass(frozen=True)
class Rollback:
    release: str
    """The tags of the release that it undoes, or with `to` the one tag that it returns to."""
    commit: str
    given_up: dict[str, list[str]]
    """The cases that the undone releases had fixed, by blueprint."""
    regained: dict[str, list[str]]
    removed: dict[str, list[str]] = field(default_factory=dict)
    """The cases that main had, and that the result lacks."""
    to: bool = False
    evidence: Evidence = "untested"
    """What speaks for the result: that main has had these files before, a test, or nothing."""
