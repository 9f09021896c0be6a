"""Sorts cases into fixed, regressed, noisy and the rest, from their trials alone."""

import math
from collections import Counter, defaultdict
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
MOST_ROUNDS_FACTOR = 5
BLIND_ROUNDS = 5
ALTERNATIVES = ((0.97, 0.03), (0.9, 0.3))
"""Pass rates on the better and the worse side: a clean flip, and a flip of a flaky case."""
PARTIAL_ALTERNATIVES = ((0.99, 0.5), (0.6, 0.03))
"""A solid case that turns flaky, and a flaky one that stops passing. They take many more rounds to see."""


@dataclass(frozen=True)
class Threshold:
    """The evidence that confirms a suspect in one direction, and the rounds it has to get there."""

    needed: float
    most_rounds: int
    alternatives: tuple[tuple[float, float], ...]
    dead_below: float

    @classmethod
    def among(cls, suspects: int, policy: Policy) -> "Threshold":
        """More `trials` buy more rounds too, or the subtler suspects that they find would end as noisy."""
        needed = max(suspects, 1) / (policy.alpha / 2)
        alternatives = ALTERNATIVES + (PARTIAL_ALTERNATIVES if policy.trials > 1 else ())
        factor = min(policy.trials, MOST_ROUNDS_FACTOR)
        clean_step = e_value([(True, False)], ALTERNATIVES[:1])
        # Many suspects or a tiny alpha must not put the threshold beyond the reach of a clean flip.
        clean_rounds = math.ceil(math.log(needed * len(alternatives), clean_step))
        return cls(needed, max(MAX_ROUNDS * factor, clean_rounds), alternatives, DEAD_EVIDENCE / factor)

    def category_of(self, suspect: CaseTrials) -> Category:
        improved, rounds = suspect.direction > 0, len(suspect.fresh)
        if not rounds or (improved and suspect.memorised):
            return "unconfirmed"
        evidence = e_value(
            ((pair.candidate, pair.main) if improved else pair for pair in suspect.fresh), self.alternatives
        )
        if evidence >= self.needed:
            return "fixed" if improved else "regressed"
        # Errors on both sides may be bad luck or an outage. More rounds tell which.
        fewest_rounds = BLIND_ROUNDS if suspect.blind else POOLED_ROUNDS
        if rounds < self.most_rounds and (rounds < fewest_rounds or evidence >= self.dead_below):
            return "unconfirmed"
        return "noisy" if len(set(suspect.pairs)) > 1 or suspect.evidence.balance else _stable(suspect)


@dataclass
class Flips:
    """The cases by category. Every case is in exactly one list."""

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
        return [case for case in self.unconfirmed if case.direction > 0 and not case.memorised]

    @property
    def likely_regressions(self) -> list[CaseTrials]:
        return [case for case in self.unconfirmed if case.direction < 0]

    @property
    def memorised(self) -> list[CaseTrials]:
        return [case for case in self.unconfirmed if case.memorised]

    @property
    def blind(self) -> dict[str, list[CaseTrials]]:
        """The cases that guard nothing, by their error. Each is in one of the lists too."""
        groups = defaultdict(list)
        for case in self.stable_fail + self.noisy + self.unconfirmed:
            if error := case.blind:
                groups[error].append(case)
        return dict(sorted(groups.items(), key=lambda group: (-len(group[1]), group[0])))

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
        recheck = tally(pair for case in self.stable_pass for pair in case.evidence.recheck)
        return Tally(noisy.wins + recheck.wins, noisy.losses + recheck.losses)

    @property
    def missable_loss(self) -> float:
        """How far the pass rate may have fallen, unseen, on the cases that have no confirmed flip."""
        pairs = [pair for case in self.unflipped if not case.added for pair in case.first]
        return largest_plausible_loss(*tally(pairs), len(pairs))


def pool(cases: Iterable[CaseTrials]) -> Tally:
    """The wins and losses of these cases together.

    Later rounds are left out, because only the cases that kept leaning one way have them.
    """
    return tally(pair for case in cases for pair in case.evidence.own_first + case.fresh[:POOLED_ROUNDS])


def classify(cases: Sequence[CaseTrials], policy: Policy, attempts: int = 1) -> Flips:
    """Half of alpha is shared among the suspects of each direction, and for gains among the attempts."""
    directions = [case.direction for case in cases]
    suspects = Counter(each for case, each in zip(cases, directions, strict=True) if not case.memorised)
    thresholds = {
        1: Threshold.among(max(suspects[1], 1) * attempts, policy),
        -1: Threshold.among(suspects[-1], policy),
    }
    flips = Flips()
    for case, direction in zip(cases, directions, strict=True):
        if case.fault or not case.first:
            flips.add("unscored", case)
        else:
            flips.add(thresholds[direction].category_of(case) if direction else _stable(case), case)
    return flips


def _stable(case: CaseTrials) -> Category:
    return "stable_pass" if case.passed_on_main else "stable_fail"
