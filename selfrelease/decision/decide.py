"""`decide`: from the trials so far, the flips, the reasons not to promote, and the trials to run next."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from selfrelease.core.text import counted
from selfrelease.core.trial import SIDES, Side
from selfrelease.decision.flips import Flips, classify
from selfrelease.decision.rules import Reason, Rules
from selfrelease.decision.trials import CaseTrials, Stage

RULE = 2
"""The version of this package's rule. Raise it whenever the same trials could give another verdict."""

RECHECK_ROUNDS = 3
REGRESSIONS_AT_ONCE = 10
FIXES_AT_ONCE = 3
FREE_AT_ONCE = 200


class TrialRequest(NamedTuple):
    """One new trial of each of these cases, on each of these sides."""

    stage: Stage
    number: int
    cases: list[CaseTrials]

    @property
    def sides(self) -> tuple[Side, ...]:
        return ("main",) if self.stage == "refresh" else SIDES


@dataclass(frozen=True)
class Decision:
    flips: Flips
    reasons: list[Reason]
    """None are left only where the candidate has earned its release."""
    wanted: list[TrialRequest]
    """Empty once the decision is final."""


def decide(cases: Sequence[CaseTrials], rules: Rules) -> Decision:
    flips = classify(cases, rules.policy, rules.attempts)
    reasons = rules.reasons(flips)
    wanted = _first_pass(cases, rules) or _reruns(flips, rules) or _last_look(flips, rules, reasons)
    if wanted and not reasons:
        open_cases = {case.id for request in wanted for case in request.cases}
        reasons = [Reason("unscored", f"More trials are needed of {counted(len(open_cases), 'case')}.")]
    return Decision(flips, reasons, wanted)


def _first_pass(cases: Sequence[CaseTrials], rules: Rules) -> list[TrialRequest]:
    """Both sides of every case. Then main afresh, wherever history would otherwise judge the candidate."""
    trials = rules.policy.trials
    scorable = [case for case in cases if not case.evidence.fault]
    return _requests(
        "first", ((number, case) for case in scorable for number in range(len(case.evidence.first), trials))
    ) or _requests("refresh", ((number, case) for case in scorable for number in case.evidence.to_refresh))


def _reruns(flips: Flips, rules: Rules) -> list[TrialRequest]:
    """Suspects are settled in batches, regressions first, until the verdict can no longer change.

    Where reruns are free they go on past a certain promotion, and settle a first batch of fixes past a
    certain discard, for the sake of a complete report.
    """
    for direction, waiting, smallest_batch in (
        (-1, flips.likely_regressions, REGRESSIONS_AT_ONCE),
        (1, flips.likely_fixes, FIXES_AT_ONCE),
    ):
        batch = [case for case in waiting if case.fresh]
        if waiting and not batch:
            done = sum(case.direction == direction for case in flips.fixed + flips.regressed + flips.noisy)
            if (rules.costly or done) and rules.regression(flips):
                continue
            if rules.costly and done and rules.promotion_is_certain(flips):
                continue
            size = max(smallest_batch if rules.costly else FREE_AT_ONCE, done // 2)
            batch = sorted(waiting, key=_urgency)[:size]
        if batch:
            return _requests("fresh", ((len(case.fresh), case) for case in batch))
    return []


def _last_look(flips: Flips, rules: Rules, reasons: list[Reason]) -> list[TrialRequest]:
    """Before a discard for lack of gains, main is seen afresh where it may no longer pass."""
    if not reasons:
        return _recheck(flips, rules)
    if any(reason.code not in ("no-gain", "off-target") for reason in reasons):
        return []
    return _requests(
        "refresh", ((number, case) for case in flips.stable_pass for number in case.evidence.stale_passes)
    )


def _recheck(flips: Flips, rules: Rules) -> list[TrialRequest]:
    """Before a promotion, the cases that passed get more pairs if there is a sign of a wide loss."""
    passing = [case for case in flips.stable_pass if not case.added]
    wins, losses = flips.drift
    if not (rules.drifted_before or losses > wins or any(case.evidence.recheck for case in passing)):
        return []
    return _requests(
        "recheck",
        ((number, case) for case in passing for number in range(len(case.evidence.recheck), RECHECK_ROUNDS)),
    )


def _requests(stage: Stage, wanted: Iterable[tuple[int, CaseTrials]]) -> list[TrialRequest]:
    by_number = defaultdict(list)
    for number, case in wanted:
        by_number[number].append(case)
    return [TrialRequest(stage, number, cases) for number, cases in sorted(by_number.items())]


def _urgency(case: CaseTrials) -> tuple[bool, ...]:
    """First the suspects that could decide the verdict."""
    return (case.waived, not case.critical, not case.evidence.balance, not case.targeted, case.added)
