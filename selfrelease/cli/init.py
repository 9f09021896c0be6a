import shlex
import sys
from pathlib import Path

import click

from selfrelease.blueprint import layout, templates
from selfrelease.blueprint.adoption import Code, guess_columns
from selfrelease.blueprint.case_files import read_cases
from selfrelease.blueprint.cases import require_unique_ids
from selfrelease.blueprint.credential_check import CredentialCheck
from selfrelease.blueprint.documents import Document, check_size
from selfrelease.blueprint.project import Project, blueprint_names
from selfrelease.blueprint.selection import select_files
from selfrelease.blueprint.settings import BlueprintSpec
from selfrelease.blueprint.splits import split_file
from selfrelease.blueprint.yaml_files import dump_yaml
from selfrelease.cli.console import say
from selfrelease.cli.options import not_secret_option, open_project, program, start_folder
from selfrelease.core.errors import InputError
from selfrelease.core.text import counted, some_of
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import Snapshot, is_within
from selfrelease.github.setup import WORKFLOWS, check_action, installed_from, workflow_files
from selfrelease.release.setup import add_blueprint, add_files, open_or_create

PROMPT_EXAMPLE = "triage"
USUAL_HOLDOUT = 0.3
FEWEST_TO_OFFER_A_HOLDOUT = 20
FIRST_REQUEST = (
    """propose "Count the vowels in a text" --name count_vowels --example 'count_vowels("Area") == 3'"""
)


@click.command("init")
@click.argument("name", required=False)
@click.option(
    "--template",
    type=click.Choice(["functions", "prompt", "support"]),
    help="functions (the default) is an empty toolbox; prompt is an agent with no code; "
    "support is an example agent with tools.",
)
@click.option("--entry", metavar="MODULE:FUNCTION", help="Adopt this agent where it is.")
@click.option("--cases", metavar="FILE", type=click.Path(path_type=Path), help="Copy these cases in.")
@click.option(
    "--holdout",
    metavar="SHARE",
    type=click.FloatRange(0, 1, max_open=True),
    help="Seal this share of the cases, such as 0.3. In a terminal, you are asked.",
)
@click.option(
    "--column", metavar="FIELD=NAME", multiple=True, help="Your name for a field, as in input=question."
)
@click.option(
    "--scorer", metavar="NAME", default="exact", show_default=True, help="For the cases that name none."
)
@click.option(
    "--github",
    type=click.Choice(list(WORKFLOWS)),
    is_flag=False,
    flag_value="release",
    multiple=True,
    help="Also commit the workflows for this way of working. Alone, it means release. May be repeated.",
)
@click.option("--action", metavar="OWNER/REPO@COMMIT", help="Where those workflows get selfrelease from.")
@not_secret_option
def command(
    name: str | None,
    template: str | None,
    entry: str | None,
    cases: Path | None,
    holdout: float | None,
    column: tuple[str, ...],
    scorer: str,
    github: tuple[str, ...],
    action: str | None,
    not_secret: tuple[str, ...],
) -> None:
    """Start a knowledge base, or adopt an existing agent. Commits a new blueprint NAME.

    Where there is a blueprint already, --github alone only adds the workflows.
    """
    if action and not github:
        raise InputError("--action is for the workflows", "Add --github.")
    check_action(action)
    existing = _blueprints_here() if github and not (template or entry or cases) else []
    if not existing or name not in (None, *existing):
        existing = [_add_blueprint(name, template, entry, cases, holdout, column, scorer, not_secret)]
    if github:
        if "evolve" in github and len(existing) > 1 and name is None:
            raise InputError(
                "There are several blueprints", "Name the one to evolve: `init NAME --github evolve`."
            )
        _add_workflows(github, name or existing[0], action or installed_from())


def _blueprints_here() -> list[str]:
    repository = open_or_create(start_folder())
    return blueprint_names(Snapshot.of(repository, "HEAD")) if repository.commit_of("HEAD") else []


def _add_workflows(ways: tuple[str, ...], blueprint: str, action: str | None) -> None:
    project = open_project()
    files = workflow_files(ways, project.main_branch, blueprint, action)
    added = add_files(project.repository, files, "Run the gate on GitHub")
    say(f"Committed {', '.join(added)}." if added else "Those workflows are there already.")
    say("If cases call a model, set the secret OPENAI_API_KEY and the variable SELFRELEASE_MODEL.")
    if not action:
        say(
            "Also set the variables SELFRELEASE_REPOSITORY (OWNER/NAME) and SELFRELEASE_REF (a commit) "
            "to your copy of selfrelease. With --action, the workflows name it themselves."
        )


