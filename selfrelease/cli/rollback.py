import click

from selfrelease.cli.options import EXIT_CODES, open_project, push_option
from selfrelease.cli.reports import Reports, report_options
from selfrelease.release.undo import rollback


@click.command("rollback")
@click.argument("tag", required=False)
@click.option("--blueprint", metavar="NAME", help="With no TAG, undo this blueprint's latest release.")
@push_option
@report_options
def command(tag: str | None, blueprint: str | None, push: str | None, reports: Reports) -> None:
    """Undo a release, as a new release.

    TAG is by default the latest. It runs nothing, and is recorded as untested. Exits with 3 if later
    changes are in the way.
    """
    project = open_project(push)
    project.repository.require_whole_history()
    verdict = rollback(project, tag, blueprint)
    reports.send(verdict)
    click.get_current_context().exit(EXIT_CODES[verdict.outcome])
