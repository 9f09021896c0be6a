"""Sorts cases into fixed, regressed, noisy and the rest, from their trials alone."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from selfrelease.decision.policy import Policy
from selfrelease.decision.statistics import e_value, largest_plausible_loss
from selfrelease.decision.trials import CaseTrials, Tally, tally

Category = Literal["fixed", "regressed", "noisy", "unconfirmed", "unscored", "stable_pass", "stable_fail"]

POOLED_ROUNDS = 2
MAX_ROUNDS = 12
DEAD_EVIDENCE = 0.5
MOST_PATIENCE = 5
ALTERNATIVES = ((0.97, 0.03), (0.9, 0.3))
"""Pass rates on the better and the worse side: a clean flip, and a flip of a flaky case."""
PARTIAL_ALTERNATIVES = ((0.99, 0.5), (0.6, 0.03))
"""A solid case that turns flaky, and a flaky one that stops passing. They take many more rounds to see."""


@dataclass(frozen=True)
class Bar:
    """The evidence that confirms a suspect in one direction, and the rounds it has to get there."""

    needed: float
    max_rounds: int
    alternatives: tuple[tuple[float, float], ...]
    dead_below: float

    @classmethod
    def among(cls, suspects: int, policy: Policy) -> "Bar":
        """More `trials` buy more patience too, or the subtler suspects that they find would end as noisy."""
        needed = max(suspects, 1) / (policy.alpha / 2)
        alternatives = ALTERNATIVES + (PARTIAL_ALTERNATIVES if policy.trials > 1 else ())
        patience = min(policy.trials, MOST_PATIENCE)
        clean_step = e_value([(True, False)], ALTERNATIVES[:1])
        # Many suspects or a tiny alpha must not put the bar beyond the reach of a clean flip.
        clean_rounds = math.ceil(math.log(needed * len(alternatives), clean_step))
        return cls(needed, max(MAX_ROUNDS * patience, clean_rounds), alternatives, DEAD_EVIDENCE / patience)

    def judge(self, case: CaseTrials) -> Category:
        if case.memorised:
            return "unconfirmed"
        improved = case.lean > 0
        evidence = e_value(
            ((pair.candidate, pair.main) if improved else pair for pair in case.fresh), self.alternatives
        )
        if evidence >= self.needed:
            return "fixed" if improved else "regressed"
        died = len(case.fresh) >= POOLED_ROUNDS and evidence < self.dead_below
        return "noisy" if died or len(case.fresh) >= self.max_rounds else "unconfirmed"


def bars_for(cases: Iterable[CaseTrials], policy: Policy, attempts: int = 1) -> dict[int, Bar]:
    """The bar for each lean. Half of alpha is shared among its suspects, and for gains among attempts."""
    suspects = Counter(case.lean for case in cases if not case.memorised)
    return {1: Bar.among(max(suspects[1], 1) * attempts, policy), -1: Bar.among(suspects[-1], policy)}


@dataclass
class Flips:
    """Every case is in exactly one list."""

    fixed: list[CaseTrials] = field(default_factory=list)
    regressed: list[CaseTrials] = field(default_factory=list)
    noisy: list[CaseTrials] = field(default_factory=list)
    unconfirmed: list[CaseTrials] = field(default_factory=list)
    unscored: list[CaseTrials] = field(default_factory=list)
    stable_pass: list[CaseTrials] = field(default_factory=list)
    stable_fail: list[CaseTrials] = field(default_factory=list)

    def add(self, category: Category, case: CaseTrials) -> None:
        getattr(self, category).append(case)

    @property
    def cases(self) -> list[CaseTrials]:
        return [case for group in vars(self).values() for case in group]

    @property
    def passing_on_main(self) -> list[CaseTrials]:
        unsure = self.noisy + self.unconfirmed
        return self.stable_pass + self.regressed + [case for case in unsure if case.passed_on_main]

    @property
    def likely_fixes(self) -> list[CaseTrials]:
        return [case for case in self.unconfirmed if case.lean > 0 and not case.memorised]

    @property
    def likely_regressions(self) -> list[CaseTrials]:
        return [case for case in self.unconfirmed if case.lean < 0]

    @property
    def memorised(self) -> list[CaseTrials]:
        return [case for case in self.unconfirmed if case.memorised]

    @property
    def open_fixes(self) -> list[CaseTrials]:
        """The cases that more trials could still show to be fixed."""
        return self.likely_fixes + self.unscored

    @property
    def unflipped(self) -> list[CaseTrials]:
        """What is pooled. With several trials, a stable case can hold a win and a loss, which must count."""
        return self.noisy + self.stable_pass + self.stable_fail

    @property
    def drift(self) -> Tally:
        """The pool that guards against a wide, thin loss. Added cases cannot offset one."""
        noisy = pool(case for case in self.unflipped if not case.added and not case.waived)
        recheck = tally(pair for case in self.stable_pass for pair in case.recheck)
        return Tally(noisy.wins + recheck.wins, noisy.losses + recheck.losses)

    @property
    def missable_loss(self) -> float:
        """How far the pass rate may have fallen, unseen, on the cases that have no confirmed flip."""
        pairs = [pair for case in self.unflipped if not case.added for pair in case.first]
        return largest_plausible_loss(*tally(pairs), len(pairs))


def pool(cases: Iterable[CaseTrials]) -> Tally:
    """Later rounds are left out, because only the cases that kept leaning one way have them."""
    return tally(pair for case in cases for pair in case.first + case.fresh[:POOLED_ROUNDS])


def classify(cases: Sequence[CaseTrials], policy: Policy, attempts: int = 1) -> Flips:
    bars = bars_for(cases, policy, attempts)
    flips = Flips()
    for case in cases:
        if case.fault:
            flips.add("unscored", case)
        elif lean := case.lean:
            flips.add(bars[lean].judge(case), case)
        else:
            flips.add("stable_pass" if case.passed_on_main else "stable_fail", case)
    return flips
