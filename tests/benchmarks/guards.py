"""What do the guards against leaks cost, and how often does the credential check raise a false alarm?

python -m tests.benchmarks.guards [FOLDER ...]

Each FOLDER is searched for credentials, as if a candidate added all of it.
"""

import contextlib
import os
import random
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from selfrelease.blueprint.credential_check import CredentialCheck
from selfrelease.core.scrubber import Scrubber
from selfrelease.git.repository import Repository
from tests.benchmarks.workloads import SLUG, SLUG_AGAIN, slug_cases
from tests.support.credentials import credential, drawn
from tests.support.knowledge_base import BENCHMARK_IDENTITY, KnowledgeBase

CASES = 10_000
GUARDS = [(Scrubber, "add"), (Scrubber, "scrub"), (Scrubber, "mask"), (CredentialCheck, "in_commits")]
PIECES = {
    "prose": lambda chance: "The order was sent on Monday, and should arrive within three days. ",
    "hashes": lambda chance: f'"sha256": "{chance.randbytes(32).hex()}", ',
    "credentials": lambda chance: credential(seed=chance.random()) + " ",
    "near misses": lambda chance: "-----BEGIN PRIVATE KEY----- ://a:b sk-A1-eyJA1-xoxb-1-" * 3 + " ",
    "one long word": lambda chance: drawn(chance, 50),
}


def share_of_a_gate(folder):
    """The time spent in the guards is added up, since two whole gates differ by more than that."""
    kb, spent = KnowledgeBase.create(folder / "kb"), []
    kb.commit(
        {"blueprint.yaml": "entry: slug:slug", "slug.py": SLUG, "evals/cases/a.jsonl": slug_cases(CASES)}
    )
    branch = kb.candidate({"slug.py": SLUG_AGAIN}, "refactor")

    def timing(guard):
        clock = time.perf_counter if guard.__name__ == "in_commits" else time.thread_time  # it waits for git

        def timed(*arguments):
            started = clock()
            result = guard(*arguments)
            spent.append(clock() - started)
            return result

        return timed

    with contextlib.ExitStack() as patches:
        for owner, name in GUARDS:
            patches.enter_context(mock.patch.object(owner, name, timing(getattr(owner, name))))
        started = time.monotonic()
        assert kb.gate(branch).verdict == ["promote"]
        seconds = time.monotonic() - started
    print(f"guards: {sum(spent):.2f} s of a gate of {seconds:.1f} s, or {sum(spent) / seconds:.1%}")


def scrubbing_rates():
    scrubber = Scrubber()
    scrubber.add("OPENAI_API_KEY", os.environ["OPENAI_API_KEY"])
    scrubber.scrub(credential())
    for name, piece in PIECES.items():
        chance, rates = random.Random(name), []
        for megabytes in (1, 4, 16):
            count = (megabytes << 20) // len(piece(chance))
            text, started = "".join(piece(chance) for _ in range(count)), time.process_time()
            scrubber.scrub(text)
            rates.append(f"{1000 * (time.process_time() - started) / megabytes:.0f}")
        print(f"scrubbing {name}: {', '.join(rates)} ms a MB, at 1, 4 and 16 MB", flush=True)


def alarms_in(folder, check):
    files = [path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    alarms = [each for path in files for each in check.in_files({str(path): path.read_bytes()})]
    size = sum(path.stat().st_size for path in files) >> 20
    print(f"{folder.name}: {len(alarms)} in {len(files):,} files of {size} MB", *alarms, sep="\n  ")


if __name__ == "__main__":
    os.environ |= {**BENCHMARK_IDENTITY, "OPENAI_API_KEY": credential("openai")}
    with tempfile.TemporaryDirectory() as scratch:
        share_of_a_gate(Path(scratch))
        scrubbing_rates()
        for name in sys.argv[1:]:
            alarms_in(Path(name), CredentialCheck(Repository(Path(scratch, "kb"))))
