"""The tests and intervals that the gate rests on."""

import math
from collections.abc import Iterable
from statistics import NormalDist


def sign_test(wins: int, losses: int) -> float:
    """The exact chance of at least this many wins from a fair coin."""
    tosses = wins + losses
    all_orders = math.lgamma(tosses + 1) - tosses * math.log(2)
    tail = math.fsum(
        math.exp(all_orders - math.lgamma(heads + 1) - math.lgamma(tosses - heads + 1))
        for heads in range(wins, tosses + 1)
    )
    return min(tail, 1.0)


def wilson_interval(passes: float, total: int, confidence: float = 0.95) -> tuple[float, float]:
    if total == 0:
        return 0.0, 1.0
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    centre = (passes + z * z / 2) / (total + z * z)
    margin = z * math.sqrt(passes * (total - passes) / total + z * z / 4) / (total + z * z)
    return max(centre - margin, 0.0), min(centre + margin, 1.0)


def largest_plausible_loss(wins: int, losses: int, pairs: int, confidence: float = 0.95) -> float:
    return max(-paired_interval(wins, losses, pairs, confidence)[0], 0.0)


def paired_interval(wins: int, losses: int, pairs: int, confidence: float = 0.95) -> tuple[float, float]:
    """Bonett and Price's interval for the gain in pass rate over paired trials."""
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    won, lost = (wins + 1) / (pairs + 2), (losses + 1) / (pairs + 2)
    margin = z * math.sqrt((won + lost - (lost - won) ** 2) / (pairs + 2))
    return max(won - lost - margin, -1.0), min(won - lost + margin, 1.0)


def e_value(pairs: Iterable[tuple[bool, bool]], alternatives: Iterable[tuple[float, float]]) -> float:
    """Evidence that the first side of each pair passes more often than the second.

    Each alternative is a guess at the two pass rates, and is bet against their midpoint. If both
    sides pass equally often, at whatever rate, the mean wealth ever reaches x with chance at most
    1/x, so it may be looked at after every pair.
    """
    outcomes = list(pairs)
    better, worse = sum(first for first, _ in outcomes), sum(second for _, second in outcomes)

    def log_ratio(passes: int, rate: float, null: float) -> float:
        return passes * math.log(rate / null) + (len(outcomes) - passes) * math.log((1 - rate) / (1 - null))

    log_wealth = [
        log_ratio(better, high, (high + low) / 2) + log_ratio(worse, low, (high + low) / 2)
        for high, low in alternatives
    ]
    return sum(math.exp(min(wealth, 500)) for wealth in log_wealth) / len(log_wealth)
