"""The results of `selfrelease run`, for a person and as JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from rich.text import Text

from selfrelease.report.terminal import CASES_IN_FULL, VALUE_CHARACTERS
from selfrelease.report.text import one_line, rate_of, shown_value
from selfrelease.runner.runner import Runner
from selfrelease.scoring.scorer import Result


def results_json(results: Sequence[Result]) -> list[dict[str, Any]]:
    return [
        {
            "id": result.case.id,
            "passed": None if result.fault else result.passed,
            "output": result.run.output,
            "error": result.fault or (result.run.failure.message if result.run.failure else None),
            "remark": result.remark or None,
            "author": result.case.author,
            "tags": result.case.tags,
            "tokens": result.run.tokens,
            "seconds": round(result.run.seconds, 4),
        }
        for result in results
    ]


def passed_of(results: Sequence[Result]) -> tuple[float, int]:
    """Cases passed, as a mean over each one's trials, and cases scored."""
    scored = [result for result in results if not result.fault]
    trials = Counter(result.case.id for result in scored)
    return sum(result.passed / trials[result.case.id] for result in scored), len(trials)


def result_lines(runner: Runner, results: Sequence[Result]) -> Iterator[Text]:
    yield Text.assemble((one_line(runner.judge.name), "bold"), f": {rate_of(*passed_of(results))}")
    failures = list({each.case.id: each for each in results if not each.passed and not each.fault}.values())
    for result in failures[:CASES_IN_FULL]:
        author = "  written by a model" if result.case.author == "model" else ""
        yield Text.assemble((f"  - {one_line(result.case.id, 100)}", "red"), (author, "dim"))
        values = {
            "input": result.case.describe_input(),
            "expected": runner.scoring.expectation(result.case),
            "got": result.describe(),
            "printed": result.run.printed.strip()[-VALUE_CHARACTERS:],
        }
        for label, value in values.items():
            if value:
                shown = shown_value(runner.environment.redact(value), VALUE_CHARACTERS)
                yield Text.assemble((f"      {label:<10} ", "dim"), shown)
    if len(failures) > CASES_IN_FULL:
        yield Text(f"  and {len(failures) - CASES_IN_FULL:,} more failures; --json lists them all", "dim")
