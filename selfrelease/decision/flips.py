"""The cases by category: fixed, regressed, noisy and the rest."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from selfrelease.decision.trials import CaseTrials, Tally, tally

Category = Literal["fixed", "regressed", "noisy", "unconfirmed", "unscored", "stable_pass", "stable_fail"]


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
        return self.stable_pass + self.regressed + [case for case in unsure if case.mostly_passes("main")]

    @property
    def likely_fixes(self) -> list[CaseTrials]:
        return [case for case in self.unconfirmed if case.direction > 0 and not case.memorised]

    @property
    def likely_regressions(self) -> list[CaseTrials]:
        return [case for case in self.unconfirmed if case.direction <= 0 and not case.memorised]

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
    def unflipped(self) -> list[CaseTrials]:
        return self.noisy + self.stable_pass + self.stable_fail

    @property
    def pooled(self) -> Tally:
        """The wins and losses in all pairs of the cases that have not flipped."""
        return tally(pair for case in self.noisy for pair in case.pairs)


def unflipped_category(case: CaseTrials) -> Category:
    passed, failed = case.evidence.on_both_sides
    return "noisy" if passed and failed else "stable_pass" if passed else "stable_fail"
