import click
from rich.text import Text

from selfrelease.audit.lookup import decision_for
from selfrelease.audit.record import NOTES
from selfrelease.audit.releases import Releases
from selfrelease.cli.console import show
from selfrelease.cli.options import open_history
from selfrelease.cli.reports import Reports, report_options
from selfrelease.report.rounds import patch_lines
from selfrelease.report.text import one_line


@click.command("show")
@click.argument("ref")
@report_options
def command(ref: str, reports: Reports) -> None:
    """Show one decision in full, by tag, branch name or commit."""
    project = open_history()
    record = decision_for(project, ref)
    reports.send(Releases(project).with_status(record.verdict))
    if not reports.as_json:
        notes = [
            f"  git show {record.commit[:10]}:{one_line(path)}" for path in record.files.under(NOTES).entries
        ]
        ending = [
            f"Recorded on {record.date[:10]} in {record.commit[:10]}.",
            *(["The proposer's notes:"] if notes else []),
        ]
        show(
            [
                Text(),
                *patch_lines(record.verdict.diff),
                Text(),
                *(Text(line, "dim") for line in [*ending, *notes]),
            ]
        )
