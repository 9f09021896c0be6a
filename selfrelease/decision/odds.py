"""The odds that a case has changed in a named way, against "no change", from counts of its trials.

Main's pass rate is unknown, so each side of the odds is averaged over the rates that it covers, by Jeffreys'
prior. Odds only choose what to run, and clear a case. They confirm nothing: see `statistics.e_value`.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Literal, NamedTuple

Change = Literal["same", "breaks", "halves", "critical", "wide-loss", "mends", "wide-gain", "target-gain"]
Run = Literal["main", "candidate", "shared"]
"""A trial of one side, or a sample that both sides share because they send the same requests."""

CHANGES: dict[Change, tuple[float, float, Callable[[float], float]]] = {
    "same": (0, 1, lambda rate: rate),
    "breaks": (0.5, 1, lambda rate: 0.03),
    "halves": (0.9, 1, lambda rate: rate / 2),
    "critical": (0.9, 1, lambda rate: rate * 0.75),
    "wide-loss": (0, 1, lambda rate: rate * 0.85),
    "mends": (0, 0.5, lambda rate: 0.95),
    "wide-gain": (0, 1, lambda rate: 1 - (1 - rate) * 0.75),
    "target-gain": (0, 1, lambda rate: 1 - (1 - rate) * 0.25),
}
"""For each, the lowest and highest pass rate on main that it covers, and the candidate's rate."""

STALE_SHARE = 0.03
"""How often a case's history is taken to come from another pass rate than today's."""
FLIPPED_SHARE = 0.01
"""How often a case in a pool is taken to have flipped by itself, so that it cannot sway the pool."""

# Even steps of the angle give every rate the same weight under the prior. One edge falls on 0.5, one on 0.9.
_STEPS = 78
_RATES = [math.sin(math.pi / 2 * (step + 0.5) / _STEPS) ** 2 for step in range(_STEPS)]
_REMEMBERED = 1 << 16


class Passes(NamedTuple):
    passed: int = 0
    failed: int = 0

    @classmethod
    def of(cls, results: Sequence[bool | None]) -> "Passes":
        """An unscored result counts as neither."""
        return cls(results.count(True), results.count(False))

    @property
    def runs(self) -> int:
        return self.passed + self.failed

    @property
    def varies(self) -> bool:
        return bool(self.passed and self.failed)

    def plus(self, other: "Passes") -> "Passes":
        return Passes(self.passed + other.passed, self.failed + other.failed)


class Counts(NamedTuple):
    main: Passes = Passes()
    candidate: Passes = Passes()
    shared: Passes = Passes()
    history: Passes = Passes()
    """Main's trials before this gate."""


@lru_cache(_REMEMBERED)
def log_odds(change: Change, counts: Counts) -> float:
    return _log_chance(change, counts) - _log_chance("same", counts)


@lru_cache(_REMEMBERED)
def pooled_log_odds(change: Change, counts: Counts) -> float:
    """What one case adds to the log odds that a whole pool of cases has changed."""
    flips: tuple[Change, ...] = ("breaks", "halves", "mends")
    flipped = math.log(FLIPPED_SHARE) + log_sum(*(log_odds(each, counts) for each in flips))
    return log_sum(log_odds(change, counts), flipped) - log_sum(0, flipped)


@lru_cache(_REMEMBERED)
def most_telling(change: Change, counts: Counts, *, shared: bool, pooled: bool = False) -> tuple[float, Run]:
    """The run that is expected to lower the log odds most if nothing has changed, and by how much."""
    odds, now = pooled_log_odds if pooled else log_odds, _log_chance("same", counts)

    def expected_fall(run: Run) -> float:
        seen: Passes = getattr(counts, run)
        outcomes = (counts._replace(**{run: seen.plus(each)}) for each in (Passes(1, 0), Passes(0, 1)))
        after = sum(math.exp(_log_chance("same", each) - now) * odds(change, each) for each in outcomes)
        return odds(change, counts) - after

    runs: tuple[Run, ...] = ("shared",) if shared else ("candidate", "main")
    return max((expected_fall(run), run) for run in runs)


def contradicts(today: Passes, history: Passes) -> bool:
    """Whether main's trials of today make it likelier than not that its history is stale."""
    return _as_stale("same", Counts(today, history=history)) > _as_current(
        "same", Counts(today, history=history)
    )


def log_sum(*logs: float) -> float:
    top = max(logs)
    return top + math.log(sum([math.exp(each - top) for each in logs]))


@lru_cache(_REMEMBERED)
def _log_chance(change: Change, counts: Counts) -> float:
    if not counts.history.runs:
        return _averaged(change, counts.main, counts.candidate, counts.shared)
    return log_sum(_as_current(change, counts), _as_stale(change, counts))


def _as_current(change: Change, counts: Counts) -> float:
    main = counts.main.plus(counts.history)
    return math.log(1 - STALE_SHARE) + _averaged(change, main, counts.candidate, counts.shared)


def _as_stale(change: Change, counts: Counts) -> float:
    history = _averaged("same", counts.history, Passes(), Passes())
    return math.log(STALE_SHARE) + history + _averaged(change, counts.main, counts.candidate, counts.shared)


@lru_cache(_REMEMBERED)
def _averaged(change: Change, main: Passes, candidate: Passes, shared: Passes) -> float:
    """The log of the chance of these trials, averaged over the rates that the change covers."""
    a, b, c, d, e, f = *main, *candidate, *shared
    rows = _log_rates(change)
    logs = [a * u + b * v + c * w + d * x + e * y + f * z for u, v, w, x, y, z in rows]
    return log_sum(*logs) - math.log(len(rows))


@cache
def _log_rates(change: Change) -> list[tuple[float, ...]]:
    """For each rate, the log chance of a pass and of a failure: on main, on the candidate, and shared.

    The change may lie on a path that the model takes only sometimes. So the sides can share a pass as often
    as the worse of them passes, and a failure as often as the better fails.
    """
    lowest, highest, changed = CHANGES[change]
    pairs = [(rate, changed(rate)) for rate in _RATES if lowest < rate < highest]
    chances = [(old, 1 - old, new, 1 - new, min(old, new), 1 - max(old, new)) for old, new in pairs]
    return [tuple(map(math.log, each)) for each in chances]
