"""The options and set-up that several commands share."""

import functools
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from selfrelease.audit.history import History
from selfrelease.blueprint.project import Project, choose_blueprint
from selfrelease.cli.console import ConsoleProgress
from selfrelease.core.errors import InputError
from selfrelease.git.repository import Repository
from selfrelease.release.publishing import open_remote
from selfrelease.runner.session import Options, Session

EXIT_CODES = {"promote": 0, "discard": 1, "hold": 3}

blueprint_option = click.option("--blueprint", metavar="NAME", help="Needed only where there are several.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object on stdout.")
scope_option = click.option(
    "--scope", metavar="GLOB", multiple=True, help="What the change may touch, from the blueprint's folder."
)
push_option = click.option(
    "--push",
    metavar="REMOTE",
    is_eager=True,
    help="Work from this remote's main, and publish this decision there in one atomic push.",
)
publish_main_option = click.option(
    "--publish-main",
    is_flag=True,
    callback=lambda context, _, given: _needs_push(context, given),
    help="With --push, first send the local main, with its releases' records and tags.",
)
not_secret_option = click.option(
    "--not-secret",
    metavar="FILE:LINE",
    multiple=True,
    help="Clear a false alarm about a credential, for good.",
)
quick_option = click.option(
    "--quick", is_flag=True, help="Confirm the flips that show, but spend no runs on ruling losses out."
)
sandbox_option = click.option(
    "--sandbox",
    type=click.Choice(["auto", "bubblewrap", "landlock", "none"]),
    default="auto",
    help="auto picks bubblewrap, else Landlock. none runs the code with no isolation.",
)
dry_run_option = click.option("--dry-run", is_flag=True, is_eager=True, help="Decide, but change no ref.")
out_option = click.option(
    "--out",
    metavar="DIR",
    type=click.Path(path_type=Path),
    callback=lambda context, _, given: _needs_a_dry_run(context, given),
    help="With --dry-run, save it for `apply`.",
)
cluster_option = click.option(
    "--cluster", metavar="ADDRESS", help="Run the cases on this Dask scheduler's workers."
)
KINDS = click.Choice(["fix", "feature", "refactor"], case_sensitive=False)

_WORK_OPTIONS = (
    click.option(
        "--model", metavar="NAME", help="The engine's model. Else SELFRELEASE_MODEL, else selfrelease.yaml."
    ),
    sandbox_option,
    click.option(
        "--jobs",
        "-j",
        metavar="N",
        type=click.IntRange(1, 1024),
        help="Cases at once. One a core, or 8 where models are called.",
    ),
    click.option(
        "--max-calls",
        metavar="N",
        type=click.IntRange(0),
        help="Send at most this many calls to models and services.",
    ),
    click.option(
        "--budget-usd",
        metavar="USD",
        type=click.FloatRange(0),
        help="Spend at most this on models.",
    ),
)


def _needs_push(context: click.Context, given: bool) -> bool:
    if given and not context.params.get("push"):
        raise InputError("--publish-main needs a remote", "Add --push REMOTE.")
    return given


def _needs_a_dry_run(context: click.Context, given: Path | None) -> Path | None:
    if given and not context.params.get("dry_run"):
        raise InputError("--out saves a dry run for `apply`", "Add --dry-run.")
    return given


def work_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that bound the work, and passes them on as one `options` value."""

    @functools.wraps(command)
    def with_options(**values: Any) -> None:
        options = Options(**{field.name: values.pop(field.name, field.default) for field in fields(Options)})
        command(options=options, **values)

    return functools.reduce(lambda inner, option: option(inner), reversed(_WORK_OPTIONS), with_options)


def start_folder() -> Path:
    folder: Path = click.get_current_context().obj
    return folder


def program() -> list[str]:
    """How to call selfrelease on the same repository again."""
    return ["selfrelease", *([] if start_folder() == Path(".") else ["-C", str(start_folder())])]


def flags_of(options: Options, push: str | None = None, cluster: str | None = None) -> list[str]:
    """What a suggested command must repeat in order to do the same."""
    words = []
    for field in fields(Options):
        if (value := getattr(options, field.name)) != field.default:
            words += [f"--{field.name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return [*words, *(["--push", push] if push else []), *(["--cluster", cluster] if cluster else [])]


def open_project(remote: str | None = None) -> Project:
    repository = Repository(start_folder())
    return open_remote(repository, remote) if remote else Project.open(repository)


def open_history(blueprint: str | None = None) -> Project:
    project = open_project()
    project.require_the_trail()
    if blueprint and not History(project).about(blueprint):
        choose_blueprint(project.main_files(), blueprint)
    return project


def open_session(options: Options, remote: str | None = None, cluster: str | None = None) -> Session:
    return Session(open_project(remote), options, ConsoleProgress(), cluster)
