import contextlib
import importlib.util

import click

from selfrelease.cli.console import ConsoleProgress
from selfrelease.cli.options import blueprint_option, open_project, work_options
from selfrelease.core.errors import InputError
from selfrelease.runner.session import Options
from selfrelease.toolbox.released import LiveToolbox


@click.command("serve")
@click.option("--grow", is_flag=True, help="Add a tool with which the client can ask for a missing one.")
@blueprint_option
@work_options
def command(grow: bool, blueprint: str | None, options: Options) -> None:
    """Offer the released tools over MCP on stdio.

    A new release is announced to the client. This needs the extra `mcp`.
    """
    if importlib.util.find_spec("mcp") is None:
        raise InputError(
            "`serve` needs the MCP SDK", "In a clone of selfrelease, run `pip install '.[mcp]'`."
        )
    import anyio

    from selfrelease.toolbox.mcp_server import ToolServer

    with contextlib.closing(LiveToolbox(open_project(), blueprint, options, ConsoleProgress())) as live:
        anyio.run(ToolServer(live, grow=grow).run)
