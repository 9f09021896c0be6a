"""Shows a person what a model proposes, and asks what to do with it."""

import sys

import click
from rich.text import Text

from selfrelease.blueprint import layout
from selfrelease.cli.console import show
from selfrelease.core.errors import InputError, OutageError
from selfrelease.core.text import counted
from selfrelease.git.diffs import patch_between
from selfrelease.proposers.agentdevel.attempts import PlanNote
from selfrelease.proposers.agentdevel.evolve import UnreviewedError
from selfrelease.proposers.selfevolve.pipeline import Accepted
from selfrelease.proposers.selfevolve.propose import ProposedFunction
from selfrelease.proposers.selfevolve.pytest_modules import WrittenTest
from selfrelease.release.candidate import Candidate
from selfrelease.report.function import function_lines
from selfrelease.report.rounds import patch_lines
from selfrelease.report.text import one_line, plain_lines


def show_candidate(candidate: Candidate, plan: PlanNote | None = None) -> None:
    patch = patch_between(*(side.where(layout.is_runtime) for side in (candidate.before, candidate.after)))
    account = {
        "kind": candidate.intent.kind,
        "cause": plan.cause if plan else "",
        "targets": ", ".join(candidate.intent.targets.symptoms),
    }
    lines = [
        Text(f"{one_line(candidate.branch)}: {one_line(candidate.intent.summary)}", "bold"),
        *(Text(f"  {label}: {one_line(text)}") for label, text in account.items() if text),
    ]
    show([*lines, *patch_lines(patch)], err=True)


def show_function(accepted: Accepted) -> None:
    checks = [(str(check), check.author) for check in accepted.checks]
    bodies = "".join("\n" + check.as_test() for check in accepted.checks if isinstance(check, WrittenTest))
    unreached = [f"No test reaches {line}" for line in accepted.coverage.missed]
    remarks = [*accepted.revisions, *unreached]
    show(function_lines(accepted.source + bodies, checks, remarks, str(accepted.coverage)), err=True)


def confirm_real_calls(calls: list[str], *, yes: bool) -> bool:
    if not (yes or sys.stdin.isatty()):  # the calls are not shown either, as this may be a job's log
        raise InputError(
            f"--from-usage would send {counted(len(calls), 'call')} from real use to a model and to git",
            "Run it in a terminal to see them first, or pass --yes.",
        )
    heading = "These calls from real use would be sent to the model, and committed as cases for good:"
    show([Text(heading), *(Text(f"  {plain_lines(call)}") for call in calls)], err=True)
    return yes or click.confirm("Send and commit them?", err=True)


def review_function(proposed: ProposedFunction) -> str | None:
    show_function(proposed.accepted)
    try:
        return None if click.confirm("Release it, if the gate agrees?", err=True) else "at review"
    except click.Abort:
        raise OutageError(
            f"{proposed.branch} waits for a person",
            f"To release it, run `selfrelease gate {proposed.branch}`.",
        ) from None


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
