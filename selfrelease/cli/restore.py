import shlex

import click

from selfrelease.cli.console import say, show_json
from selfrelease.cli.options import json_option, open_history, program
from selfrelease.release.restore import restore
from selfrelease.report.as_json import SCHEMA
from selfrelease.report.text import one_line


@click.command("restore")
@click.argument("branch")
@json_option
def command(branch: str, as_json: bool) -> None:
    """Bring a discarded candidate back as a branch.

    Of several with that name it takes the latest. For another, give its commit.
    """
    branch, commit = restore(open_history(), branch)
    if as_json:
        show_json({"schema": SCHEMA, "branch": branch, "commit": commit})
    else:
        click.echo(one_line(branch))
        say(f"Next: {shlex.join(['git', *program()[1:], 'switch', branch])}")
