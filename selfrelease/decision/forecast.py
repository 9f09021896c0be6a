"""How many runs a gate will take, found by playing the rule through on made-up results."""

import random
from collections.abc import Callable, Sequence

from selfrelease.core.trial import Side
from selfrelease.decision.decide import Decision, decide
from selfrelease.decision.rules import Rules
from selfrelease.decision.trials import CaseTrials, TrialSummary

MOST_CASES_PLAYED = 100


def play(cases: Sequence[CaseTrials], rules: Rules, passes: Callable[[CaseTrials, Side], bool]) -> Decision:
    """Adds the trials that `decide` wants, until it wants no more."""
    while (decision := decide(cases, rules)).wanted:
        for stage, sides, number, wanted in decision.wanted:
            for case in wanted:
                case.add(*[TrialSummary(side, stage, number, passes(case, side)) for side in sides])
    return decision


def runs_to_promote(cases: Sequence[CaseTrials], rules: Rules) -> int:
    """For a change that reaches every case, breaks none, and fixes one if it must."""
    chance = random.Random(0)
    played = [case.without_trials() for case in chance.sample(cases, min(len(cases), MOST_CASES_PLAYED))]
    rates = {case.id: _likely_rate(case, chance) for case in played}
    fixed = {case.id for case in played if case.added}
    if rules.must_gain and played:
        fixed.add(min(played, key=lambda case: (not case.targeted, rates[case.id])).id)

    def passes(case: CaseTrials, side: Side) -> bool:
        return side == "candidate" if case.id in fixed else chance.random() < rates[case.id]

    play(played, rules, passes)
    return round(sum(len(case.evidence.trials) for case in played) * len(cases) / max(len(played), 1))


def _likely_rate(case: CaseTrials, chance: random.Random) -> float:
    """Most cases of a regression suite nearly always pass, so that is the guess where nothing is known."""
    history = case.evidence.history
    return history.passed / history.runs if history.runs else chance.betavariate(0.8, 0.2)