def _add_blueprint(
    name: str | None,
    template: str | None,
    entry: str | None,
    cases: Path | None,
    holdout: float | None,
    column: tuple[str, ...],
    scorer: str,
    not_secret: tuple[str, ...],
) -> str:
    if entry and template:
        raise InputError("--entry adopts your agent, so it takes no --template", "Leave one out.")
    if cases and template == "support":
        raise InputError("The support example has its own cases", "Leave out --cases.")
    if holdout and not cases:
        raise InputError("--holdout splits a file of cases", "Name it with --cases.")
    is_agent = bool(entry) or template == "prompt"
    usual_name = "support" if template == "support" else "agent" if is_agent else "toolbox"
    name = layout.check_name(name or usual_name)
    spec = Document("--entry", {"entry": entry}).as_(BlueprintSpec)
    case_files, columns = _case_files(start_folder() / cases, column, holdout) if cases else ({}, {})
    repository = open_or_create(start_folder())

    settings: dict[str, object] = {"scorer": scorer, "columns": columns}
    check, original, include = CredentialCheck(repository, (), not_secret), _place_of(repository, cases), []
    if cases:  # under its own name, since a split moves its lines
        check.require_none({original or cases.name: (start_folder() / cases).read_bytes()})
    if spec.entry:
        code = Code.behind(repository, spec.entry)
        settings |= {"include": code.include, "pythonpath": code.pythonpath, "python": code.python}
        files, include = {layout.SPEC: dump_yaml({"entry": spec.entry})}, code.include
    elif template == "support":
        files = templates.example(template)
    elif template == "prompt" and not cases:
        files = templates.example(PROMPT_EXAMPLE)
    elif template == "prompt" or (cases and not template):
        files = templates.prompt_only()
    else:
        files = templates.toolbox()
    if cases or entry:
        settings["copied_from"] = [original] if original else None
        files |= {**case_files, layout.GATE_SETTINGS: templates.agent_settings(settings)}

    head = repository.commit_of("HEAD")
    adopts = include if head else [*include, layout.CONFIG]
    adopted = select_files(
        repository,
        head,
        lambda path: path != original and any(is_within(path, each) for each in adopts),
        check,
    )
    blueprint = add_blueprint(repository, name, files, adopted)

    branch, main = repository.current_branch(), Project.open(repository).main_branch
    say(f"Committed {blueprint.folder} on {branch}, with {counted(len(blueprint.cases), 'case')}.")
    if edited := sorted({*adopted.taken}.difference(adopted.new)):
        say(f"Took your uncommitted edits to {some_of(edited, 10)}.")
    for remark in adopted.remarks():
        say(remark)
    if original and blueprint.owns(original):
        say(f"The agent cannot see {original}. Edit the copy in {blueprint.path(layout.EVALS)}/.")
    if blueprint.has_holdout:
        sealed = counted(len(blueprint.cases_in(layout.HOLDOUT)), "more case")
        say(f"Sealed {sealed} in {layout.HOLDOUT}/. Only `selfrelease holdout` runs them.")
    elif cases and holdout is None:
        say(f"No case is sealed. Before `evolve`, move some to {layout.HOLDOUT}/, as --holdout 0.3 does.")
    for key in ("include", "python", "columns"):
        if settings.get(key):
            say(f"{key}: {settings[key]} (change it in {blueprint.path(layout.GATE_SETTINGS)})")
    if branch != main:
        say(f"The gate judges by {main}, so merge this commit there first.")
    say(f"Next: {shlex.join(program())} {'run' if blueprint.cases or entry else FIRST_REQUEST}")
    return name


def _case_files(
    path: Path, given: tuple[str, ...], holdout: float | None
) -> tuple[dict[str, bytes], dict[str, str]]:
    if not all("=" in each for each in given):
        raise InputError("--column takes FIELD=NAME", "Write it like --column input=question.")
    check_size(str(path), path.stat().st_size)
    content = path.read_bytes()
    columns = guess_columns(str(path), content, dict(each.split("=", 1) for each in given))
    cases = list(read_cases(str(path), content, columns))
    require_unique_ids(cases)
    if not cases:
        raise InputError(f"{path} holds no cases", "Add a row with an input and what is expected.")
    name = path.name.lstrip(".")
    if holdout is None and len(cases) >= FEWEST_TO_OFFER_A_HOLDOUT and sys.stdin.isatty():
        question = (
            f"Seal {USUAL_HOLDOUT:.0%} of the {len(cases):,} cases, to show later whether gains are real?"
        )
        holdout = USUAL_HOLDOUT if click.confirm(question, default=True, err=True) else 0
    if not holdout:
        return {f"{layout.CASES}/{name}": content}, columns
    name, development, sealed = split_file(name, content, columns, holdout)
    return {f"{layout.CASES}/{name}": development, f"{layout.HOLDOUT}/{name}": sealed}, columns


def _place_of(repository: Repository, file: Path | None) -> str | None:
    """Its path from the repository's root, if it is in there."""
    if file and (whole := (start_folder() / file).resolve()).is_relative_to(repository.folder):
        return whole.relative_to(repository.folder).as_posix()
    return None
