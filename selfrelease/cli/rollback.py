import shlex
from collections.abc import Sequence

import click

from selfrelease.cli.console import ConsoleProgress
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
from selfrelease.release.rollback import Request, rollback
from selfrelease.release.rollback_holds import Ending
from selfrelease.runner.session import Options


@click.command("rollback")
@click.argument("tag", required=False)
@click.option("--to", metavar="TAG", help="Return the blueprint's files to this release.")
@click.option("--blueprint", metavar="NAME", help="With no TAG, undo this blueprint's newest release.")
@click.option("--untested", is_flag=True, help="Do not test a result that has never run.")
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
    request = Request(tag or to, bool(to), blueprint, untested, publish_main, not_secret)
    ending = rollback(open_project(push), request, options, ConsoleProgress())
    flags = [*flags_of(options), *(["--push", push] if push else [])]
    reports.send(ending.verdict, _next_step(ending, request, flags))
    click.get_current_context().exit(EXIT_CODES[ending.verdict.outcome])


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
