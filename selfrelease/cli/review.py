"""Shows a person what a model proposes, and asks what to do with it."""

import click
from rich.text import Text

from selfrelease.blueprint import layout
from selfrelease.cli.console import show
from selfrelease.git.diffs import patch_between
from selfrelease.improve.attempts import PlanNote
from selfrelease.improve.evolve import UnreviewedError
from selfrelease.release.candidate import Candidate
from selfrelease.report.rounds import patch_lines
from selfrelease.report.text import one_line


def show_candidate(candidate: Candidate, plan: PlanNote) -> None:
    patch = patch_between(*(side.where(layout.is_runtime) for side in (candidate.before, candidate.after)))
    lines = [
        Text(f"{one_line(candidate.branch)}: {one_line(candidate.intent.summary)}", "bold"),
        Text(f"  cause: {one_line(plan.cause)}"),
        Text(f"  targets: {one_line(', '.join(candidate.intent.targets.symptoms))}"),
    ]
    show([*lines, *patch_lines(patch)], err=True)


def review_candidate(candidate: Candidate, plan: PlanNote) -> str | None:
    show_candidate(candidate, plan)
    try:
        answer = click.prompt(
            "Gate it?", type=click.Choice(["yes", "no", "later"], case_sensitive=False), err=True
        )
        if answer == "no":
            return str(click.prompt("Why not? The next round is told", default="no reason given", err=True))
    except click.Abort:
        click.echo(err=True)
        answer = "later"
    if answer == "later":
        raise UnreviewedError(f"{candidate.branch} waits for a person.")
    return None
