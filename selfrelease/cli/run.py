from collections.abc import Sequence

import click
from rich.text import Text

from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.project import Project, choose_blueprint
from selfrelease.blueprint.working_copy import WorkingCopy
from selfrelease.cli.console import say, show, show_json
from selfrelease.cli.options import (
    blueprint_option,
    json_option,
    not_secret_option,
    open_session,
    work_options,
)
from selfrelease.core.errors import InputError
from selfrelease.git.snapshot import Snapshot
from selfrelease.proxy.services import how_to_declare
from selfrelease.release.main_history import remember_run
from selfrelease.report.as_json import SCHEMA, usage_json
from selfrelease.report.results import result_lines, results_json
from selfrelease.report.text import cost_of, sandbox_label
from selfrelease.runner.harness import Harness
from selfrelease.runner.session import Options
from selfrelease.runner.suite import Suite


@click.command("run")
@click.argument("ref", required=False)
@blueprint_option
@not_secret_option
@json_option
@work_options
def command(
    ref: str | None, blueprint: str | None, not_secret: tuple[str, ...], as_json: bool, options: Options
) -> None:
    """Run the cases on a commit or the working tree.

    Without REF, uncommitted edits count. Exits with 0 even where cases fail.
    """
    with open_session(options) as session:
        snapshot = snapshot_at(session.project, ref, not_secret)
        chosen = Blueprint(choose_blueprint(snapshot, blueprint), snapshot)
        chosen.validate()
        with Harness(session, chosen) as harness:
            runner = harness.runner(chosen)
            cases = {case.id: case for case in Suite.of(chosen, [runner]).cases}
            trials = harness.run_suite(runner, list(cases.values()))
            remember_run(session, chosen, runner.version, trials)
        if as_json:
            about = {"schema": SCHEMA, "blueprint": chosen.name, "sandbox": session.backend}
            show_json(
                {**about, "cases": results_json(harness, cases, trials), "usage": usage_json(session.usage())}
            )
        elif trials:
            footer = Text(f"{cost_of(session.usage())}; sandbox: {sandbox_label(session.backend)}", "dim")
            show([*result_lines(harness, cases, trials), footer])
        else:
            click.echo(
                f"{chosen.name} has no cases yet. Add some under {chosen.path('evals/cases/')}, "
                "or run `selfrelease cases draft`."
            )
        if undeclared := sorted(
            {address for trial in trials if trial.passed for address in trial.undeclared}
        ):
            session.warn_once(how_to_declare(undeclared))
        harness.require_scored(trials)


def snapshot_at(project: Project, ref: str | None, not_secret: Sequence[str] = ()) -> Snapshot:
    repository = project.repository
    if ref is None and repository.checkout:
        files = WorkingCopy.of(project, not_secret, to_run=True).files
        for omission in files.omissions():
            say(omission)
        return files.snapshot
    commit = project.tip_of(ref or project.main_branch) or repository.commit_of(ref or "HEAD")
    if commit is None:
        raise InputError(f"There is no branch, tag or commit {ref!r}", "See `git branch` for the names.")
    return Snapshot.of(repository, commit)
