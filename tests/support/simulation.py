"""Simulated agents, whose true pass rates are known, in front of the product's own decision code."""

from dataclasses import dataclass, replace

from selfrelease.decision.decide import decide
from selfrelease.decision.flips import Flips
from selfrelease.decision.policy import Intent, Policy
from selfrelease.decision.rules import Rules, outcome_of
from selfrelease.decision.trials import CaseTrials, TrialSummary


@dataclass
class Simulated:
    cases: list
    flips: Flips
    outcome: str

    @property
    def cost(self):
        """In runs, as a multiple of one plain comparison."""
        return sum(len(case.pairs) for case in self.cases) / len(self.cases)


def rules_for(kind="fix", **policy):
    return Rules(Policy(**policy), Intent(kind=kind, summary="simulated"))


def simulate(random, main, candidate, rules, costly=True):
    """`main` and `candidate` give each case's chance of passing."""
    rates, rules = {"main": main, "candidate": candidate}, replace(rules, costly=costly)
    cases = [CaseTrials(str(index)) for index in range(len(main))]
    while (decision := decide(cases, rules)).wanted:
        for stage, number, wanted in decision.wanted:
            for case in wanted:
                chances = {side: each[int(case.id)] for side, each in rates.items()}
                case.add(
                    *(TrialSummary(side, stage, number, random.random() < chances[side]) for side in rates)
                )
    return Simulated(cases, decision.flips, outcome_of(decision.reasons))
