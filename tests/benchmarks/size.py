"""Do time and memory stay in bounds with many cases, releases and functions?

python -m tests.benchmarks.size [cases] [history]
"""

import json
import os
import statistics
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from selfrelease.audit import record
from selfrelease.audit.history import History
from selfrelease.audit.messages import audit_message, release_message
from selfrelease.blueprint.project import Project
from selfrelease.git.repository import Repository
from tests.benchmarks.workloads import gate_slug, selfrelease
from tests.support.knowledge_base import (
    BENCHMARK_IDENTITY,
    DOUBLE_CASES,
    DOUBLE_WITH_A_BUG,
    FIX,
    KnowledgeBase,
)
from tests.support.tools import descriptor

RELEASES = 1000
REPEATS = 3
COMMITTER = "benchmark <benchmark@selfrelease.invalid>"


def many_cases(folder):
    for count in (10_000, 100_000):
        (folder / str(count)).mkdir()
        timing = gate_slug(folder / str(count), count, "worker")
        print(f"{count:,} cases: {timing.seconds:.1f} s, {timing.peak_mb:.0f} MB", flush=True)


def long_history(folder):
    kb = KnowledgeBase.create(folder / "kb")
    kb.commit({"functions/double.py": DOUBLE_WITH_A_BUG, "evals/cases/double.jsonl": DOUBLE_CASES})
    kb.gate(kb.candidate(FIX))
    _repeat_the_release(kb)
    for command, key in ((["log"], "decisions"), (["blame", "negative"], "events")):
        assert len(json.loads(selfrelease(kb.folder, *command, "--json").out)[key]) == RELEASES
        times = [selfrelease(kb.folder, *command).seconds for _ in range(REPEATS)]
        print(f"{command[0]}: {statistics.median(times):.2f} s")
    gates = []
    for number in range(REPEATS):
        branch = kb.candidate(
            {"functions/double.py": f"def double(n):\n    return n + n  # {number}\n"},
            "refactor",
            str(number),
        )
        gates.append(selfrelease(kb.folder, "gate", branch, "--json"))
        assert json.loads(gates[-1].out)["releases"] == [f"demo/v{RELEASES + 1 + number}"]
    print(f"gate of 3 cases: {statistics.median(each.seconds for each in gates):.2f} s")


def _repeat_the_release(kb):
    """Copies of a real release and its record, each adding a tool. Gating them all would take an hour."""
    repository = Repository(kb.folder)
    verdict, stream = History(Project.open(repository)).records[0].verdict, []

    def commit(branch, message, files, number):
        stream.append(f"commit refs/heads/{branch}\ncommitter {COMMITTER} {number} +0000\n".encode())
        stream.append(
            _data(message.encode()) + (f"from refs/heads/{branch}^0\n".encode() if number == 2 else b"")
        )
        stream.extend(
            f"M 100644 inline {path}\n".encode() + _data(content) for path, content in files.items()
        )

    for number in range(2, RELEASES + 1):
        name, copy = f"f{number}", replace(verdict, releases=[f"demo/v{number}"])
        files = {
            f"functions/{name}.py": f"def {name}():\n    return {number}\n",
            f"tools/{name}.json": descriptor(name, f"Gives {number}."),
            f"intents/{name}.yaml": f"kind: feature\nsummary: Add {name}\n",
        }
        commit(
            "main",
            release_message(copy),
            {f"blueprints/demo/{path}": text.encode() for path, text in files.items()},
            number,
        )
        stream.append(f"reset refs/tags/demo/v{number}\nfrom refs/heads/main\n".encode())
        commit("selfrelease/audit", audit_message(copy, []), dict(record.files_of(copy)), number)
    repository.run("fast-import", "--quiet", stdin=b"".join(stream))
    kb.git("reset", "-q", "--hard")


def _data(content):
    return b"data %d\n%s\n" % (len(content), content)


if __name__ == "__main__":
    os.environ |= BENCHMARK_IDENTITY
    parts = {"cases": many_cases, "history": long_history}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
