import shlex
from collections.abc import Sequence
from dataclasses import asdict

import click

from selfrelease.cli.console import ConsoleProgress, say, show_json
from selfrelease.cli.options import (
    EXIT_CODES,
    flags_of,
    not_secret_option,
    open_project,
    program,
    publish_main_option,
    push_option,
    work_options,
)
from selfrelease.cli.reports import Reports, report_options
from selfrelease.core.errors import InputError
from selfrelease.decision.verdict import Verdict
from selfrelease.release.rollback import Request, rollback
from selfrelease.release.rollback_holds import Ending
from selfrelease.report.as_json import SCHEMA
from selfrelease.report.text import rollback_lines
from selfrelease.runner.session import Options


@click.command("rollback")
@click.argument("tag", required=False)
@click.option("--to", metavar="TAG", help="Return the blueprint's files to this release.")
@click.option("--blueprint", metavar="NAME", help="With no TAG, undo this blueprint's newest release.")
@click.option("--untested", is_flag=True, help="Do not test a result that has never run.")
@click.option("--branch", is_flag=True, help="Leave main alone, and print a branch for a pull request.")
@push_option
@publish_main_option
@not_secret_option
@report_options
@work_options
def command(
    tag: str | None,
    to: str | None,
    blueprint: str | None,
    untested: bool,
    branch: bool,
    push: str | None,
    publish_main: bool,
    not_secret: tuple[str, ...],
    reports: Reports,
    options: Options,
) -> None:
    """Undo a release, as a new release.

    TAG is by default the newest that is still in effect. A result that main has had before runs nothing,
    and any other is tested. Exits with 3 to hold.
    """
    if tag is not None and to is not None:
        raise InputError("TAG undoes a release, and --to returns to one", "Give only one of them.")
    if "" in (tag, to):  # an unset variable in a script must not undo the newest release
        raise InputError("The tag is empty", "`selfrelease log` lists the tags.")
    if branch and untested:
        raise InputError(
            "The pull request's check tests that branch", "Leave out --untested, and override the check."
        )
    request = Request(tag or to, bool(to), blueprint, untested, branch, publish_main, not_secret)
    ending = rollback(open_project(push), request, options, ConsoleProgress())
    if branch and not ending.verdict.reasons:
        _show_branch(ending.verdict, push, as_json=reports.as_json)
        return
    flags = [*flags_of(options, push), *["--branch"] * branch]
    reports.send(ending.verdict, _next_step(ending, request, flags))
    click.get_current_context().exit(EXIT_CODES[ending.verdict.outcome])


def _show_branch(verdict: Verdict, remote: str | None, *, as_json: bool) -> None:
    assert verdict.rollback
    if as_json:
        about = {"branch": verdict.branch, "commit": verdict.commit, "warnings": verdict.warnings}
        show_json({"schema": SCHEMA, **about, "rollback": asdict(verdict.rollback)})
        return
    for line in [verdict.intent.summary, *rollback_lines(verdict.rollback, 20), *verdict.warnings]:
        say(line)
    click.echo(verdict.branch)
    push = (
        "" if remote else f"`{shlex.join(['git', *program()[1:], 'push', 'origin', verdict.branch])}`, and "
    )
    say(f"Next: {push}open a pull request from that branch.")


def _next_step(ending: Ending, request: Request, flags: Sequence[str]) -> str | None:
    verdict, start = ending.verdict, [*program(), "rollback"]
    if not verdict.reasons:
        return None
    if ending.instead:
        return shlex.join([*start, *ending.instead, *flags])
    code, tag = verdict.reasons[0].code, request.tag
    if verdict.rollback and verdict.commit:  # by name, since main may have a newer release by then
        tag = tag or verdict.branch.removeprefix("rollback/")
    again = [*start, *(["--to"] if request.to else []), *([tag] if tag else []), *flags]
    again += ["--blueprint", request.blueprint] if request.blueprint else []
    again += ["--untested"] if request.untested else []
    if code == "unpublished":
        return f"{shlex.join([*again, '--publish-main'])}   # if those commits may be published"
    again += ["--publish-main"] if request.publish_main else []
    if verdict.commit and code in ("conflict", "untested", "no-evidence", "blind"):
        return f"{shlex.join([*again, '--untested'])}   # to roll back regardless"
    return f"{shlex.join(again)}   # once that is mended"
