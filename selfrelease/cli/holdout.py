from typing import Any

import click
from rich.text import Text

from selfrelease.cli.console import show, show_json
from selfrelease.cli.options import blueprint_option, json_option, open_session, work_options
from selfrelease.core.text import counted
from selfrelease.decision.statistics import wilson_interval
from selfrelease.release.holdout import Change, HoldoutRun, HoldoutScore, run_holdout
from selfrelease.report.as_json import SCHEMA, usage_json
from selfrelease.report.text import cost_of, one_line, rate_of
from selfrelease.runner.session import Options


@click.command("holdout")
@blueprint_option
@json_option
@work_options
def command(blueprint: str | None, as_json: bool, options: Options) -> None:
    """Score main on the sealed set, once a release.

    The score is recorded. Asked again, it shows the record and runs nothing. It never shows a sealed case.
    """
    with open_session(options) as session:
        run = run_holdout(session, *session.project.blueprint_on_main(blueprint))
        usage = session.usage()
    if as_json:
        show_json({**_run_json(run), "usage": usage_json(usage)})
    else:
        show(
            [
                *_run_lines(run),
                Text(cost_of(usage) if run.is_new else "From the record: nothing ran.", "dim"),
            ]
        )


def _run_lines(run: HoldoutRun) -> list[Text]:
    score, previous = run.score, run.previous
    lines = [Text.assemble((f"Holdout at {one_line(score.release)}: ", "bold"), _rate(score))]
    if previous:
        lines.append(Text(f"  before, at {one_line(previous.release)}: {_rate(previous)}"))
        change = Change.between(previous, score)
        if change.cases:
            low, high = (f"{100 * end:+.0f}" for end in change.interval)
            gain = 100 * (change.wins - change.losses) / change.cases
            lines.append(
                Text(
                    f"  change: {gain:+.0f} points (95% interval {low} to {high}); "
                    f"of {change.cases:,}, {change.wins:,} now pass and {change.losses:,} now fail"
                )
            )
    looks = f"  The sealed set has been looked at {counted(run.looks, 'time')}."
    lines.append(Text(looks + (" Each choice made by its score weakens it." if run.looks > 2 else "")))
    if run.overlap:
        lines.append(
            Text(f"  Left out {run.overlap:,} that the development set has too. `doctor` names them.")
        )
    return lines


def _rate(score: HoldoutScore) -> str:
    return rate_of(score.passed, len(score.results))


def _run_json(run: HoldoutRun) -> dict[str, Any]:
    change = Change.between(run.previous, run.score) if run.previous else None
    return {
        "schema": SCHEMA,
        "blueprint": run.score.blueprint,
        **_score_json(run.score),
        "previous": _score_json(run.previous) if run.previous else None,
        "change": change and {**vars(change), "interval": [round(end, 4) for end in change.interval]},
        "looks": run.looks,
        "new": run.is_new,
        "overlap": run.overlap,
    }


def _score_json(score: HoldoutScore) -> dict[str, Any]:
    return {
        "release": score.release,
        "commit": score.commit,
        "passed": round(score.passed, 2),
        "cases": len(score.results),
        "interval": [round(end, 4) for end in wilson_interval(score.passed, len(score.results))],
    }
