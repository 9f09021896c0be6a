import posixpath
import shlex
from collections.abc import Callable, Sequence
from functools import partial

import click
from rich.text import Text

from selfrelease.blueprint.credential_check import CredentialCheck
from selfrelease.blueprint.working_copy import WorkingCopy
from selfrelease.cli.console import say, show
from selfrelease.cli.options import (
    KINDS,
    blueprint_option,
    not_secret_option,
    open_project,
    open_session,
    program,
    scope_option,
    work_options,
)
from selfrelease.cli.proposer_option import proposer_options
from selfrelease.cli.review import confirm_real_calls, show_candidate, show_function
from selfrelease.core.errors import InputError
from selfrelease.core.text import counted, some_of
from selfrelease.decision.policy import Intent, Kind
from selfrelease.proposers.agentdevel.propose import Task, propose_fix
from selfrelease.proposers.command import Command
from selfrelease.proposers.selfevolve.pipeline import ITERATIONS
from selfrelease.proposers.selfevolve.propose import ProposedFunction, delegate_request, propose_function
from selfrelease.proposers.selfevolve.requirement import Request
from selfrelease.release.candidate import Candidate
from selfrelease.release.proposal import from_worktree
from selfrelease.report.text import cost_of
from selfrelease.runner.session import Options, Session
from selfrelease.toolbox.from_usage import propose_from_usage


@click.command("propose")
@click.argument("request", required=False)
@click.option("--name", metavar="FN", help="The function's name. An existing function is modified.")
@click.option(
    "--example",
    multiple=True,
    metavar="'FN(1) == 2'",
    help="Ground truth; or 'FN(-1) raises ValueError'. May be repeated.",
)
@click.option(
    "--iterations",
    metavar="N",
    type=click.IntRange(1, 100),
    default=ITERATIONS,
    show_default=True,
    help="Attempts at the function.",
)
@click.option("--from-worktree", "edits", is_flag=True, help="Propose your own edits.")
@click.option("--from-usage", is_flag=True, help="Fix the tool whose logged calls fail most.")
@click.option("--yes", is_flag=True, help="With --from-usage, send and commit those calls without asking.")
@click.option("--message", "-m", metavar="SUMMARY", help="What your edits do.")
@click.option(
    "--kind",
    type=KINDS,
    help="A fix (the default) or a feature must gain. A refactor need only break nothing.",
)
@proposer_options
@scope_option
@not_secret_option
@blueprint_option
@work_options
def command(
    request: str | None,
    name: str | None,
    example: tuple[str, ...],
    iterations: int,
    edits: bool,
    from_usage: bool,
    yes: bool,
    message: str | None,
    kind: Kind | None,
    proposer: Command | None,
    scope: tuple[str, ...],
    not_secret: tuple[str, ...],
    blueprint: str | None,
    options: Options,
) -> None:
    """Make a candidate branch, and print its name. Main and your checkout stay as they are.

    With a REQUEST, a model writes the function test-first. With --from-worktree, the candidate is your edits.
    With --from-usage, a model mends a tool. Otherwise, it diagnoses main's failures and writes a fix.
    With --proposer, your command does the REQUEST or writes the fix.
    """
    _refuse_mixed_modes(
        request is not None, edits, bool(name or example), bool(message or kind), bool(scope and not proposer)
    )
    if proposer and (edits or from_usage):
        raise InputError("--proposer goes with neither --from-worktree nor --from-usage", "Leave one out.")
    if yes and not from_usage:
        raise InputError("--yes answers the question that --from-usage asks", "Leave it out.")
    wanted = None if request is None else Request.of(request, name, example)
    if not_secret and not edits:
        _clear_false_alarms(not_secret, wanted)
    if from_usage:
        if request is not None or edits or scope:
            raise InputError(
                "--from-usage goes with no REQUEST, --from-worktree or --scope", "Leave one out."
            )
        consent = partial(confirm_real_calls, yes=yes)
        branch = _propose_function(
            lambda session: propose_from_usage(session, blueprint, consent, iterations), options
        )
    elif edits:
        if not (message or "").strip():
            raise InputError("--from-worktree needs a summary", 'Add -m "What the change does".')
        branch = _propose_edits(
            Intent(kind=kind or "fix", summary=message or "", scope=list(scope)), blueprint, not_secret
        )
    elif wanted is None:
        branch = _propose_fix(Task(blueprint, scope, command=proposer), options)
    elif proposer:
        with open_session(options) as session:
            branch = delegate_request(session, wanted, blueprint, proposer, scope)
            show_candidate(Candidate.pin(session.project, branch))
    else:
        branch = _propose_function(
            lambda session: propose_function(session, wanted, blueprint, iterations), options
        )
    click.echo(branch)
    sandbox = [] if options.sandbox == "auto" else ["--sandbox", options.sandbox]
    show([Text.assemble("Next: ", (shlex.join([*program(), "gate", branch, *sandbox]), "bold"))], err=True)


def _refuse_mixed_modes(
    request: bool, edits: bool, function_flags: bool, edit_flags: bool, scope: bool
) -> None:
    if request and (edits or scope):
        raise InputError("A REQUEST goes with neither --from-worktree nor --scope", "Leave one out.")
    if function_flags and not request:
        raise InputError("--name and --example need a REQUEST", "Say what the function does, in quotes.")
    if edit_flags and not edits:
        raise InputError("-m and --kind describe your own edits", "Add --from-worktree.")


def _propose_edits(intent: Intent, blueprint: str | None, not_secret: Sequence[str]) -> str:
    project = open_project()
    edits = WorkingCopy.of(project, not_secret, intent.scope)
    branch = from_worktree(project, edits, intent, blueprint)
    for remark in edits.files.remarks():
        say(remark)
    if edits.files.outside:
        say(f"Left out, as part of no blueprint: {some_of(edits.files.outside, 5)}.")
    return branch


def _clear_false_alarms(places: Sequence[str], request: Request | None) -> None:
    """Remembers that these lines of main's files, or of the request, hold no secret."""
    project = open_project()
    named = {posixpath.normpath(place.strip().rpartition(":")[0]) for place in places}
    on_main = project.main_files().where(named.__contains__)
    check = CredentialCheck(project.repository, project.secret_variables, places)
    check.in_files(on_main.read_many(on_main.entries) | (request.as_files() if request else {}))


def _propose_function(write: Callable[[Session], ProposedFunction], options: Options) -> str:
    with open_session(options) as session:
        proposed = write(session)
        show_function(proposed.accepted)
        say(f"Accepted in {counted(proposed.accepted.iterations, 'iteration')}; {cost_of(session.usage())}")
    return proposed.branch


def _propose_fix(task: Task, options: Options) -> str:
    with open_session(options) as session:
        branch, plan = propose_fix(session, task)
        show_candidate(Candidate.pin(session.project, branch), plan)
        say(cost_of(session.usage()))
    return branch
