"""Does a gate survive SIGKILL at any moment?

python -m tests.benchmarks.kills [MOMENTS]
"""

import itertools
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.benchmarks.workloads import selfrelease
from tests.support import kills
from tests.support.knowledge_base import BENCHMARK_IDENTITY

ENDINGS = {False: "before main moved", True: "after main moved", None: "too late, and drawn again"}


def one_kill(seed, seconds):
    with tempfile.TemporaryDirectory() as scratch:
        when = kills.moment(seed, seconds)
        print(f"seed {seed}: {when}", file=sys.stderr)
        return when, kills.kill_and_rerun(kills.prepare(Path(scratch, "kb")), when)


def main(moments):
    os.environ |= BENCHMARK_IDENTITY
    with tempfile.TemporaryDirectory() as scratch:
        seconds = selfrelease(kills.prepare(Path(scratch, "timed")).folder, "gate", "rc/change").seconds
    endings, seeds = Counter(), itertools.count()
    with ProcessPoolExecutor() as pool:
        while missing := moments - endings[True] - endings[False]:
            # Gates that share the machine take longer than the one that was timed.
            for when, ending in pool.map(
                one_kill, itertools.islice(seeds, missing), [seconds * 1.3] * missing
            ):
                endings[ending] += 1
                endings["inside the ref transaction"] += when in kills.STAGES
    print(
        "Every check held.",
        ", ".join(f"{count} {ENDINGS.get(name, name)}" for name, count in endings.items()),
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
