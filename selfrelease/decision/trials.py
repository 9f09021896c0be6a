"""What was seen of one case on both sides."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple


class Pair(NamedTuple):
    """Whether main and the candidate passed the same trial."""

    main: bool
    candidate: bool


class Tally(NamedTuple):
    """The pairs in which only the candidate passed (wins), and only main (losses)."""

    wins: int = 0
    losses: int = 0


def tally(pairs: Iterable[Pair]) -> Tally:
    winners = [pair.candidate for pair in pairs if pair.main != pair.candidate]
    return Tally(sum(winners), len(winners) - sum(winners))


@dataclass(slots=True)
class CaseTrials:
    id: str
    first: list[Pair] = field(default_factory=list)
    fresh: list[Pair] = field(default_factory=list)
    """Reruns of a suspect. Only these are evidence: the first pass chose it."""
    recheck: list[Pair] = field(default_factory=list)
    """Reruns of a case that passed on both sides, made when the pool leans worse."""
    fault: str | None = None
    """Why a trial could not be scored, through no fault of either side."""
    added: bool = False
    critical: bool = False
    targeted: bool = False
    waived: bool = False
    memorised: bool = False
    """It looks fixed, but the change quotes its input, so that proves nothing."""
    unseen: bool = False
    by_model: bool = False
    """A model wrote the case, so what it expects may be wrong."""

    @property
    def lean(self) -> int:
        """1 if the first pass looks like a fix, -1 like a regression, and 0 if the sides agree."""
        difference = sum(pair.candidate - pair.main for pair in self.first)
        return (difference > 0) - (difference < 0)

    @property
    def passed_on_main(self) -> bool:
        return 2 * sum(pair.main for pair in self.first) > len(self.first)

    @property
    def pairs(self) -> list[Pair]:
        return self.first + self.fresh + self.recheck
