import sys
from dataclasses import asdict

import click

from selfrelease.cli.console import say, show_json
from selfrelease.cli.options import blueprint_option, json_option, open_session, work_options
from selfrelease.cli.review import review_function
from selfrelease.core.errors import InputError, SelfreleaseError
from selfrelease.report.as_json import SCHEMA, usage_json
from selfrelease.report.text import cost_of, plain_lines
from selfrelease.runner.session import Options, Session
from selfrelease.toolbox.conversation import Conversation
from selfrelease.toolbox.growth import Growth


@click.command("ask")
@click.argument("request", required=False)
@click.option("--review", is_flag=True, help="Show a new tool's code and tests, and ask before releasing it.")
@click.option("--no-grow", is_flag=True, help="Use only the tools that exist.")
@blueprint_option
@json_option
@work_options
def command(
    request: str | None, review: bool, no_grow: bool, blueprint: str | None, as_json: bool, options: Options
) -> None:
    """Answer a request with a tool, growing one if none fits.

    With no REQUEST it is a chat, which Ctrl-D ends. Exits with 1 if there is no result, and with 3 if
    the gate holds.
    """
    if as_json and request is None:
        raise InputError("--json answers one REQUEST", "Give it in quotes.")
    growth = None if no_grow else Growth(review_function if review else None)
    with open_session(options) as session:
        conversation = Conversation(blueprint, growth)
        if request is None:
            session.project.blueprint_on_main(blueprint)
            session.engine.model("dispatcher")
            _chat(conversation, session)
            return
        answer = conversation.ask(session, request)
        if as_json:
            show_json({"schema": SCHEMA, **asdict(answer), "usage": usage_json(session.usage())})
        else:
            say(cost_of(session.usage()))
            click.echo(plain_lines(answer.text))


def _chat(conversation: Conversation, session: Session) -> None:
    while True:
        if sys.stdin.isatty():
            click.echo("> ", nl=False, err=True)
        line = sys.stdin.readline()
        if not line or line.strip().lower() in ("exit", "quit"):
            return
        try:
            if line.strip():
                click.echo(plain_lines(conversation.ask(session, line).text))
        except SelfreleaseError as error:
            if session.engine.halt:
                raise
            say(f"error: {session.scrubber.mask(str(error))}")
