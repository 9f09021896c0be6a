"""How often does each rule promote, when the truth is known?

    python -m tests.benchmarks.noise [--cases 200] [--runs 1000] [--trials 1]

Each case's chance of passing on main is drawn from Beta(0.34, 0.24), a fit to repeated trials of real
agents on Terminal-Bench. With the defaults, it exits with 1 if the gate misses one of its targets.
"""

import argparse
import random
import statistics
import sys

from selfrelease.decision.statistics import sign_test
from selfrelease.decision.trials import tally
from tests.support.simulation import rules_for, simulate

SOLID, BROKEN = 0.97, 0.03
MOST_COST = 3


def fixing(count, rates):
    """The rates are sorted, so the first cases are those that fail most."""
    return [SOLID] * count + rates[count:]


def breaking_any(rates, chance):
    victim = chance.choice([index for index, rate in enumerate(rates) if rate > 0.5])
    return fixing(20, [BROKEN if index == victim else rate for index, rate in enumerate(rates)])


# The declared kind, the candidate's rates, and the share of promotions that the gate must keep to.
TRUTHS = {
    "no change": ("fix", lambda rates, _: rates, (0, 0.05)),
    "no change, declared a refactor": ("refactor", lambda rates, _: rates, (0.95, 1)),
    "fixes 1": ("fix", lambda rates, _: fixing(1, rates), (0.9, 1)),
    "fixes 10": ("fix", lambda rates, _: fixing(10, rates), (0.95, 1)),
    "a quarter fewer failures": ("fix", lambda rates, _: [0.25 + 0.75 * each for each in rates], (0, 1)),
    "fixes 20, breaks a solid case": ("fix", lambda rates, _: fixing(20, [*rates[:-1], BROKEN]), (0, 0.05)),
    "fixes 20, the rest 15% worse": (
        "fix",
        lambda rates, _: fixing(20, [0.85 * each for each in rates]),
        (0, 0.05),
    ),
    "fixes 20, breaks any usually passing case": ("fix", breaking_any, (0, 1)),
    "fixes 20, a solid case fails half the time": (
        "fix",
        lambda rates, _: fixing(20, [*rates[:-1], 0.5]),
        (0, 1),
    ),
}
COLUMNS = ("score rises", "gain > 1 SE", "sign test", "P2F ≤ 1%", "the gate", "its cost")


def simple_rules(pairs):
    wins, losses = tally(pairs)
    gains = [pair.candidate - pair.main for pair in pairs]
    return [
        wins > losses,
        statistics.fmean(gains) > statistics.stdev(gains) / len(gains) ** 0.5,
        sign_test(wins, losses) <= 0.05,
        wins > losses and losses <= 0.01 * sum(pair.main for pair in pairs),
    ]


def measure(truth, cases, runs, trials):
    kind, change, _ = TRUTHS[truth]
    chance, rules, rows = random.Random(truth), rules_for(kind, trials=trials), []
    for _ in range(runs):
        main = sorted(chance.betavariate(0.34, 0.24) for _ in range(cases))
        candidate = change(main, chance)
        order = chance.sample(range(cases), cases)  # so that the gate does not meet the true fixes first
        gated = simulate(chance, [main[i] for i in order], [candidate[i] for i in order], rules)
        rows.append(
            [*simple_rules([case.first[0] for case in gated.cases]), gated.outcome == "promote", gated.cost]
        )
    return [statistics.fmean(column) for column in zip(*rows, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for flag, default in (("--cases", 200), ("--runs", 1000), ("--trials", 1)):
        parser.add_argument(flag, type=int, default=default)
    given, missed = parser.parse_args(), []
    print("| truth |", " | ".join(COLUMNS), "|\n" + "|---" * (len(COLUMNS) + 1) + "|")
    for truth, (_, _, (least, most)) in TRUTHS.items():
        *shares, cost = measure(truth, given.cases, given.runs, given.trials)
        print(f"| {truth} |", " | ".join(f"{share:.1%}" for share in shares), f"| {cost:.1f}x |", flush=True)
        missed += [] if least <= shares[-1] <= most and cost <= MOST_COST else [truth]
    if missed and (given.cases, given.trials) == (200, 1):
        sys.exit(f"Targets missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
