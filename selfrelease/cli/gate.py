import shlex
from pathlib import Path

import click

from selfrelease.audit import record
from selfrelease.cli.grant_options import flags_to_repeat, grant_options
from selfrelease.cli.options import (
    EXIT_CODES,
    cluster_option,
    dry_run_option,
    flags_of,
    open_session,
    out_option,
    program,
    push_option,
    quick_option,
    start_folder,
    work_options,
)
from selfrelease.cli.reports import Reports, report_options
from selfrelease.release.gate import gate
from selfrelease.release.grants import Grants
from selfrelease.report.next_step import next_step
from selfrelease.runner.session import Options


@click.command("gate")
@click.argument("branch", required=False)
@click.option("--check", is_flag=True, help="Decide and record, but leave main to a pull request.")
@dry_run_option
@out_option
@push_option
@cluster_option
@grant_options
@report_options
@quick_option
@work_options
def command(
    branch: str | None,
    check: bool,
    dry_run: bool,
    out: Path | None,
    push: str | None,
    cluster: str | None,
    grants: Grants,
    reports: Reports,
    options: Options,
) -> None:
    """Test a candidate against main, then promote or discard it.

    BRANCH is by default the one that is checked out. Exits with 0 to promote, 1 to discard, 3 to hold.
    """
    with open_session(options, push, cluster) as session:
        verdict = gate(session, branch, grants, dry_run=dry_run, mode="check" if check else "release")
    if out:
        record.write(verdict, start_folder() / out)
    again = ["gate", verdict.branch, *["--check"] * check, *flags_of(options, push, cluster)]
    step = next_step(verdict, program(), [*again, *flags_to_repeat(grants, verdict)], applied=not dry_run)
    if out and verdict.outcome != "hold":
        step = shlex.join([*program(), "apply", str(out)])
    reports.send(verdict, step, shared=start_folder() / out if out else None, dry_run=dry_run)
    click.get_current_context().exit(EXIT_CODES[verdict.outcome])
