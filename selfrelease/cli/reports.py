"""Sends one verdict to every format that was asked for."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click

from selfrelease.cli.console import show, show_json, warn
from selfrelease.cli.options import json_option, start_folder
from selfrelease.decision.verdict import Verdict
from selfrelease.report.as_json import verdict_json
from selfrelease.report.terminal import verdict_lines

FILE = click.Path(path_type=Path, dir_okay=False)

_OPTIONS = (
    json_option,
    click.option("--markdown", metavar="FILE", type=FILE, help="Also write a report that fits one comment."),
    click.option("--junit", metavar="FILE", type=FILE, help="Also write JUnit XML."),
    click.option("--html", metavar="FILE", type=FILE, help="Also write a page that works offline."),
    click.option(
        "--github", is_flag=True, help="In a job, write the step summary and the pull request's comment."
    ),
)


@dataclass(frozen=True)
class Reports:
    as_json: bool
    markdown: Path | None
    junit: Path | None
    html: Path | None
    github: bool

    def prepare(self) -> None:
        """So that a mistake shows before anything is spent or released."""
        for path in filter(None, (self.markdown, self.junit, self.html)):
            (start_folder() / path).parent.mkdir(parents=True, exist_ok=True)
        if self.github:
            from selfrelease.github.comment import summary_path

            summary_path()

    def send(self, verdict: Verdict, next_command: str | None = None, shared: Path | None = None) -> None:
        """Live data stays out of a GitHub job's output, and out of files in the `shared` folder."""
        if os.environ.get("GITHUB_ACTIONS"):
            verdict = verdict.published()
        if self.as_json:
            show_json(verdict_json(verdict))
        else:
            show(verdict_lines(verdict, next_command))
        if self.markdown or self.junit or self.html or self.github:
            self._write_files(verdict, next_command, shared)

    def _write_files(self, verdict: Verdict, next_command: str | None, shared: Path | None) -> None:
        from selfrelease.github.comment import report
        from selfrelease.report.html import html_of
        from selfrelease.report.junit import junit_of
        from selfrelease.report.markdown import markdown_of

        markdown, html = (
            functools.partial(each, next_command=next_command) for each in (markdown_of, html_of)
        )
        for path, draw in ((self.markdown, markdown), (self.junit, junit_of), (self.html, html)):
            if path is None:
                continue
            file = start_folder() / path
            is_shared = shared and file.resolve().is_relative_to(shared.resolve())
            try:
                file.write_text(
                    draw(verdict.published() if is_shared else verdict), "utf-8", errors="replace"
                )
            except OSError as error:  # the verdict has been applied, so its exit code must stand
                warn(f"{path} could not be written: {error.strerror}. `selfrelease show` draws it again.")
        if self.github and (warning := report(markdown(verdict))):
            warn(warning)


def report_options(command: Callable[..., None]) -> Callable[..., None]:
    """Passes them on as one `reports` value."""

    @functools.wraps(command)
    def with_reports(**values: Any) -> None:
        reports = Reports(**{field.name: values.pop(field.name) for field in fields(Reports)})
        reports.prepare()
        command(reports=reports, **values)

    return functools.reduce(lambda inner, option: option(inner), reversed(_OPTIONS), with_reports)
