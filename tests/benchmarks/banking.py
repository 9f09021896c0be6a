"""Does `evolve` improve a classifier, and what does the gate add?

    python -m tests.benchmarks.banking DATA WORK [ARM ...]

DATA holds banking-train.jsonl and banking-holdout.jsonl. The model comes from OPENAI_BASE_URL and
SELFRELEASE_MODEL. Each arm keeps its state in WORK, so the same command resumes. The arm `gepa` needs
`pip install gepa==0.1.4`, and gets as many calls as `exact` used.
"""

import argparse
import contextlib
import json
import os
from dataclasses import replace
from pathlib import Path
from unittest import mock

from selfrelease.blueprint.project import Project
from selfrelease.cli.console import ConsoleProgress
from selfrelease.git.repository import Repository
from selfrelease.proposers.agentdevel.attempts import EarlierAttempts
from selfrelease.proposers.agentdevel.diagnose import _by_plain_counts
from selfrelease.proposers.agentdevel.evolve import PAUSES, ROUNDS, Evolution
from selfrelease.proposers.agentdevel.propose import Task
from selfrelease.release.holdout import run_holdout
from selfrelease.report.rounds import round_lines
from selfrelease.runner.session import Options, Session
from selfrelease.runner.symptoms import Labeller
from tests.benchmarks.function_tasks import SMALL_MODEL
from tests.support.knowledge_base import BENCHMARK_IDENTITY, KnowledgeBase, invoke

NAMES_ONLY = """
def names_only(output, case):
    return [label for label in {labels!r} if label in output.lower()] == [case["expected"]]
"""
COLUMNS = ("start", "holdout", "releases", "discards", "regressions released", "calls", "minutes", "stop")


@contextlib.contextmanager
def without_the_gate():
    """Every candidate is released. The first pass still runs, to count what that breaks."""

    with (
        mock.patch("selfrelease.decision.decide._suspects", return_value=[]),
        mock.patch("selfrelease.decision.decide._other_steps", return_value=("fixes", [])),
        mock.patch("selfrelease.release.marks.Marker._mark_targets", return_value=False),
        mock.patch("selfrelease.decision.rules.Rules.reasons", return_value=[]),
    ):
        yield


def without_the_script():
    def counts(session, main, observed, previous_script):
        return _by_plain_counts(observed, "The script is switched off.")

    return mock.patch("selfrelease.proposers.agentdevel.propose.diagnose", counts)


def with_a_sighted_critic():
    blind = Labeller.critic_input

    def sighted(labeller, case, trial):
        seen, blueprint = blind(labeller, case, trial), labeller._harness.evals
        source = {path: blueprint.text(path) for path in ("prompts/system.md", "prompts/examples.jsonl")}
        return replace(seen, steps=(*source.items(), *seen.steps))

    return mock.patch.object(Labeller, "critic_input", sighted)


ARMS = {
    "exact": ("exact", contextlib.nullcontext),
    "names": ("names_only", contextlib.nullcontext),
    "names-no-gate": ("names_only", without_the_gate),
    "names-no-script": ("names_only", without_the_script),
    "names-sighted-critic": ("names_only", with_a_sighted_critic),
}
USUAL_ARMS = ("exact", "names", "names-no-gate", "gepa")


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def labels_of(data):
    return sorted({row["expected"] for row in rows_of(data / "banking-train.jsonl")})


def start_prompt(data):
    return "Classify the customer's message as one of: " + ", ".join(labels_of(data))


def knowledge_base(data, folder, scorer, prompt):
    if not (folder / "blueprints/demo/evals/holdout").exists():
        folder.mkdir(parents=True, exist_ok=True)
        cases = data / "banking-train.jsonl"
        invoke("-C", folder, "init", "demo", "--template", "prompt", "--cases", cases, "--scorer", scorer)
        files = {
            "/selfrelease.yaml": SMALL_MODEL,
            "blueprint.yaml": "parameters: {temperature: 0}\n",
            "prompts/system.md": (prompt + "\n").encode(),
            "evals/scorers.py": NAMES_ONLY.format(labels=labels_of(data)),
            "evals/holdout/banking.jsonl": (data / "banking-holdout.jsonl").read_bytes(),
        }
        KnowledgeBase(folder).commit(files, "Start from the bare prompt")
    return Project.open(Repository(folder))


def holdout_score(project):
    with Session(project, Options(), ConsoleProgress()) as session:
        return int(run_holdout(session, *project.blueprint_on_main(None)).score.passed)


def show_round(attempt):
    lines = round_lines(attempt.plan.round, attempt.verdict, attempt.plan.edits, attempt.plan.usage)
    print("\n".join(line.plain for line in lines), flush=True)


def evolve(project, ended):
    """A run that has stopped would start anew, so its end is kept beside it."""
    if not ended.exists():
        with Session(project, Options(), ConsoleProgress()) as session:
            stop = Evolution(session, Task(attempts=ROUNDS), show_round).run()
        if stop.code in PAUSES:
            raise SystemExit(f"Paused: {stop.message}")
        ended.write_text(stop.code)
    rounds = EarlierAttempts(project, "demo").latest_run()
    released = [each.flips for each in rounds if each.verdict.outcome == "promote"]
    spent = [usage for each in rounds for usage in (each.plan.usage, each.verdict.usage)]
    return {
        "releases": len(released),
        "discards": len(rounds) - len(released),
        "regressions released": sum(case.direction < 0 for flips in released for case in flips.cases),
        "calls": sum(usage.model_calls for usage in spent),
        "minutes": round(sum(usage.seconds for usage in spent) / 60),
        "stop": ended.read_text(),
    }


def measure(arm, data, work, calls=None):
    saved = work / f"{arm}.json"
    if saved.exists():
        return json.loads(saved.read_text())
    if arm == "gepa":
        from tests.benchmarks.gepa_peer import optimise

        scorer, calls = "exact", calls or measure("exact", data, work)["calls"]
        prompt, figures = optimise(
            start_prompt(data), rows_of(data / "banking-train.jsonl"), calls, work / "gepa-calls"
        )
        project = knowledge_base(data, work / arm, scorer, prompt)
    else:
        scorer, switch = ARMS[arm]
        project = knowledge_base(data, work / arm, scorer, start_prompt(data))
        with switch():
            figures = evolve(project, work / f"{arm}.stop")
    figures["holdout"] = holdout_score(project)
    figures["start"] = holdout_score(
        knowledge_base(data, work / f"start-{scorer}", scorer, start_prompt(data))
    )
    saved.write_text(json.dumps(figures))
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("arms", nargs="*", help=f"of {', '.join(ARMS)}, gepa")
    parser.add_argument("--gepa-calls", type=int, help="GEPA's budget, so that `exact` need not run first")
    given = parser.parse_args()
    data, work = given.data.resolve(), given.work.resolve()
    # One cache for all arms. Only the first to run pays for all of its calls.
    os.environ["SELFRELEASE_CACHE"] = str(work / "cache")
    os.environ |= BENCHMARK_IDENTITY
    results = {arm: measure(arm, data, work, given.gepa_calls) for arm in given.arms or USUAL_ARMS}
    print("| arm |", " | ".join(COLUMNS), "|\n" + "|---" * (len(COLUMNS) + 1) + "|")
    for arm, figures in results.items():
        print(f"| {arm} |", " | ".join(str(figures.get(column, "")) for column in COLUMNS), "|")


if __name__ == "__main__":
    main()
