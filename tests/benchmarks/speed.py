"""How long does a whole gate take, with a cold cache, beside one run of each peer?

python -m tests.benchmarks.speed PEERS [ROW ...] [--repeats 3] [--without promptfoo]

The peers are installed into the folder PEERS, with pip, micromamba and npm.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from tests.benchmarks import workloads
from tests.support.knowledge_base import BENCHMARK_IDENTITY
from tests.support.scripted_model import ScriptedModel

CASES, MODEL_CASES, DELAY_SECONDS = 10_000, 500, 0.1
QUICK = ["--quick"]
A_TENTH = "'Be very brief.' if text.endswith('0') else 'Be brief.'"


def rows(peers):
    return {
        "case": {
            "gate": partial(workloads.gate_slug, count=CASES, isolation="case"),
            "gate --quick": partial(workloads.gate_slug, count=CASES, isolation="case", flags=QUICK),
            "pytest": partial(peers.pytest, count=CASES),
            "promptfoo": partial(peers.promptfoo, count=CASES, with_model=False),
        },
        "worker": {
            "gate": partial(workloads.gate_slug, count=CASES, isolation="worker"),
            "gate --quick": partial(workloads.gate_slug, count=CASES, isolation="worker", flags=QUICK),
            "pydantic-evals": partial(peers.evals, count=CASES, with_model=False),
        },
        "model": {
            "gate": partial(workloads.gate_prompt, count=MODEL_CASES),
            "gate --quick": partial(workloads.gate_prompt, count=MODEL_CASES, flags=QUICK),
            "gate-sdk --quick": partial(workloads.gate_sdk, count=MODEL_CASES),
            "pydantic-evals": partial(peers.evals, count=MODEL_CASES, with_model=True),
            "promptfoo": partial(peers.promptfoo, count=MODEL_CASES, with_model=True),
        },
        "tenth": {"gate --quick": partial(workloads.gate_sdk, count=MODEL_CASES, change=A_TENTH, warm=True)},
        "start": {
            "gate": lambda folder: workloads.selfrelease(folder, "--help"),
            "pytest": lambda folder: workloads.timed(
                [peers.python("pytest"), "-m", "pytest", "--version"], folder
            ),
        },
    }


def slow_answer(request):
    time.sleep(DELAY_SECONDS)
    return "ok"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("peers", type=lambda path: workloads.Peers(Path(path).resolve()))
    parser.add_argument("rows", nargs="*", help="of case, worker, model, tenth, start")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--without", action="append", default=[], metavar="TOOL")
    given = parser.parse_args()
    model = ScriptedModel()
    model.script = slow_answer
    os.environ |= {**BENCHMARK_IDENTITY, "OPENAI_BASE_URL": model.url, "SELFRELEASE_MODEL": "scripted"}
    os.environ.pop("SELFRELEASE_CACHE", None)
    for row in given.rows or rows(given.peers):
        tools = {name: run for name, run in rows(given.peers)[row].items() if name not in given.without}
        timings = {name: [] for name in tools}
        for _ in range(given.repeats):  # in turns, so that a busy spell hits all tools alike
            for name, run in tools.items():
                with tempfile.TemporaryDirectory() as folder:
                    timings[name].append(run(Path(folder)))
        for name, each in timings.items():
            seconds = [timing.seconds for timing in each]
            spread = f"{statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"
            calls = (
                f", {json.loads(each[0].out)['usage']['model_calls']} calls" if each[0].out[:1] == "{" else ""
            )
            print(f"{row}, {name}: {spread}{calls}", flush=True)


if __name__ == "__main__":
    main()
