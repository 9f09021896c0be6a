import contextlib

import click

from selfrelease.cli.console import show_json, warn
from selfrelease.cli.options import json_option, open_project
from selfrelease.core.cache import Cache
from selfrelease.environments.store import Environments
from selfrelease.report.as_json import SCHEMA


@click.command("cache")
@click.option(
    "--prune",
    metavar="MB",
    type=click.FloatRange(0),
    help="Drop what has gone unused longest, down to this size.",
)
@click.option(
    "--clear", is_flag=True, help="Drop everything, built environments too. This also mends a damaged cache."
)
@json_option
def command(prune: float | None, clear: bool, as_json: bool) -> None:
    """Show or prune the cache of runs and model replies.

    It prunes itself to `cache_mb` in selfrelease.yaml.
    """
    project = open_project()
    folder, limit = project.cache_folder, project.config.cache_mb
    if clear:
        Cache.clear(folder)
        Environments(project.environments_folder).clear()
    with contextlib.closing(Cache(folder, limit, warn)) as cache:
        cache.prune(limit if prune is None else min(prune, limit))
        size = cache.size()
    if as_json:
        show_json({"schema": SCHEMA, "folder": str(folder), **vars(size), "limit_mb": limit})
    else:
        click.echo(
            f"{folder}: {size.bytes / 2**20:,.1f} of {limit:,g} MB; runs and replies kept: {size.entries:,}"
        )
