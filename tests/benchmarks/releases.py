"""How long do `release` and `verify` take after many releases?

    python -m tests.benchmarks.releases WORK [--releases N]

It first makes that many releases in WORK, by the gate's own steps but with the trials of one real gate.
That takes some minutes, once.
"""

import argparse
import json
import os
import shutil
import statistics
from dataclasses import replace
from pathlib import Path

from selfrelease.audit.history import History
from selfrelease.blueprint.project import Project
from selfrelease.git.repository import Repository
from selfrelease.release.candidate import Candidate
from selfrelease.release.promotion import apply
from selfrelease.release.proposal import make_candidate
from tests.benchmarks.workloads import selfrelease
from tests.support.knowledge_base import BENCHMARK_IDENTITY, DOUBLE, DOUBLE_CASES, KnowledgeBase

REPEATS = 3


def version(number):
    return {"functions/double.py": f"{DOUBLE}# {number}\n"}


def make_history(folder, count):
    """Each release leaves an intent, so the tree grows by a file."""
    kb = KnowledgeBase.create(folder)
    kb.commit({**version(0), "evals/cases/double.jsonl": DOUBLE_CASES})
    kb.gate(kb.candidate(version(1), "refactor"))
    kb.git("switch", "-q", "--detach")
    project = Project.open(Repository(folder))
    real = History(project).records[0].verdict
    for number in range(2, count + 1):
        tip, main = project.blueprint_on_main("demo")
        branch = make_candidate(
            project, tip, main.with_files(version(number)), real.intent, f"change-{number}"
        )
        each = Candidate.pin(project, branch)
        apply(each, replace(real, branch=branch, commit=each.commit, base=each.base, tree=each.tree))
    kb.git("switch", "-q", "main")
    kb.git("gc", "-q")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("work", type=lambda path: Path(path).resolve())
    parser.add_argument("--releases", type=int, default=1000)
    given = parser.parse_args()
    os.environ |= BENCHMARK_IDENTITY
    history, copy = given.work / str(given.releases), given.work / "copy"
    if not history.exists():
        given.work.mkdir(parents=True, exist_ok=True)
        make_history(history, given.releases)
    shutil.rmtree(copy, ignore_errors=True)
    kb, seconds = KnowledgeBase(shutil.copytree(history, copy)), {"verify": [], "log": [], "release": []}
    for _ in range(REPEATS):
        seconds["verify"].append((done := selfrelease(copy, "verify", "--json")).seconds)
        assert json.loads(done.out)["releases"] == given.releases
    for number in range(1, REPEATS + 1):
        assert kb.gate("--check", kb.pull_request(version(-number))).code == 0
        kb.merge("request")
        seconds["log"].append(selfrelease(copy, "log").seconds)
        seconds["release"].append((done := selfrelease(copy, "release", "--json")).seconds)
        made = json.loads(done.out)
        assert (made["releases"], made["usage"]["runs"]) == ([f"demo/v{given.releases + number}"], 0)
    for command, times in seconds.items():
        print(f"{command}: {statistics.median(times):.2f} s")


if __name__ == "__main__":
    main()
