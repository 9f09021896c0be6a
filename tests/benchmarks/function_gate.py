"""How long does a whole gate of a small function take, with a cold cache?

python -m tests.benchmarks.function_gate [--cases 1000] [--repeats 5]
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.knowledge_base import BENCHMARK_IDENTITY, DOUBLE, DOUBLE_WITH_A_BUG, KnowledgeBase


def timed_gate(folder, cases):
    kb = KnowledgeBase.create(folder)
    rows = [
        {"id": str(n), "function": "double", "args": [n], "expected": 2 * n} for n in range(-3, cases - 3)
    ]
    kb.commit({"functions/double.py": DOUBLE_WITH_A_BUG, "evals/cases/double.jsonl": rows})
    branch = kb.candidate({"functions/double.py": DOUBLE})
    started = time.monotonic()
    out, err = kb.spawn("gate", "--json", branch).communicate()
    seconds = time.monotonic() - started
    flips = json.loads(out)["blueprints"]["demo"]
    assert (flips["fixed"], flips["stable_pass"]) == (["-1", "-2", "-3"], cases - 3), err
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    os.environ |= BENCHMARK_IDENTITY
    with tempfile.TemporaryDirectory() as scratch:
        times = [timed_gate(Path(scratch, str(repeat)), given.cases) for repeat in range(given.repeats)]
    spread = f"{min(times):.1f} to {max(times):.1f}"
    print(f"{given.cases:,} cases: median {statistics.median(times):.1f} s ({spread})")


if __name__ == "__main__":
    main()
