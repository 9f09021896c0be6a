"""What the decision knows of one case: a summary of each trial, and the case's marks."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from selfrelease.core.trial import SIDES, Side

Stage = Literal["first", "refresh", "fresh", "recheck"]
"""The first pass; main again, where its first trial was stale; a suspect's reruns; a passing case's."""

FAILS_WITH_THE_NETWORK_OPEN = "a wrong answer with the network open, so a service may be down"


class TrialSummary(NamedTuple):
    """All that the decision needs of a trial. The whole trial stays on disk."""

    side: Side
    stage: Stage
    number: int
    passed: bool | None
    """None where it is unscored."""
    error: str | None = None
    """Why it is unscored, or what kept a failed trial from being judged on its answer."""
    lacking: bool = False
    """The error says that the sandbox lacks a package, a variable, the network or the model."""
    stale: str | None = None
    """Set where it rests on a reply from before this gate, to a hash of its requests and its result."""


class Pair(NamedTuple):
    """Whether main and the candidate passed the same sample."""

    main: bool
    candidate: bool


class Tally(NamedTuple):
    """The pairs in which only the candidate passed (wins), and only main (losses)."""

    wins: int = 0
    losses: int = 0


def tally(pairs: Iterable[Pair]) -> Tally:
    winners = [pair.candidate for pair in pairs if pair.main != pair.candidate]
    return Tally(sum(winners), len(winners) - sum(winners))


def summaries_of(pairs: Iterable[Pair], stage: Stage) -> list[TrialSummary]:
    """Trials of which nothing is known but whether they passed."""
    return [
        TrialSummary(side, stage, number, passed)
        for number, pair in enumerate(pairs)
        for side, passed in zip(SIDES, pair, strict=True)
    ]


class Evidence(NamedTuple):
    """One case's trials, sorted into pairs."""

    trials: tuple[TrialSummary, ...] = ()
    first: tuple[Pair, ...] = ()
    """With main's refreshed trial in place of a stale one."""
    own_first: tuple[Pair, ...] = ()
    """Those first pairs that owe nothing to earlier commands. Only they may enter a test."""
    fresh: tuple[Pair, ...] = ()
    recheck: tuple[Pair, ...] = ()
    to_refresh: tuple[int, ...] = ()
    """The stale first pairs that the change reaches, and in which a side fails. Main must be seen afresh."""
    stale_passes: tuple[int, ...] = ()
    """The stale first pairs that the change reaches, and that both sides pass. Each may hide a fix."""
    balance: int = 0
    """The candidate's passes in the first pairs, less main's."""
    fault: str | None = None
    """Why a trial could not be scored, through no fault of either side."""
    errors: tuple[TrialSummary, ...] = ()
    """The reruns, or with none the first trials, if every one of them on both sides ended in an error."""


@lru_cache(maxsize=4096)  # most cases have the same trials, and so share one value
def _evidence_of(trials: tuple[TrialSummary, ...]) -> Evidence:
    scored = {(each.side, each.stage, each.number): each for each in trials if each.passed is not None}
    paired: dict[Stage, list[tuple[TrialSummary, TrialSummary]]] = {"first": [], "fresh": [], "recheck": []}
    for (side, stage, number), candidate in scored.items():
        if side == "candidate" and (main := scored.get(("main", stage, number))):
            refreshed = scored.get(("main", "refresh", number)) if stage == "first" else None
            paired[stage].append((refreshed or main, candidate))

    def pairs(of: Iterable[tuple[TrialSummary, TrialSummary]]) -> tuple[Pair, ...]:
        return tuple(Pair(bool(main.passed), bool(candidate.passed)) for main, candidate in of)

    first = paired["first"]
    stale = {
        main.number: main.passed and candidate.passed
        for main, candidate in first
        if main.stale and main.stale != candidate.stale
    }
    latest = tuple(trial for pair in paired["fresh"] or first for trial in pair)
    return Evidence(
        trials,
        first=pairs(first),
        own_first=pairs(
            each for each in first if each[0].stage == "first" and not any(t.stale for t in each)
        ),
        fresh=pairs(paired["fresh"]),
        recheck=pairs(paired["recheck"]),
        to_refresh=tuple(number for number, both_pass in stale.items() if not both_pass),
        stale_passes=tuple(number for number, both_pass in stale.items() if both_pass),
        balance=sum(pair.candidate - pair.main for pair in pairs(first)),
        fault=next((each.error or "it has no score" for each in trials if each.passed is None), None),
        errors=latest if all(each.error for each in latest) else (),
    )


_NO_EVIDENCE = Evidence()


@dataclass(slots=True)
class CaseTrials:
    id: str
    evidence: Evidence = _NO_EVIDENCE
    added: bool = False
    critical: bool = False
    targeted: bool = False
    waived: bool = False
    memorised: bool = False
    """It looks fixed, but the change quotes its input, so that proves nothing."""
    unseen: bool = False
    by_model: bool = False
    """A model wrote the case, so what it expects may be wrong."""
    live: bool = False
    """It ran with the network open, so an outage may have passed for a wrong answer."""
    passed_before: bool = False
    """Main passed it last time. Set only where a side now fails it."""
    regressed_before: bool = False
    """It regressed in an earlier gate of the same content or branch."""

    def add(self, *trials: TrialSummary) -> None:
        self.evidence = _evidence_of(self.evidence.trials + trials)

    @property
    def first(self) -> tuple[Pair, ...]:
        return self.evidence.first

    @property
    def fresh(self) -> tuple[Pair, ...]:
        """The reruns of a suspect. Only these can confirm it, since the first pass chose it."""
        return self.evidence.fresh

    @property
    def pairs(self) -> tuple[Pair, ...]:
        return self.evidence.first + self.evidence.fresh + self.evidence.recheck

    @property
    def fault(self) -> str | None:
        return self.evidence.fault

    @property
    def direction(self) -> int:
        """1 for a suspected fix, -1 for a suspected regression, and 0 for a case that is no suspect."""
        evidence = self.evidence
        if evidence.balance:
            return 1 if evidence.balance > 0 else -1
        if self.regressed_before:
            return -1
        # Main's failure may be a slip, which must not excuse the candidate's.
        both_fail = Pair(False, False) in evidence.first and not self.passed_on_main
        return -1 if both_fail and (self.critical or self.passed_lately) else 0

    @property
    def passed_on_main(self) -> bool:
        first = self.evidence.first
        return 2 * sum([pair.main for pair in first]) > len(first)

    @property
    def passed_lately(self) -> bool:
        """Whether main passed it last time, or any of these trials did."""
        return self.passed_before or any(each.passed for each in self.evidence.trials)

    @property
    def blind(self) -> str | None:
        """The error that keeps the case from guarding anything, if there is one."""
        evidence = self.evidence
        if evidence.errors and not evidence.fault:
            return next((each for each in evidence.errors if each.lacking), evidence.errors[0]).error
        if self.live and evidence.fresh and self.passed_lately and not any(map(any, evidence.fresh)):
            return FAILS_WITH_THE_NETWORK_OPEN
        return None
