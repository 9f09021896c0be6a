from pathlib import Path

import click

from selfrelease.cli.console import say, show_json
from selfrelease.cli.options import EXIT_CODES, open_project, publish_main_option, push_option, start_folder
from selfrelease.cli.reports import Reports, report_options
from selfrelease.core.errors import InputError
from selfrelease.release.handover import BUNDLE, take_over
from selfrelease.release.saved import apply_saved
from selfrelease.report.as_json import SCHEMA


@click.command("apply")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--candidate", metavar="COMMIT", help="Refuse results that are about any other commit.")
@click.option("--check", is_flag=True, help="Refuse results that could move main.")
@push_option
@publish_main_option
@report_options
def command(
    folder: Path, candidate: str | None, check: bool, push: str | None, publish_main: bool, reports: Reports
) -> None:
    """Apply what a dry run, or a run of evolve, saved.

    DIR is the one that was given to --out. It runs no code of the candidate's, and works the decision out
    again. Exits as the gate does.
    """
    project, folder = open_project(push), start_folder() / folder
    if (folder / BUNDLE).exists():
        if check or candidate:
            raise InputError(
                f"{folder} holds a run of `evolve`, not one verdict", "Save each in its own folder."
            )
        releases = take_over(project, folder, with_main=publish_main)
        say(f"Pushed the records, and {', '.join(releases) or 'no release'}. `git pull` brings them here.")
        if reports.as_json:
            show_json({"schema": SCHEMA, "releases": releases})
        return
    verdict = apply_saved(project, folder, expected=candidate, only_check=check, with_main=publish_main)
    reports.send(verdict)
    click.get_current_context().exit(EXIT_CODES[verdict.outcome])
