"""Chooses which cases to rerun, and when to stop. The caller runs them."""

from collections.abc import Callable, Sequence
from typing import Literal

from selfrelease.decision.flips import Bar, Flips, bars_for, classify
from selfrelease.decision.rules import Rules
from selfrelease.decision.trials import CaseTrials

Stage = Literal["fresh", "recheck"]
Rerun = Callable[[Sequence[CaseTrials], Stage], None]
"""Appends one new pair to that list of each case, or sets its fault."""

RECHECK_ROUNDS = 3
REGRESSIONS_AT_ONCE = 10
FIXES_AT_ONCE = 3
FREE_AT_ONCE = 200


def confirm(cases: Sequence[CaseTrials], rules: Rules, rerun: Rerun, *, costly: bool) -> Flips:
    """Settle the suspects, regressions first, until the verdict can no longer change.

    `costly` says that reruns take money or minutes. Free ones go on past a certain promotion, and
    settle a first batch of fixes past a certain discard, for the sake of a complete report.
    """
    bars = bars_for(cases, rules.policy, rules.attempts)
    flips = classify(cases, rules.policy, rules.attempts)
    for lean, smallest_batch in ((-1, REGRESSIONS_AT_ONCE), (1, FIXES_AT_ONCE)):
        waiting = sorted(flips.likely_fixes if lean > 0 else flips.likely_regressions, key=_urgency)
        done = 0
        while done < len(waiting):
            if (costly or done) and rules.regression(flips):
                break
            if costly and done and rules.promotion_is_certain(flips):
                break
            size = max(smallest_batch if costly else FREE_AT_ONCE, done // 2)
            _settle(waiting[done : done + size], bars[lean], rerun)
            done += size
            flips = classify(cases, rules.policy, rules.attempts)

    if flips.drift.losses > flips.drift.wins and not rules.reasons(flips):
        for _ in range(RECHECK_ROUNDS):
            rerun([case for case in flips.stable_pass if not case.fault and not case.added], "recheck")
        flips = classify(cases, rules.policy, rules.attempts)
    return flips


def _settle(suspects: Sequence[CaseTrials], bar: Bar, rerun: Rerun) -> None:
    while suspects := [case for case in suspects if not case.fault and bar.judge(case) == "unconfirmed"]:
        rerun(suspects, "fresh")


def _urgency(case: CaseTrials) -> tuple[bool, ...]:
    """First the suspects that could decide the verdict."""
    return (case.waived, not case.critical, not case.targeted, case.added)
