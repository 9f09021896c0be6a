"""How often is a released function right, and what do the tests add?

    python -m tests.benchmarks.functions WORK [--mbpp FILE] [--arm ARM ...]

The model comes from OPENAI_BASE_URL and SELFRELEASE_MODEL. The same command resumes from WORK.
"""

import argparse
import contextlib
import json
import os
import shutil
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from unittest import mock

from selfrelease.blueprint.project import Project
from selfrelease.core.cache import Cache
from selfrelease.core.errors import NoCandidateError
from selfrelease.core.keys import key_of
from selfrelease.git.repository import Repository
from selfrelease.llm.engine import UnusableReplyError
from selfrelease.llm.replies import Content
from selfrelease.proposers.selfevolve.coverage import Coverage
from selfrelease.proposers.selfevolve.pipeline import ITERATIONS, Accepted, Pipeline, RejectedError
from selfrelease.proposers.selfevolve.propose import propose_function
from selfrelease.proposers.selfevolve.requirement import Request
from selfrelease.proposers.selfevolve.roles import Review
from selfrelease.release.gate import gate
from selfrelease.release.grants import Grants
from selfrelease.runner.progress import Progress
from selfrelease.runner.session import Options, Session
from tests.benchmarks.function_tasks import SMALL_MODEL, mbpp_tasks, own_tasks
from tests.support.knowledge_base import BENCHMARK_IDENTITY, KnowledgeBase

TEST_TASKS = 20
COLUMNS = ("tasks", "released", "right", "iterations", "calls", "tokens", "seconds")


@contextlib.contextmanager
def without_tests_first():
    """The paper's ablation: no tests before the code, and no intermediate adjudicator."""
    review, write_tests = Pipeline._review, Pipeline._write_tests

    def unit_tests_only(pipeline, *later):
        return write_tests(pipeline, *later) if later else None

    def final_only(pipeline, shape, source):
        return review(pipeline, shape, source) if shape is Review else (None, [])

    with (
        mock.patch.object(Pipeline, "_write_tests", unit_tests_only),
        mock.patch.object(Pipeline, "_review", final_only),
    ):
        yield


def resampling():
    """The baseline: as many drafts, each with no feedback. The first to pass the example is released."""

    def run(pipeline):
        examples = pipeline._tests.all
        for iteration in range(1, ITERATIONS + 1):
            pipeline._say("Writing the code")
            with contextlib.suppress(UnusableReplyError):
                source = pipeline._roles.write_code([], None)
                if pipeline.bench.passes(source, examples):
                    return Accepted(source, examples, [], iteration, Coverage(0, []))
        raise RejectedError("No draft passes the example.")

    return mock.patch.object(Pipeline, "_run", run)


ARMS = {"whole": contextlib.nullcontext, "no-tests": without_tests_first, "resampling": resampling}


class KeptReplies:
    """The nth reply to a request is asked for once. So a run resumes in mid-task, and the arms are paired."""

    def __init__(self, engine, cache, run):
        self._engine, self._send, self._cache, self._run = engine, engine._complete, cache, run
        self._times, self.spent = Counter(), Counter()

    def __call__(self, role, messages, parameters):
        request = key_of(self._run, self._engine.model(role), messages, parameters)
        self._times[request] += 1
        key, started = key_of(request, self._times[request]), time.monotonic()
        if not self._cache.get(key):
            content = self._send(role, messages, parameters)
            self._cache.put(key, json.dumps([asdict(content), time.monotonic() - started]).encode())
        fields, seconds = json.loads(self._cache.get(key))
        content = Content(**fields)
        self.spent.update(
            calls=1, tokens=sum(content.tokens or ()), seconds=seconds - (time.monotonic() - started)
        )
        return content


class Iterations(Progress):
    """Counted as they start, since a task can be given up before its last one."""

    count = 0

    def say(self, message):
        self.count += message.startswith("Writing the code")


def attempt(task, folder, cache, run, config):
    saved = folder.with_suffix(".json")
    if saved.exists():
        return json.loads(saved.read_text())
    shutil.rmtree(folder, ignore_errors=True)
    task.start(folder, config)
    figures, iterations = {"tasks": 1, "released": False}, Iterations()
    with Session(Project.open(Repository(folder)), Options(), iterations) as session:
        replies = KeptReplies(session.engine, cache, run)
        with mock.patch.object(session.engine, "_complete", replies), contextlib.suppress(NoCandidateError):
            proposed = propose_function(session, Request.of(task.request, task.name, task.examples))
            figures["released"] = gate(session, proposed.branch, Grants()).outcome == "promote"
        replies.spent["seconds"] += session.usage().seconds
    is_right = figures["released"] and task.is_solved_in(KnowledgeBase(folder))
    figures |= {"right": is_right, "iterations": iterations.count, **replies.spent}
    saved.write_text(json.dumps(figures))
    print(folder.parent.name, task.name, figures, flush=True)
    return figures


def measure(arm, tasks, given, cache):
    (given.work / arm).mkdir(parents=True, exist_ok=True)
    attempts = [
        (task, given.work / arm / f"{task.key}-{run}", cache, run, SMALL_MODEL * given.small_model)
        for run in range(given.runs)
        for task in tasks
    ]
    totals = defaultdict(Counter)
    with ARMS[arm](), ThreadPoolExecutor(given.at_once) as pool:
        for (task, *_), figures in zip(
            attempts, pool.map(lambda each: attempt(*each), attempts), strict=True
        ):
            totals[task.kind].update(figures)
    return totals


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("work", type=lambda path: Path(path).resolve())
    parser.add_argument("--mbpp", type=Path, help=f"also run the first {TEST_TASKS} tasks of this file")
    parser.add_argument("--tune", type=int, metavar="N", help="take the N tasks after those in their place")
    parser.add_argument("--kind", action="append", help="only mbpp, integration, composition or data")
    parser.add_argument("--task", action="append", help="only the function of this name")
    parser.add_argument("--small-model", action="store_true", help="for a model that reads 8,192 tokens")
    parser.add_argument("--arm", action="append", choices=ARMS)
    parser.add_argument("--runs", type=int, default=1, help="of each task; the paper has 5")
    parser.add_argument("--at-once", type=int, default=4)
    given = parser.parse_args()
    os.environ |= BENCHMARK_IDENTITY
    public = list(mbpp_tasks(given.mbpp)) if given.mbpp else []
    tasks = [*(public[TEST_TASKS:][: given.tune] if given.tune else public[:TEST_TASKS]), *own_tasks()]
    tasks = [task for task in tasks if not given.kind or task.kind in given.kind]
    tasks = [task for task in tasks if not given.task or task.name in given.task]
    with contextlib.closing(Cache(given.work / "replies")) as cache:
        results = {arm: measure(arm, tasks, given, cache) for arm in given.arm or ARMS}
    print("| arm | kind |", " | ".join(COLUMNS), "|\n" + "|---" * (len(COLUMNS) + 2) + "|")
    for arm, totals in results.items():
        for kind, total in totals.items():
            means = [f"{total[column] / total['tasks']:,.1f}" for column in COLUMNS[3:]]
            print(
                f"| {arm} | {kind} |",
                " | ".join([*(str(+total[column]) for column in COLUMNS[:3]), *means]),
                "|",
            )


if __name__ == "__main__":
    main()
