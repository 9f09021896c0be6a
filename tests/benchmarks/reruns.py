"""Does `compare` see a change between real reruns of one agent, where there is none?

    python -m tests.benchmarks.reruns FOLDER

FOLDER has a result file for each run. Every way to give some of them to each side is compared.
"""

import itertools
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from tests.support.knowledge_base import invoke


def compared(runs, sides):
    """Each run is the base's (0), the candidate's (1) or unused. Says too whether a change is confirmed."""
    with tempfile.TemporaryDirectory() as scratch:
        for run, side in zip(runs, sides, strict=True):
            Path(scratch, str(side)).mkdir(exist_ok=True)
            shutil.copy(run, Path(scratch, str(side)))
        safe, gains = (
            invoke("-C", scratch, "compare", 0, 1, "--json", "--kind", kind) for kind in ("refactor", "fix")
        )
    flips = len(safe.flips["fixed"] + safe.flips["regressed"])
    at_face_value = f"nothing confirmed {flips} flip" in "".join(safe.json["warnings"])
    return safe.verdict[0], not at_face_value and bool(flips or "drift" in safe.verdict or gains.code == 0)


if __name__ == "__main__":
    runs, results = sorted(Path(sys.argv[1]).iterdir()), defaultdict(list)
    for sides in itertools.product((0, 1, None), repeat=len(runs)):
        if 0 in sides and 1 in sides:
            results[sides.count(0), sides.count(1)].append(compared(runs, sides))
    for (base, candidate), splits in sorted(results.items()):
        outcomes, confirmed = zip(*splits, strict=True)
        print(
            f"{base} against {candidate}: {sum(confirmed)} of {len(splits)} confirm a change;",
            dict(Counter(outcomes)),
        )
