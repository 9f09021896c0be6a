import shlex
from functools import partial
from pathlib import Path

import click

from selfrelease.cli.grant_options import flags_to_repeat, grant_options
from selfrelease.cli.options import (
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
from selfrelease.core.errors import InputError
from selfrelease.core.text import some_of
from selfrelease.decision.verdict import Verdict
from selfrelease.release.gate import gate_pinned
from selfrelease.release.grants import Grants
from selfrelease.release.merged import Request, publish_first, release
from selfrelease.release.saved import save_release
from selfrelease.report.next_step import next_step
from selfrelease.runner.session import Options


@click.command("release")
@dry_run_option
@out_option
@push_option
@cluster_option
@grant_options
@report_options
@quick_option
@work_options
def command(
    dry_run: bool,
    out: Path | None,
    push: str | None,
    cluster: str | None,
    grants: Grants,
    reports: Reports,
    options: Options,
) -> None:
    """Tag what has reached main since each blueprint's last release. Main does not move.

    What passed `gate --check` is tagged with no run. Anything else, and any untested release, is compared
    with the last release that passed. Exits with 1 if that fails, and with 3 to hold.
    """
    with open_session(options, push, cluster) as session:
        project = session.project
        if unknown := [each.case for each in grants.waivers if not project.has_case(each.case)]:
            raise InputError(
                f"--waive names no case: {some_of(unknown)}", "Use an id as the report shows it."
            )
        verdicts = publish_first(project, grants.not_secret) if grants.publish_main else []
        request = Request(
            project.main_tip(), grants.signed(project), dry_run, retests_a_failure=bool(grants.waivers)
        )
        verdicts = verdicts or release(project, request, partial(gate_pinned, session))
    if out:
        save_release(request, verdicts, start_folder() / out)

    def step(verdict: Verdict) -> str:
        if out and verdict.outcome != "hold":
            return shlex.join([*program(), "apply", str(out)])
        again = ["release", *flags_of(options, push, cluster), *flags_to_repeat(grants, verdict)]
        return next_step(verdict, program(), again, applied=not dry_run)

    code = reports.send_all(verdicts, step, shared=start_folder() / out if out else None, dry_run=dry_run)
    click.get_current_context().exit(code)
