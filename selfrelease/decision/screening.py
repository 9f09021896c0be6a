"""Where one case stands: whether a loss or a fix is ruled out, open or confirmed, and what to run next."""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

from selfrelease.core.trial import SIDES, Side
from selfrelease.decision.odds import Change, Run, log_odds, most_telling
from selfrelease.decision.statistics import e_value
from selfrelease.decision.trials import CaseTrials, Evidence, Stage

State = Literal["cleared", "open", "suspect", "confirmed", "undecided"]

OVERSHOOT: dict[Change, float] = {"breaks": 1.6, "halves": 2.2}
"""Odds that clear a case at `miss_rate` would miss far less often than that, since the last run takes them
well past it. These factors take up most of that slack, and a test measures the rates that they give."""
GAIN_CLEARED_AT = 0.1
SUSPECT_ODDS, NEW_SUSPECT_ODDS, NEW_TRIALS = 20, 5, 6
"""A case with only a few trials is a suspect sooner, so that a clean flip is one after its first pair."""
ODDS_OF_A_REPEAT = 100
"""The odds are multiplied by this for what an earlier gate of the same change has found."""
MOST_RUNS, MOST_CRITICAL_RUNS = 160, 400

BETS = ((0.97, 0.03), (0.9, 0.3), (0.99, 0.5), (0.6, 0.03))
"""Pass rates on the better and the worse side: a clean flip, and the ways in which a flip can be partial."""
CRITICAL_BETS = (*BETS, (0.99, 0.75))


class Step(NamedTuple):
    """The next trial of a case, on one side or on both."""

    stage: Stage
    sides: tuple[Side, ...] = SIDES

    @classmethod
    def of(cls, run: Run) -> "Step":
        return cls("replay") if run == "shared" else cls("screen", (run,))


class Thresholds(NamedTuple):
    miss_rate: float
    loss: float
    """The e-value that confirms a case's regression."""
    gain: float
    allowances: int
    """Of the most runs: one, and one more for each time that the gate has gone on after it was undecided."""


class Standing(NamedTuple):
    """Of one case, in one direction."""

    state: State
    log_odds: float = 0
    step: Step | None = None
    not_ruled_out: tuple[Change, ...] = ()


def loss_limits(miss_rate: float, *, critical: bool) -> dict[Change, float]:
    """The losses to rule out in one case, each with the log odds at which it is."""
    if critical:
        return dict.fromkeys(("breaks", "halves", "critical"), math.log(miss_rate / 2))
    return {loss: math.log(miss_rate * factor) for loss, factor in OVERSHOOT.items()}


def loss_standing(case: CaseTrials, thresholds: Thresholds) -> Standing:
    return _loss_standing(case.evidence, thresholds, case.critical, case.regressed_before)


@lru_cache(maxsize=4096)
def _loss_standing(evidence: Evidence, thresholds: Thresholds, critical: bool, repeat: bool) -> Standing:
    limits = loss_limits(thresholds.miss_rate, critical=critical)
    if e_value(evidence.pairs["fresh"], CRITICAL_BETS if critical else BETS) >= thresholds.loss:
        return Standing("confirmed")
    most_runs = (MOST_CRITICAL_RUNS if critical else MOST_RUNS) * thresholds.allowances
    # History never excuses a failure.
    must_see_main = evidence.main_is_stale and evidence.has_a_failure
    return _standing(evidence, limits, -1, math.log(ODDS_OF_A_REPEAT) * repeat, most_runs, must_see_main)


@lru_cache(maxsize=4096)
def gain_standing(evidence: Evidence, thresholds: Thresholds) -> Standing:
    if e_value(((new, old) for old, new in evidence.pairs["fresh"]), BETS) >= thresholds.gain:
        return Standing("confirmed")
    limits: dict[Change, float] = {"mends": math.log(GAIN_CLEARED_AT)}
    # Nor does it deny a gain.
    return _standing(evidence, limits, 1, 0, MOST_RUNS * thresholds.allowances, evidence.main_is_stale)


def _standing(
    evidence: Evidence,
    limits: dict[Change, float],
    direction: int,
    head_start: float,
    most_runs: int,
    must_see_main: bool,
) -> Standing:
    odds = {change: log_odds(change, evidence.counts) + head_start for change in limits}
    still_open = tuple(change for change in limits if odds[change] > limits[change])
    likeliest = max(still_open or odds, key=odds.__getitem__)
    if must_see_main:
        is_suspect = evidence.direction == direction
        return Standing("suspect" if is_suspect else "open", odds[likeliest], Step.of("main"), tuple(limits))
    if not still_open:
        return Standing("cleared", odds[likeliest])
    if evidence.runs_spent >= most_runs:
        return Standing("undecided", odds[likeliest], None, still_open)
    leans = evidence.direction == direction or (head_start and evidence.direction == 0)
    needed = NEW_SUSPECT_ODDS if len(evidence.trials) <= NEW_TRIALS else SUSPECT_ODDS
    if leans and odds[likeliest] >= math.log(needed):
        return Standing("suspect", odds[likeliest], Step("fresh"), still_open)
    _, run = most_telling(likeliest, evidence.counts, shared=evidence.is_unreached)
    return Standing("open", odds[likeliest], Step.of(run), still_open)
