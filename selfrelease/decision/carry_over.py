"""What a finished gate adds to main's history. `side` is the one whose files are main's afterwards."""

from functools import lru_cache

from selfrelease.core.trial import Side
from selfrelease.decision.flips import Flips
from selfrelease.decision.odds import Passes, contradicts
from selfrelease.decision.trials import Evidence, passes_in

MOST_REMEMBERED = 40
"""Trials of one case. More would tell little, and would outweigh what main does today."""
FAILURES_CARRIED = 3
"""Over a release, for each time that the candidate has failed the case too."""


def histories_after(flips: Flips, side: Side) -> dict[str, Passes]:
    flipped = {case.id for case in flips.fixed + flips.regressed + flips.unconfirmed}
    return {case.id: _history_after(case.evidence, side, case.id in flipped) for case in flips.cases}


def passing_after(flips: Flips, side: Side) -> list[str]:
    """A case that the gate could not see, or left in doubt, keeps its earlier result."""
    in_doubt = {case.id for case in flips.likely_regressions if not case.direction}
    return [
        case.id
        for case in flips.cases
        if (
            case.passed_lately
            if case.fault or case.id in in_doubt or (case.blind and not case.waived)
            else case.mostly_passes(side)
        )
    ]


@lru_cache(maxsize=4096)
def _history_after(evidence: Evidence, side: Side, flipped: bool) -> Passes:
    # A replayed trial is in the history already, and a shared one counts for one side.
    history = _followed_by(evidence.history, passes_in(each for each in evidence.main if not each.stale))
    if side == "main":
        return history
    # A release may have mended the case unseen. Old failures would then excuse a loss of that gain.
    borne_out = FAILURES_CARRIED * evidence.passes["candidate"].failed
    carried = _scaled(history, history.runs * borne_out // history.failed) if history.failed else history
    return _followed_by(Passes() if flipped else carried, evidence.counts.candidate)


def _followed_by(history: Passes, today: Passes) -> Passes:
    if contradicts(today, history):
        history = Passes()
    kept = _scaled(today, MOST_REMEMBERED)
    return kept.plus(_scaled(history, MOST_REMEMBERED - kept.runs))


def _scaled(passes: Passes, most: int) -> Passes:
    if passes.runs <= most:
        return passes
    passed = round(passes.passed * most / passes.runs)
    return Passes(passed, most - passed)
