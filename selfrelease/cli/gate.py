from dataclasses import replace

import click

from selfrelease.cli.console import show, show_json
from selfrelease.cli.options import EXIT_CODES, flags_of, json_option, open_session, program, work_options
from selfrelease.decision.verdict import Waiver
from selfrelease.errors import InputError
from selfrelease.evaluation.session import Options
from selfrelease.release.gate import Grants, gate
from selfrelease.report.as_json import verdict_json
from selfrelease.report.terminal import next_step, verdict_lines


@click.command("gate")
@click.argument("branch", required=False)
@click.option("--dry-run", is_flag=True, help="Decide, but change no ref.")
@click.option("--approve", metavar="COMMIT", help="Vouch for what the gate cannot test in this commit.")
@click.option(
    "--waive", metavar="CASE", multiple=True, help="Accept a deliberate regression. May be repeated."
)
@click.option("--reason", metavar="TEXT", multiple=True, help="Why: once for all waivers, or once for each.")
@json_option
@work_options
def command(
    branch: str | None,
    dry_run: bool,
    approve: str | None,
    waive: tuple[str, ...],
    reason: tuple[str, ...],
    as_json: bool,
    options: Options,
) -> None:
    """Test a candidate against main, then promote or discard it.

    BRANCH is by default the one that is checked out. Exits with 0 to promote, 1 to discard, 3 to hold.
    """
    grants = Grants(approve, _waivers(waive, reason))
    with open_session(options) as session:
        verdict = gate(session, branch, grants, dry_run=dry_run)
    if as_json:
        show_json(verdict_json(verdict))
    else:
        again = [
            verdict.branch,
            *flags_of(options),
            *(["--approve", verdict.approved[:12]] if verdict.approved else []),
        ]
        again += [word for each in grants.waivers for word in ("--waive", each.case, "--reason", each.reason)]
        if dry_run:
            verdict = replace(verdict, warnings=[*verdict.warnings, "This was a dry run: no ref changed."])
        show(verdict_lines(verdict, next_step(verdict, program(), ["gate", *again], applied=not dry_run)))
    click.get_current_context().exit(EXIT_CODES[verdict.outcome])


def _waivers(cases: tuple[str, ...], reasons: tuple[str, ...]) -> list[Waiver]:
    if len(reasons) not in (len(cases), min(len(cases), 1)) or not all(reason.strip() for reason in reasons):
        raise InputError(
            "--waive and --reason go together", "Give one --reason for all waived cases, or one for each."
        )
    return [Waiver(case, reasons[position % len(reasons)]) for position, case in enumerate(cases)]
