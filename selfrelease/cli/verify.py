from dataclasses import asdict

import click
from rich.text import Text

from selfrelease.cli.console import show, show_json
from selfrelease.cli.options import json_option, open_history
from selfrelease.core.text import counted
from selfrelease.release.verify import Audit, verify
from selfrelease.report.as_json import SCHEMA
from selfrelease.report.text import one_line


@click.command("verify")
@click.option("--since", metavar="REF", help="Start here, not at the base of the first record.")
@json_option
def command(since: str | None, as_json: bool) -> None:
    """Check main against the audit trail.

    Exits with 1 for a release that its record does not bear out, or a change that went round the gate.
    """
    audit = verify(open_history(), since)
    if as_json:
        show_json({"schema": SCHEMA, "ok": not audit.faults, **asdict(audit)})
    else:
        for fault in audit.faults:
            show(
                [
                    Text.assemble(
                        (f"{fault.code} ", "bold red"), f"{fault.commit[:10]}: {one_line(fault.message, 500)}"
                    )
                ]
            )
        click.echo(_tally(audit))
    click.get_current_context().exit(int(bool(audit.faults)))


def _tally(audit: Audit) -> str:
    if audit.start is None and not audit.faults:
        return "No decision is recorded yet, so there is nothing to verify."
    untested = f", {audit.untested:,} untested" if audit.untested else ""
    rollbacks = f" ({counted(audit.rollbacks, 'rollback')} among them{untested})" if audit.rollbacks else ""
    merged = f" and {counted(audit.checked, 'checked change')}" if audit.checked else ""
    faults = counted(len(audit.faults), "fault")
    older = f" For {audit.older_rule:,} that an older rule decided, the verdict is taken as recorded."
    tally = f"Verified {counted(audit.releases, 'release')}{rollbacks}{merged}. Found {faults}."
    return tally + (older if audit.older_rule else "")
