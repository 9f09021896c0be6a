from pathlib import Path

import click

from selfrelease.audit.releases import Releases
from selfrelease.cli.console import show_json, warn
from selfrelease.cli.options import json_option, not_secret_option, open_history, start_folder
from selfrelease.core.text import counted, some_of
from selfrelease.deploy.deployed import doubts_about
from selfrelease.deploy.export import export
from selfrelease.report.as_json import SCHEMA
from selfrelease.report.text import one_line


@click.command("export")
@click.argument("tag")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@not_secret_option
@json_option
def command(tag: str, folder: Path, not_secret: tuple[str, ...], as_json: bool) -> None:
    """Write a release's files to a new or empty folder, for deployment.

    They are the files that the sandbox held, so no case is among them. release.json beside them names the
    release, its model and each file's hash.
    """
    releases = Releases(open_history())
    release, manifest, _ = export(
        releases, tag.removeprefix("refs/tags/"), start_folder() / folder, not_secret
    )
    warnings = [each.message for each in doubts_about(releases, release)]
    if manifest.left_out:
        warnings.append(f"Left out, for the credential in it: {some_of(manifest.left_out, 10)}.")
    for warning in warnings:
        warn(warning)
    if as_json:
        about = manifest.model_dump(include={"release", "commit", "model", "files", "left_out"})
        show_json({"schema": SCHEMA, **about, "status": release.status, "warnings": warnings})
    else:
        click.echo(one_line(f"Wrote {manifest.release} to {folder}: {counted(len(manifest.files), 'file')}."))
