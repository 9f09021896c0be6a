"""Simulated agents, whose true pass rates are known, in front of the product's own decision code."""

from dataclasses import dataclass

from selfrelease.decision.confirm import confirm
from selfrelease.decision.flips import Flips
from selfrelease.decision.policy import Intent, Policy
from selfrelease.decision.rules import Rules, outcome_of
from selfrelease.decision.trials import CaseTrials, Pair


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

    def pair(index):
        return Pair(random.random() < main[index], random.random() < candidate[index])

    def rerun(suspects, stage):
        for case in suspects:
            getattr(case, stage).append(pair(int(case.id)))

    cases = [
        CaseTrials(str(index), [pair(index) for _ in range(rules.policy.trials)])
        for index in range(len(main))
    ]
    flips = confirm(cases, rules, rerun, costly=costly)
    return Simulated(cases, flips, outcome_of(rules.reasons(flips)))
