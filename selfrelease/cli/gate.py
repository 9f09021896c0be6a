import shlex
from dataclasses import replace
from pathlib import Path

import click

from selfrelease.audit import record
from selfrelease.cli.options import (
    EXIT_CODES,
    flags_of,
    not_secret_option,
    open_session,
    program,
    publish_main_option,
    push_option,
    quick_option,
    start_folder,
    work_options,
)
from selfrelease.cli.reports import Reports, report_options
from selfrelease.core.errors import InputError
from selfrelease.decision.verdict import Waiver
from selfrelease.release.gate import Grants, gate
from selfrelease.report.next_step import next_step
from selfrelease.runner.session import Options


@click.command("gate")
@click.argument("branch", required=False)
@click.option("--check", is_flag=True, help="Decide and record, but leave main to a pull request.")
@click.option("--dry-run", is_flag=True, help="Decide, but change no ref.")
@click.option(
    "--out", metavar="DIR", type=click.Path(path_type=Path), help="With --dry-run, save it for `apply`."
)
@push_option
@publish_main_option
@click.option("--cluster", metavar="ADDRESS", help="Run the cases on this Dask scheduler's workers.")
@click.option("--approve", metavar="COMMIT", help="Vouch for what the gate cannot test in this commit.")
@click.option(
    "--waive", metavar="CASE", multiple=True, help="Accept a deliberate regression. May be repeated."
)
@click.option("--reason", metavar="TEXT", multiple=True, help="Why: once for all waivers, or once for each.")
@not_secret_option
@report_options
@quick_option
@work_options
def command(
    branch: str | None,
    check: bool,
    dry_run: bool,
    out: Path | None,
    push: str | None,
    publish_main: bool,
    cluster: str | None,
    approve: str | None,
    waive: tuple[str, ...],
    reason: tuple[str, ...],
    not_secret: tuple[str, ...],
    reports: Reports,
    options: Options,
) -> None:
    """Test a candidate against main, then promote or discard it.

    BRANCH is by default the one that is checked out. Exits with 0 to promote, 1 to discard, 3 to hold.
    """
    grants = Grants(approve, _waivers(waive, reason), not_secret, publish_main)
    if publish_main and dry_run:
        raise InputError("A dry run publishes nothing", "Leave out --publish-main, and give it to `apply`.")
    if out and not dry_run:
        raise InputError("--out saves a dry run for `apply`", "Add --dry-run.")
    with open_session(options, push, cluster) as session:
        verdict = gate(session, branch, grants, dry_run=dry_run, mode="check" if check else "release")
    if out:
        record.write(verdict, start_folder() / out)
    again = [
        verdict.branch,
        *flags_of(options),
        *(["--check"] if check else []),
        *(["--push", push] if push else []),
    ]
    again += ["--publish-main"] if publish_main else []
    again += ["--cluster", cluster] if cluster else []
    again += ["--approve", verdict.approved[:12]] if verdict.approved else []
    again += [word for each in grants.waivers for word in ("--waive", each.case, "--reason", each.reason)]
    step = next_step(verdict, program(), ["gate", *again], applied=not dry_run)
    if out and verdict.outcome != "hold":
        step = shlex.join([*program(), "apply", str(out)])
    if dry_run and not reports.as_json:
        verdict = replace(verdict, warnings=[*verdict.warnings, "This was a dry run: no ref changed."])
    reports.send(verdict, step, shared=start_folder() / out if out else None)
    click.get_current_context().exit(EXIT_CODES[verdict.outcome])


def _waivers(cases: tuple[str, ...], reasons: tuple[str, ...]) -> list[Waiver]:
    if len(reasons) not in (len(cases), min(len(cases), 1)) or not all(reason.strip() for reason in reasons):
        raise InputError(
            "--waive and --reason go together", "Give one --reason for all waived cases, or one for each."
        )
    return [Waiver(case, reasons[position % len(reasons)]) for position, case in enumerate(cases)]
