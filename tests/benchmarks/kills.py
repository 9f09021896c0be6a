"""Does a gate survive SIGKILL at any moment?

python -m tests.benchmarks.kills [MOMENTS]
"""

import os
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.benchmarks.workloads import selfrelease
from tests.support import kills
from tests.support.knowledge_base import BENCHMARK_IDENTITY

ENDINGS = {False: "before main moved", True: "after main moved", None: "too late, and drawn again"}


def main(moments):
    os.environ |= BENCHMARK_IDENTITY
    endings, seed = Counter(), 0
    with tempfile.TemporaryDirectory() as scratch:
        seconds = selfrelease(kills.prepare(Path(scratch, "timed")).folder, "gate", "rc/change").seconds
        while endings[True] + endings[False] < moments:
            folder, when = Path(scratch, str(seed)), kills.moment(seed, seconds)
            print(f"seed {seed}: {when}", file=sys.stderr)
            endings[kills.kill_and_rerun(kills.prepare(folder), when)] += 1
            endings["inside the ref transaction"] += when in kills.STAGES
            shutil.rmtree(folder)
            seed += 1
    print(
        "Every check held.",
        ", ".join(f"{count} {ENDINGS.get(name, name)}" for name, count in endings.items()),
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
