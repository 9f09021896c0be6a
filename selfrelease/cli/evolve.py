import shlex
from pathlib import Path

import click
from rich.text import Text

from selfrelease.blueprint.layout import AUDIT_BRANCH
from selfrelease.cli.console import show, show_json
from selfrelease.cli.options import (
    blueprint_option,
    flags_of,
    json_option,
    open_session,
    program,
    quick_option,
    scope_option,
    start_folder,
    work_options,
)
from selfrelease.cli.proposer_option import proposer_flags, proposer_options
from selfrelease.cli.review import review_candidate
from selfrelease.core.text import counted
from selfrelease.decision.verdict import Usage
from selfrelease.proposers.agentdevel.attempts import Attempt
from selfrelease.proposers.agentdevel.evolve import PAUSES, ROUNDS, Evolution
from selfrelease.proposers.agentdevel.propose import Task
from selfrelease.proposers.agentdevel.stopping import Stop
from selfrelease.proposers.command import Command
from selfrelease.release.handover import hand_over
from selfrelease.report.as_json import SCHEMA, usage_json, verdict_json
from selfrelease.report.rounds import round_lines
from selfrelease.report.text import cost_of, one_line
from selfrelease.runner.session import Options


@click.command("evolve")
@click.option(
    "--rounds",
    metavar="N",
    type=click.IntRange(1, 1000),
    default=ROUNDS,
    show_default=True,
    help="Candidates at most.",
)
@click.option("--review", is_flag=True, help="Show each candidate, and ask before gating it.")
@click.option(
    "--out",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Also save the run, for `apply --push` elsewhere.",
)
@proposer_options
@scope_option
@blueprint_option
@json_option
@quick_option
@work_options
def command(
    rounds: int,
    review: bool,
    out: Path | None,
    proposer: Command | None,
    scope: tuple[str, ...],
    blueprint: str | None,
    as_json: bool,
    options: Options,
) -> None:
    """Improve an agent from its failures: propose, gate, repeat.

    Exits with 0 when it stops, and with 3 when a hold, a budget or a review pauses it. The same command
    then goes on from there. Exits with 1 if no candidate could be made at all.
    """

    def show_round(attempt: Attempt) -> None:
        plan = attempt.plan
        show(round_lines(plan.round, attempt.verdict, plan.edits, plan.usage), err=as_json)

    with open_session(options) as session:
        evolution = Evolution(
            session,
            Task(blueprint, scope, rounds, proposer),
            show_round,
            review_candidate if review else None,
        )
        stop, usage = evolution.run(), session.usage()
        sealed = session.project.blueprint_on_main(blueprint)[1].has_holdout
    if out:
        hand_over(session.project, [each.verdict for each in evolution.rounds], start_folder() / out)
    if as_json:
        show_json(_evolution_json(evolution, stop, usage))
    else:
        tally = f"{counted(len(evolution.rounds), 'round')}, {counted(len(evolution.releases), 'release')}"
        show([_ending(stop), Text(f"{tally}; {cost_of(usage)}", "dim")])
        if step := _next_step(evolution, stop, sealed=sealed):
            show([Text(), Text.assemble("Next: ", (one_line(shlex.join(step)), "bold"))])
    made_nothing = stop.code == "no-candidate" and len(evolution.rounds) == evolution.resumed
    click.get_current_context().exit(3 if stop.code in PAUSES else int(made_nothing))


def _evolution_json(evolution: Evolution, stop: Stop, usage: Usage) -> dict[str, object]:
    rounds = [
        {
            **each.plan.model_dump(exclude={"usage"}),
            "proposing": usage_json(each.plan.usage),
            **verdict_json(each.verdict),
        }
        for each in evolution.rounds
    ]
    return {
        "schema": SCHEMA,
        "stopped": vars(stop),
        "releases": evolution.releases,
        "rounds": rounds,
        "usage": usage_json(usage),
    }


def _next_step(evolution: Evolution, stop: Stop, *, sealed: bool) -> list[str]:
    task = evolution.task
    chosen = ["--blueprint", task.blueprint] if task.blueprint else []
    if stop.code in PAUSES:
        flags = ["--rounds", str(task.attempts)] if task.attempts != ROUNDS else []
        flags += ["--review"] if evolution.review else []
        flags += proposer_flags(task.command)
        flags += [word for glob in task.scope for word in ("--scope", glob)]
        return [*program(), "evolve", *chosen, *flags, *flags_of(evolution.session.options)]
    if evolution.releases and sealed:
        return [*program(), "holdout", *chosen]
    return ["git", *program()[1:], "log", "--first-parent", AUDIT_BRANCH] if evolution.rounds else []


def _ending(stop: Stop) -> Text:
    verb = "Paused" if stop.code in PAUSES else "Stopped"
    return Text.assemble((f"{verb}, {stop.code}: ", "bold"), one_line(stop.message))
