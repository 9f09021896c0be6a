import click

from selfrelease.audit.timeline import blame
from selfrelease.cli.console import show, show_json, warn
from selfrelease.cli.options import json_option, open_history
from selfrelease.report.as_json import SCHEMA
from selfrelease.report.timeline import blame_lines


@click.command("blame")
@click.argument("case")
@click.option("--blueprint", metavar="NAME", help="Only this blueprint's.")
@json_option
def command(case: str, blueprint: str | None, as_json: bool) -> None:
    """List the releases that fixed or broke a case, newest first."""
    events, warnings = blame(open_history(blueprint), case, blueprint)
    for warning in warnings:
        warn(warning)
    if as_json:
        show_json({"schema": SCHEMA, "case": case, "events": events, "warnings": warnings})
    elif events:
        show(blame_lines(events))
    else:
        click.echo("No release has fixed or broken this case.")
