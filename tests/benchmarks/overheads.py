"""What do the proxy and a built environment add, and how large is the installed package?

python -m tests.benchmarks.overheads [proxy] [environment] [size]

The last two download packages.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from uv import find_uv_bin

from tests.benchmarks.workloads import selfrelease
from tests.support.agents import ASK, agent
from tests.support.knowledge_base import BENCHMARK_IDENTITY, KnowledgeBase
from tests.support.machine import ROOT
from tests.support.scripted_model import ScriptedModel

CALLS, REPEATS = 500, 5
TIMED_CALLS = f"""
import statistics, time
def answer(_):
    seconds = []
    for number in range({CALLS}):
        started = time.perf_counter()
        ask(number, "A rule of the prompt. " * 100)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)
"""
PYPROJECT = """
[project]
name = "agent"
version = "1"
requires-python = ">=3.11"
dependencies = ["langgraph", "langchain-openai", "requests"]
"""


def proxy(folder):
    """The same client makes the same calls, directly and from the sandbox. The server answers at once."""
    model = ScriptedModel()
    os.environ |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "the-benchmarks-own-key"}
    kb = KnowledgeBase.create(folder / "kb")
    agent(kb, TIMED_CALLS, settings=f"max_calls_per_case: {CALLS}")
    direct = float(subprocess.check_output([sys.executable, "-c", f"{ASK}{TIMED_CALLS}print(answer(0))"]))
    [case] = json.loads(selfrelease(kb.folder, "run", "--json").out)["cases"]
    model.close()
    return f"{1000 * direct:.2f} ms directly, {1000 * case['output']:.2f} ms through the proxy"


def environment(folder):
    """One case is run on this Python, and on the built environment of a real uv.lock."""
    kb = KnowledgeBase.create(folder / "kb")
    kb.write({"/pyproject.toml": PYPROJECT})
    subprocess.run([find_uv_bin(), "lock", "-q", "--python", sys.executable], cwd=kb.folder, check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "bare"], check=True)
    medians = []
    for settings in (f"python: {folder}/bare/bin/python", "dependencies: uv.lock"):
        agent(
            kb, "answer = lambda n: 'ok'", settings=f"network: true\n{settings}"
        )  # so that no trial is cached
        first, *later = (selfrelease(kb.folder, "run").seconds for _ in range(1 + REPEATS))
        medians.append(statistics.median(later))
    packages = kb.path("/uv.lock").read_text().count("[[package]]")
    return (
        f"{medians[0]:.2f} s with none, {medians[1]:.2f} s with {packages} packages, built in {first:.0f} s"
    )


def size(folder):
    """All that pip adds to a new virtual environment, bytecode included."""

    def megabytes():
        return sum(path.lstat().st_size for path in folder.rglob("*")) / 1e6

    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    before = megabytes()
    subprocess.run([folder / "bin/pip", "install", "-q", ROOT], check=True, capture_output=True)
    return f"{megabytes() - before:.0f} MB"


def main():
    rows = {each.__name__: each for each in (proxy, environment, size)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(rows)}")
    os.environ |= BENCHMARK_IDENTITY
    for name in parser.parse_args().rows or rows:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{name}: {rows[name](Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
