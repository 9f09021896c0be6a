"""`--proposer`, which `propose` and `evolve` share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from selfrelease.core.errors import InputError
from selfrelease.proposers.command import TIMEOUT_SECONDS, Command


def proposer_options(function: Callable[..., None]) -> Callable[..., None]:
    """Gives the command `proposer`, as a Command or None."""

    @click.option(
        "--proposer",
        metavar="COMMAND",
        help="Have this command, such as a coding agent, write the change. $SELFRELEASE_BRIEF has its task.",
    )
    @click.option(
        "--proposer-timeout",
        metavar="SECONDS",
        type=click.IntRange(1, 7 * 86_400),
        help=f"How long it may run each time.  [default: {TIMEOUT_SECONDS}]",
    )
    @wraps(function)
    def with_proposer(proposer: str | None, proposer_timeout: int | None, **others: Any) -> None:
        if proposer is None and proposer_timeout:
            raise InputError("--proposer-timeout needs --proposer", "Leave it out.")
        command = None if proposer is None else Command(proposer, proposer_timeout or TIMEOUT_SECONDS)
        function(proposer=command, **others)

    return with_proposer


def proposer_flags(command: Command | None) -> list[str]:
    if command is None:
        return []
    timeout = [] if command.seconds == TIMEOUT_SECONDS else ["--proposer-timeout", str(command.seconds)]
    return ["--proposer", command.line, *timeout]
