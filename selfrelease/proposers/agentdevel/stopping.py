"""AgentDevel's signals that safe progress has run out. They look at development cases only."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from selfrelease.core.text import counted
from selfrelease.decision.flips import Flips
from selfrelease.proposers.agentdevel.attempts import Attempt

WINDOW = 3
FEW_FIXES = 0.02
"""As a share of the cases."""


@dataclass(frozen=True)
class Stop:
    code: str
    message: str


def stop_signal(rounds: Sequence[Attempt], limit: int) -> Stop | None:
    recent = [attempt.flips for attempt in rounds[-WINDOW:]]
    if len(recent) == WINDOW:
        rates = [_regression_rate(flips) for flips in recent]
        gains = [_gains(flips) for flips in recent]
        if all(earlier < later for earlier, later in itertools.pairwise(rates)):
            shares = ", ".join(f"{rate:.0%}" for rate in rates)
            return Stop("rising-regressions", f"Each candidate broke more of what passed: {shares}.")
        if gains[-1] and all(later < earlier for earlier, later in itertools.pairwise(gains)):
            sizes = ", ".join(str(len(each)) for each in gains)
            return Stop("shrinking-gains", f"The gains keep to ever fewer of the same cases: {sizes}.")
        if all(attempt.verdict.outcome == "discard" for attempt in rounds[-WINDOW:]):
            return Stop("repeated-discards", f"{WINDOW} candidates in a row were discarded.")
        if all(len(_gains(flips)) <= FEW_FIXES * len(flips.cases) for flips in recent):
            return Stop(
                "few-fixes", f"None of the last {WINDOW} fixed more than {FEW_FIXES:.0%} of the cases."
            )
    if rounds and (rounds[-1].plan.round or 0) >= limit:
        return Stop("rounds", f"The limit of {counted(limit, 'round')} is reached.")
    return None


def _gains(flips: Flips) -> set[str]:
    return {case.id for case in flips.fixed + flips.likely_fixes}


def _regression_rate(flips: Flips) -> float:
    return len(flips.regressed + flips.likely_regressions) / max(len(flips.passing_on_main), 1)
