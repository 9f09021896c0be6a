"""Does the simulation in `noise` hold through the real command, cache, proxy and sandbox?

    python -m tests.benchmarks.real_gates [--gates 10] [--suites 4]

With no history, each gate is also simulated with the same luck, and must give the same verdict in as many
runs. Then ten harmless releases in a row are gated, each from a fresh clone. Cost is in model calls, as a
multiple of one run of both sides.
"""

import argparse
import multiprocessing
import random
import statistics
import sys
import tempfile
from pathlib import Path

from selfrelease.decision.forecast import play
from selfrelease.decision.rules import outcome_of
from selfrelease.decision.trials import CaseTrials
from tests.benchmarks.noise import HARMLESS, TRUTHS, UNKNOWN, drawn, noisy
from tests.support.knowledge_base import KnowledgeBase
from tests.support.noisy_agent import Luck, noisy_agent, version, warm_up
from tests.support.simulation import rules_for

CASES, RELEASES = 40, 10


def one_gate(truth, number, known):
    """Whether the verdict is wrong, its cost, and whether the simulation does just the same."""
    seed, kind = f"{truth} {number} {known}", "refactor" if truth == HARMLESS else "fix"
    main, candidate, _ = drawn(random.Random(seed), truth, UNKNOWN, CASES)
    rates = {"main": main, "candidate": candidate}
    with tempfile.TemporaryDirectory() as scratch, noisy_agent(Path(scratch), Luck(seed, rates)) as kb:
        if known:
            warm_up(kb, known)
        gated = kb.gate(kb.candidate(version("candidate"), kind)).json
    luck, cases = Luck(seed, rates), [CaseTrials(str(case)) for case in range(CASES)]
    simulated = play(cases, rules_for(kind), lambda case, side: luck.passes(side, int(case.id)))
    calls = gated["usage"]["model_calls"]
    agrees = (outcome_of(simulated.reasons), luck.seen.total()) == (gated["verdict"], calls)
    return (gated["verdict"] == "promote") != TRUTHS[truth][0], calls / CASES / 2, agrees


def releases_in_a_row(number):
    """The cost of each, and how many were promoted."""
    chance, costs, promoted = random.Random(f"releases {number}"), [], 0
    rates = [noisy(chance) for _ in range(CASES)]
    names = [f"v{release}" for release in range(RELEASES)]
    luck = Luck(number, dict.fromkeys(["main", *names], rates))
    with tempfile.TemporaryDirectory() as scratch, noisy_agent(Path(scratch), luck) as kb:
        kb.git("clone", "-q", "--bare", ".", "../remote.git")
        for name in names:
            kb.git("clone", "-q", "../remote.git", f"../{name}")
            clone = KnowledgeBase(Path(scratch, name))
            gated = clone.gate(clone.candidate(version(name), "refactor", name), "--push", "origin").json
            costs.append(gated["usage"]["model_calls"] / CASES / 2)
            promoted += gated["verdict"] == "promote"
    return costs, promoted


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--gates", type=int, default=10)
    parser.add_argument("--suites", type=int, default=4)
    given, differing = parser.parse_args(), 0
    print("| Truth | no history | as simulated | 10 trials known |\n|---|---|---|---|")
    with multiprocessing.Pool() as pool:
        for truth in TRUTHS if given.gates else ():
            cells = []
            for known in (0, 10):
                gates = pool.starmap(one_gate, [(truth, number, known) for number in range(given.gates)], 1)
                wrong, costs, agrees = zip(*gates, strict=True)
                cells.append(f"{sum(wrong)} of {given.gates}, {statistics.fmean(costs):.1f}x")
                if not known:
                    cells.append(f"{sum(agrees)} of {given.gates}")
                    differing += given.gates - sum(agrees)
            print(f"| {truth} |", " | ".join(cells), "|", flush=True)
        costs, promoted = zip(*pool.map(releases_in_a_row, range(given.suites), 1), strict=True)
    print("releases in a row:", *(f"{statistics.fmean(each):.1f}x" for each in zip(*costs, strict=True)))
    print(f"promoted: {sum(promoted)} of {RELEASES * given.suites}")
    if differing:
        sys.exit(f"{differing} gates differ from their simulation.")


if __name__ == "__main__":
    main()
