"""The one value that every report and the audit record are drawn from."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from selfrelease.decision.flips import Flips
from selfrelease.decision.policy import Intent
from selfrelease.decision.rules import Outcome, Reason, Rules, by_precedence, outcome_of

Mode = Literal["release", "check", "rollback"]


@dataclass(frozen=True)
class Answer:
    """What one side did with a case, cut to a size fit for reports."""

    text: str
    trace: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Exhibit:
    """A case as a person needs to see it to judge a flip."""

    input: str
    expected: str
    main: Answer
    candidate: Answer


@dataclass
class Effort:
    """What one side's first pass took, replayed or not."""

    runs: int = 0
    tokens: int = 0
    seconds: float = 0


@dataclass(frozen=True)
class Comparison:
    """One blueprint on both sides."""

    rules: Rules
    flips: Flips
    exhibits: dict[str, Exhibit] = field(default_factory=dict)
    retired: list[str] = field(default_factory=list)
    main_effort: Effort = field(default_factory=Effort)
    candidate_effort: Effort = field(default_factory=Effort)


@dataclass(frozen=True)
class Usage:
    runs: int = 0
    cached_runs: int = 0
    model_calls: int = 0
    replayed_calls: int = 0
    tokens: int = 0
    usd: float | None = None
    seconds: float = 0

    def since(self, earlier: "Usage") -> "Usage":
        spent: dict[str, Any] = {
            name: value and value - (getattr(earlier, name) or 0) for name, value in vars(self).items()
        }
        return Usage(**spent)


@dataclass(frozen=True)
class Waiver:
    case: str
    reason: str


@dataclass(frozen=True)
class Rollback:
    release: str
    commit: str
    given_up: dict[str, list[str]]
    """The cases that the release had fixed, by blueprint."""
    regained: dict[str, list[str]]


@dataclass(frozen=True)
class Verdict:
    branch: str
    intent: Intent
    commit: str | None = None
    base: str | None = None
    tree: str | None = None
    reasons: list[Reason] = field(default_factory=list)
    blueprints: dict[str, Comparison] = field(default_factory=dict)
    touched: list[str] = field(default_factory=list)
    """The blueprints that the change reaches, even if the verdict came before any of them ran."""
    releases: list[str] = field(default_factory=list)
    sandbox: str | None = None
    approved: str | None = None
    waived: list[Waiver] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    usage: Usage = Usage()
    mode: Mode = "release"
    rollback: Rollback | None = None
    diff: str = ""

    @property
    def moves_main(self) -> bool:
        return self.outcome == "promote" and self.mode != "check"

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.reasons)

    def because(self, *reasons: Reason) -> "Verdict":
        return replace(self, reasons=by_precedence([*self.reasons, *reasons]))
