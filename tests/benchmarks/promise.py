"""Wrong verdicts over drawn histories of `run` and `gate`, through the real CLI, cache, proxy and sandbox.

    python -m tests.benchmarks.promise [--histories 12]

Where agent and judge are steady no verdict may be wrong, with or without outages. Under noise, wrong
verdicts must keep to the stated rates. On a miss it prints the histories that led there, and exits with 1.
"""

import argparse
import itertools
import multiprocessing
import sys
import tempfile
from pathlib import Path

from tests.support.histories import CONDITIONS, RIGHT, broken_promises, play

CANDIDATES = 5


def cell(gates):
    held, wrong = sum(gate.outcome == "hold" for gate in gates), sum(gate.wrong for gate in gates)
    return f"{wrong} of {len(gates)} ({held} held)"


def one_history(condition, number):
    with tempfile.TemporaryDirectory() as scratch:
        return play(Path(scratch), condition, number, CANDIDATES)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--histories", type=int, default=12, metavar="N", help="for each condition")
    numbers = range(parser.parse_args().histories)
    with multiprocessing.Pool() as pool:
        gates = {
            condition: [
                *itertools.chain(*pool.starmap(one_history, [(condition, each) for each in numbers], 1))
            ]
            for condition in CONDITIONS
        }

    print(
        "| wrong verdicts, by truth |", " | ".join(CONDITIONS), "|\n" + "|---" * (len(CONDITIONS) + 1) + "|"
    )
    for truth in RIGHT:
        cells = (cell([gate for gate in each if gate.truth == truth]) for each in gates.values())
        print(f"| {truth} |", " | ".join(cells), "|")
    print("| all |", " | ".join(map(cell, gates.values())), "|", flush=True)
    if missed := [story for condition, each in gates.items() for story in broken_promises(condition, each)]:
        sys.exit("\n\n".join([*missed, f"{len(missed)} of the verdicts broke the promise."]))


if __name__ == "__main__":
    main()
