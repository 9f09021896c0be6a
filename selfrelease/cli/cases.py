import shlex
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
from rich.text import Text

from selfrelease.blueprint.documents import check_size
from selfrelease.blueprint.json_files import json_value
from selfrelease.cli.console import say, show, show_json, warn
from selfrelease.cli.options import (
    blueprint_option,
    json_option,
    open_project,
    open_session,
    program,
    start_folder,
    work_options,
)
from selfrelease.core.errors import InputError, NoCandidateError
from selfrelease.core.text import as_text, counted, some_of
from selfrelease.core.trial import Trial
from selfrelease.proposers.cases.additions import Additions, Row
from selfrelease.proposers.cases.draft import (
    inputs_in,
    mains_answers,
    with_answer,
    with_words,
    written_inputs,
)
from selfrelease.proposers.cases.from_logs import cases_from
from selfrelease.proposers.cases.logs import read_log
from selfrelease.report.as_json import SCHEMA
from selfrelease.report.text import plain_lines
from selfrelease.runner.session import Options

FILE = click.Path(path_type=Path, dir_okay=False)
LINES_NAMED = 20
MOST_DRAFTED = 200
CHOICES = {"a": "accept", "c": "correct", "w": "words that it must have", "d": "drop", "q": "quit"}


@click.group("cases")
def command() -> None:
    """Add cases from production logs, or draft a first suite. Each prints a candidate's branch."""


@command.command("add")
@click.argument("file", type=FILE)
@click.option("--limit", metavar="N", type=click.IntRange(1), help="Add at most this many.")
@blueprint_option
@json_option
def add(file: Path, limit: int | None, blueprint: str | None, as_json: bool) -> None:
    """Turn a production log into cases.

    FILE holds chats as JSON Lines, OpenTelemetry GenAI spans, or an export of Langfuse or LangSmith. Its
    inputs and answers are committed to the branch. An answer is a baseline for the critic, not a truth.
    """
    additions = Additions(open_project(), blueprint)
    additions.refuse_if_seen(start_folder() / file)
    log = read_log(str(file), _read(file), wants_text=additions.wants_text)
    rows, skipped = cases_from(log, additions, limit)
    if log.broken_lines:
        lines = some_of(map(str, log.broken_lines), LINES_NAMED)
        warn(f"{file} has {counted(len(log.broken_lines), 'broken line')}: {lines}.")
    if skipped:
        say(f"Skipped: {', '.join(f'{count:,} {why}' for why, count in skipped.items())}.")
    if not rows:
        raise NoCandidateError(
            f"{file} has no new request of one turn", "docs/releasing.md lists the formats."
        )
    branch = additions.propose(rows, "recorded", f"Add {counted(len(rows), 'case')} from a log")
    _announce(branch, rows, as_json, skipped=dict(skipped), broken_lines=log.broken_lines)


@command.command("draft")
@click.argument("file", type=FILE, required=False)
@click.option(
    "--count",
    "-n",
    metavar="N",
    type=click.IntRange(1, MOST_DRAFTED),
    default=20,
    show_default=True,
    help="How many inputs the model writes.",
)
@click.option(
    "--yes", is_flag=True, help="Ask nothing. Main's answers then count as baselines, not as truths."
)
@blueprint_option
@json_option
@work_options
def draft(
    file: Path | None, count: int, yes: bool, blueprint: str | None, as_json: bool, options: Options
) -> None:
    """Draft cases for an agent that has none.

    A model writes inputs from the agent's prompts and tools, or FILE has them, one a line. Main answers each,
    and you accept, correct or drop it.
    """
    with open_session(options) as session:
        additions = Additions(session.project, blueprint)
        main = additions.main
        given = inputs_in(str(file), _read(file), main) if file else written_inputs(session, main, count)
        inputs = [each for each in given if not additions.holds_a_secret(each) and additions.take(each)]
        answers = zip(inputs, mains_answers(session, main, inputs), strict=True)
        usable = [(each, trial) for each, trial in answers if not additions.holds_a_secret(trial.output)]
        if left_out := len(given) - len(usable):
            say(f"Skipped {left_out:,}, as duplicates or for a credential.")
        if yes:
            rows = [
                additions.against_a_baseline(each, None if trial.failure else trial.output)
                | {"author": "model"}
                for each, trial in usable
            ]
        else:
            rows = list(_reviewed(usable, additions, "person" if file else "model"))
    if not rows:
        raise NoCandidateError(
            "No case was kept", "Run it in a terminal to review the answers, or pass --yes."
        )
    _announce(additions.propose(rows, "drafted", f"Add {counted(len(rows), 'drafted case')}"), rows, as_json)


def _reviewed(answers: Sequence[tuple[Any, Trial]], additions: Additions, author: str) -> Iterator[Row]:
    """`author` is that of the inputs. What is decided before the person leaves is kept."""
    for number, (given, trial) in enumerate(answers, 1):
        said = {
            "input": as_text(given),
            "answer": trial.describe() if trial.failure else as_text(trial.output),
        }
        lines = (Text.assemble((f"  {label}: ", "dim"), plain_lines(text)) for label, text in said.items())
        show([Text(), Text(f"{number} of {len(answers)}", "bold"), *lines], err=True)
        choices = {key: words for key, words in CHOICES.items() if key != "a" or not trial.failure}
        question = ", ".join(f"[{key}]{words[1:]}" for key, words in choices.items())
        try:
            choice = click.prompt(question, value_proc=partial(_choice, choices=choices), err=True)
            if choice == "a":
                yield with_answer(given, trial.output) | {"author": author}
            elif choice in "cw":
                yield _corrected(given, trial, additions, as_words=choice == "w") | {"author": "person"}
        except click.Abort:
            choice = "q"
        if choice == "q":
            return


def _choice(typed: str, choices: dict[str, str]) -> str:
    if (word := typed.strip().lower()) and choices.get(word[0], "").startswith(word):
        return word[0]
    raise click.BadParameter(f"Type one of {', '.join(choices)}.")


def _corrected(given: Any, trial: Trial, additions: Additions, *, as_words: bool) -> Row:
    while True:
        typed = click.prompt(
            "The words, with commas between" if as_words else "The right answer", err=True
        ).strip()
        words = [word for each in typed.split(",") if (word := each.strip())]
        if words and not additions.holds_a_secret(typed):
            break
        say("That is empty, or holds a credential.")
    if as_words:
        return with_words(given, words)
    if isinstance(trial.output, str | None):
        return with_answer(given, typed)
    try:
        return with_answer(given, json_value("the answer", typed))
    except InputError:
        return with_answer(given, typed)


def _read(file: Path) -> bytes:
    path = start_folder() / file
    check_size(str(file), path.stat().st_size)
    return path.read_bytes()


def _announce(branch: str, rows: Sequence[Row], as_json: bool, **more: object) -> None:
    if as_json:
        show_json({"schema": SCHEMA, "branch": branch, "added": len(rows), **more})
    else:
        say(f"It adds {counted(len(rows), 'case')}.")
        click.echo(branch)
        say(f"Next: {shlex.join([*program(), 'gate', branch])}")
