"""The options by which a person approves, waives and overrides, for `gate` and `release`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import click

from selfrelease.cli.options import not_secret_option, publish_main_option
from selfrelease.core.errors import InputError
from selfrelease.decision.verdict import Verdict, Waiver
from selfrelease.release.grants import Grants

_OPTIONS = (
    publish_main_option,
    click.option("--approve", metavar="COMMIT", help="Vouch for what the gate cannot test in this commit."),
    click.option(
        "--waive", metavar="CASE", multiple=True, help="Accept a deliberate regression. May be repeated."
    ),
    click.option(
        "--reason", metavar="TEXT", multiple=True, help="Why: once for all waivers, or once for each."
    ),
    click.option(
        "--override", metavar="REASON", help="If it cannot be tested now, release it marked as untested."
    ),
    not_secret_option,
)


def grant_options(command: Callable[..., None]) -> Callable[..., None]:
    """Passes them on as one `grants` value."""

    @functools.wraps(command)
    def with_grants(
        publish_main: bool,
        approve: str | None,
        waive: Sequence[str],
        reason: Sequence[str],
        override: str | None,
        not_secret: Sequence[str],
        **values: Any,
    ) -> None:
        if override is not None and not override.strip():
            raise InputError("--override needs a reason", "Say why this cannot wait for its test.")
        if publish_main and values["dry_run"]:
            raise InputError(
                "A dry run publishes nothing", "Leave out --publish-main, and give it to `apply`."
            )
        command(grants=Grants(approve, _waivers(waive, reason), not_secret, publish_main, override), **values)

    return functools.reduce(lambda inner, option: option(inner), reversed(_OPTIONS), with_grants)


def flags_to_repeat(grants: Grants, verdict: Verdict) -> list[str]:
    return [
        *(["--publish-main"] if grants.publish_main else []),
        *(["--approve", verdict.approved[:12]] if grants.approve and verdict.approved else []),
        *(word for each in grants.waivers for word in ("--waive", each.case, "--reason", each.reason)),
        *(["--override", grants.override] if grants.override else []),
    ]


def _waivers(cases: Sequence[str], reasons: Sequence[str]) -> list[Waiver]:
    if len(reasons) not in (len(cases), min(len(cases), 1)) or not all(reason.strip() for reason in reasons):
        raise InputError(
            "--waive and --reason go together", "Give one --reason for all waived cases, or one for each."
        )
    return [Waiver(case, reasons[position % len(reasons)]) for position, case in enumerate(cases)]
