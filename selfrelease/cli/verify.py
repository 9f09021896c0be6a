from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from rich.text import Text

from selfrelease.audit.releases import Releases
from selfrelease.cli.console import show, show_json
from selfrelease.cli.options import json_option, open_history, start_folder
from selfrelease.core.errors import InputError
from selfrelease.core.text import counted, some_of
from selfrelease.deploy.deployed import verify_deployed
from selfrelease.release.verify import Audit, Finding, verify
from selfrelease.report.as_json import SCHEMA
from selfrelease.report.text import one_line


@click.command("verify")
@click.option("--since", metavar="REF", help="Start here, not at the base of the first record.")
@click.option(
    "--deployed", metavar="DIR", type=click.Path(path_type=Path), help="Check this exported folder, not main."
)
@json_option
def command(since: str | None, deployed: Path | None, as_json: bool) -> None:
    """Check main, or a deployed folder, against the audit trail.

    Exits with 1 for a release that its record does not bear out, a change that went round the gate, or a
    folder that is not exactly a release that passed and was not rolled back.
    """
    if since and deployed:
        raise InputError("--deployed checks one release", "Leave out --since.")
    if deployed:
        manifest, faults = verify_deployed(Releases(open_history()), start_folder() / deployed)
        fields: dict[str, Any] = {"release": manifest.release, "commit": manifest.commit}
        found = f"Found {counted(len(faults), 'fault')}."
        ending = (
            found if faults else f"{deployed} is {manifest.release}, which has passed and is not rolled back."
        )
    else:
        audit = verify(open_history(), since)
        faults, fields, ending = audit.faults, asdict(audit), _tally(audit)
    if as_json:
        show_json({"schema": SCHEMA, "ok": not faults, **fields, "faults": list(map(asdict, faults))})
    else:
        show([*_fault_lines(faults), Text(one_line(ending))])
    click.get_current_context().exit(int(bool(faults)))


def _fault_lines(faults: Sequence[Finding]) -> list[Text]:
    return [
        Text.assemble((f"{each.code} ", "bold red"), one_line(f"{each.commit[:10]}: {each.message}", 500))
        for each in faults
    ]


def _tally(audit: Audit) -> str:
    if audit.start is None and not audit.faults:
        return "No decision is recorded yet, so there is nothing to verify."
    rollbacks = f" ({counted(audit.rollbacks, 'rollback')} among them)" if audit.rollbacks else ""
    merged = f" and {counted(audit.checked, 'checked change')}" if audit.checked else ""
    marked = {"untested": audit.untested_releases, "failed": audit.failed_releases}
    bypassed = "`selfrelease release` tests a bypass, and `--since COMMIT` starts after one that was undone."
    older = f"For {audit.older_rule:,} that an older rule decided, the verdict is taken as recorded."
    return " ".join(
        [
            f"Verified {counted(audit.releases, 'release')}{rollbacks}{merged}.",
            *(f"{len(tags):,} {mark}: {some_of(tags, 10)}." for mark, tags in marked.items() if tags),
            f"Found {counted(len(audit.faults), 'fault')}.",
            *[bypassed] * any(each.code == "bypass" for each in audit.faults),
            *[older] * bool(audit.older_rule),
        ]
    )
