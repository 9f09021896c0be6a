"""The reasons not to promote, as a function of flips, intent and policy.

A discard must hold however the open cases turn out, so that neither an outage nor an early stop
can cause one: each rule gives the candidate the benefit of what is not known.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from selfrelease.core.text import counted, some_of
from selfrelease.decision.flips import Flips, pool
from selfrelease.decision.policy import Intent, Policy
from selfrelease.decision.statistics import sign_test
from selfrelease.decision.trials import CaseTrials, Tally

Outcome = Literal["promote", "discard", "hold"]

MOST_HALVINGS = 20

OUTCOME_OF: dict[str, Outcome] = {
    "secret": "hold",
    "out-of-scope": "discard",
    "forged": "discard",
    "declined": "discard",
    "regression": "discard",
    "drift": "discard",
    "does-not-load": "discard",
    "needs-approval": "hold",
    "untested": "hold",
    "conflict": "hold",
    "ungated": "hold",
    "unpublished": "hold",
    "branch-moved": "hold",
    "main-moved": "hold",
    "dirty-checkout": "hold",
    "unscored": "hold",
    "budget": "hold",
    "no-evidence": "hold",
    "blind": "hold",
    "no-gain": "discard",
    "off-target": "discard",
}
"""In order of precedence."""


@dataclass(frozen=True)
class Reason:
    code: str
    message: str


def by_precedence(reasons: Iterable[Reason]) -> list[Reason]:
    return sorted(reasons, key=lambda reason: list(OUTCOME_OF).index(reason.code))


def outcome_of(reasons: Iterable[Reason]) -> Outcome:
    ordered = by_precedence(reasons)
    return OUTCOME_OF[ordered[0].code] if ordered else "promote"


@dataclass(frozen=True)
class Rules:
    """Everything that the decision on one blueprint depends on, other than the cases' trials."""

    policy: Policy
    intent: Intent | None
    """None for a blueprint that the change touches but is not aimed at: it need only be safe."""
    costly: bool = True
    """Reruns take money or minutes, so they stop as soon as the verdict is certain."""
    discards: int = 0
    """How often the same content was discarded before. Each halves the alpha for gains."""
    drifted_before: bool = False
    """An earlier gate of the same content or branch found a wide loss."""

    @property
    def attempts(self) -> int:
        return (self.intent.attempts if self.intent else 1) << min(self.discards, MOST_HALVINGS)

    def reasons(self, flips: Flips) -> list[Reason]:
        messages = {
            "regression": self.regression(flips),
            "drift": self._drift(flips),
            "unscored": self._unscored(flips),
            "no-evidence": self._no_evidence(flips),
            "blind": self._blind(flips),
            "no-gain": self._no_gain(flips),
            "off-target": self._off_target(flips),
        }
        reasons = [Reason(code, message) for code, message in messages.items() if message]
        if not reasons and flips.unconfirmed and not self.promotion_is_certain(flips):
            return [Reason("unscored", f"{counted(len(flips.unconfirmed), 'suspect')} not settled.")]
        return reasons

    def promotion_is_certain(self, flips: Flips) -> bool:
        """Whether the candidate has earned its release even if no open suspect is a fix."""
        if flips.likely_regressions or flips.unscored:
            return False
        # Leaving likely fixes out tilts the pool towards losses, so a lean that way is never
        # acted on: the suspects are settled instead.
        if flips.drift.losses > flips.drift.wins:
            return False
        settled = Flips(**{**vars(flips), "unconfirmed": []})
        if self.reasons(settled):
            return False
        return self._hit_rate(flips.fixed, misses=flips.open_fixes) >= self.policy.min_intent_hit_rate

    def hit_rate(self, flips: Flips) -> float:
        return self._hit_rate(flips.fixed, misses=[])

    def regression(self, flips: Flips) -> str | None:
        broken = [case for case in flips.regressed if not case.waived]
        if critical := [case.id for case in broken if case.critical]:
            return f"It breaks {counted(len(critical), 'critical case')}: {some_of(critical)}."
        if not broken:
            return None
        passing = max(sum(not case.added for case in flips.passing_on_main + flips.unscored), 1)
        fixes = sum(not case.added for case in flips.fixed + flips.open_fixes)
        if not self._settings_for(len(broken), passing, fixes):
            return None
        suspected = sum(not case.waived for case in flips.likely_regressions)
        settings = self._settings_for(len(broken) + suspected, passing, fixes)
        return (
            f"It breaks {len(broken):,} of {counted(passing, 'case')} that pass on main"
            + (f", probably {suspected:,} more," if suspected else "")
            + f" and fixes {'up to ' if flips.open_fixes else ''}{fixes:,}."
            + f" Allowing that takes {' and '.join(settings)} in gate.yaml."
        )

    def _settings_for(self, broken: int, passing: int, fixes: int) -> list[str]:
        """The settings that would have to change for this many regressions to pass."""
        settings = []
        if broken / passing > self.policy.max_regression_rate:
            settings.append(f"max_regression_rate: {min(math.ceil(1000 * broken / passing) / 1000, 1):g}")
        if fixes / broken < self.policy.min_fixes_per_regression:
            settings.append(f"min_fixes_per_regression: {math.floor(100 * fixes / broken) / 100:g}")
        return settings

    def _drift(self, flips: Flips) -> str | None:
        wins, losses = flips.drift
        if flips.open_fixes or not self._significant(Tally(losses, wins)):
            return None
        return (
            f"The noisy cases got worse as a group: the candidate lost {losses:,} paired trials "
            f"and won {wins:,} (p = {sign_test(losses, wins):.2g})."
        )

    def _unscored(self, flips: Flips) -> str | None:
        if not flips.unscored:
            return None
        cause = flips.unscored[0].fault or "it has not run"
        return f"{counted(len(flips.unscored), 'case')} could not be scored: {cause}"

    def _no_evidence(self, flips: Flips) -> str | None:
        cases = flips.cases
        if not cases:
            return "There are no cases to test it with. Add some under evals/cases/ or evals/tests/."
        if flips.unscored or any(pair.main or pair.candidate for case in cases for pair in case.pairs):
            return None
        if self._is_fruitless_round(flips):
            return None
        return (
            f"Neither side passes any of the {counted(len(cases), 'case')}, so nothing shows that it works."
        )

    def _blind(self, flips: Flips) -> str | None:
        """Known failures are normal, so blind cases hold the gate only where the set-up looks broken."""
        blind = [case for group in flips.blind.values() for case in group if not case.waived]
        old = [case for case in blind if not case.added]
        if holding := [case for case in blind if any(each.lacking for each in case.evidence.errors)]:
            why = "something that they need is missing"
        elif holding := [case for case in old if case.passed_lately]:
            why = "passed last time"
        elif 2 * len(old) > len(flips.cases) and not self._is_fruitless_round(flips):
            fixes = flips.fixed + flips.likely_fixes
            holding, why = [] if any(case.targeted for case in fixes) else old, "most of the suite"
        if not holding:
            return None
        return (
            f"The gate is blind on {counted(len(holding), 'case')} ({why}): "
            f"{some_of(case.id for case in holding)}. Both sides fail: {holding[0].blind}. "
            "Mend that, or accept a case with --waive."
        )

    def _is_fruitless_round(self, flips: Flips) -> bool:
        """`evolve` may start from an agent that passes nothing. No person or retry would lift that hold."""
        return bool(self.intent and self.intent.round and self._no_gain(flips))

    def _no_gain(self, flips: Flips) -> str | None:
        if self.intent is None or self.intent.kind == "refactor":
            return None
        if self.intent.kind == "feature":
            settled = flips.stable_fail + flips.regressed + flips.noisy
            if failed := [case.id for case in settled if case.added and _mostly_fails(case)]:
                return f"The feature fails {counted(len(failed), 'case')} that it added: {some_of(failed)}."
        if flips.fixed or flips.open_fixes or self._is_gain(pool(flips.unflipped)):
            return None
        if flips.memorised:
            return (
                f"It gains only on {counted(len(flips.memorised), 'case')} whose input it quotes. "
                "Add a case of the same kind that it does not quote."
            )
        return (
            f"It is declared a {self.intent.kind}, but no case is confirmed as fixed. "
            "If it should change nothing, declare `kind: refactor`."
        )

    def _off_target(self, flips: Flips) -> str | None:
        if self.intent is None or not self.intent.targets.declared:
            return None
        hits = [case for case in flips.fixed + flips.open_fixes if case.targeted]
        if not hits and not self._is_gain(pool(case for case in flips.unflipped if case.targeted)):
            return "None of the cases that the intent targets got better."
        best = flips.fixed + [case for case in flips.open_fixes if case.targeted]
        if best and self._hit_rate(best, misses=[]) < self.policy.min_intent_hit_rate:
            return (
                f"Only {len(hits):,} of its {counted(len(best), 'fix')} hit the intent's targets, "
                f"under min_intent_hit_rate: {self.policy.min_intent_hit_rate:g}."
            )
        return None

    def _hit_rate(self, fixes: list[CaseTrials], misses: list[CaseTrials]) -> float:
        if self.intent is None or not self.intent.targets.declared:
            return 1.0
        return sum(case.targeted for case in fixes) / max(len(fixes) + len(misses), 1)

    def _is_gain(self, pooled: Tally) -> bool:
        return self._significant(pooled, self.attempts)

    def _significant(self, pooled: Tally, attempts: int = 1) -> bool:
        return pooled.wins > pooled.losses and sign_test(*pooled) <= self.policy.alpha / 2 / attempts


def _mostly_fails(case: CaseTrials) -> bool:
    return 2 * sum(pair.candidate for pair in case.pairs) <= len(case.pairs)
