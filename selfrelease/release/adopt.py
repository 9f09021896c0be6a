"""`init`: puts a new blueprint together from a template, or from an existing agent and its cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from selfrelease.blueprint import layout, templates
from selfrelease.blueprint.adoption import Code, guess_columns, visible_files
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.case_files import read_cases
from selfrelease.blueprint.cases import Case, require_unique_ids
from selfrelease.blueprint.credential_check import CredentialCheck
from selfrelease.blueprint.dependency_files import BESIDE, tool_for
from selfrelease.blueprint.documents import check_size
from selfrelease.blueprint.dotenv import read_dotenv, variables_of
from selfrelease.blueprint.selection import Selection, select_files
from selfrelease.blueprint.settings import BlueprintSpec, Config
from selfrelease.blueprint.splits import input_key, sealed_keys, split_file
from selfrelease.blueprint.variables_read import VariablesRead
from selfrelease.blueprint.yaml_files import dump_yaml, load_yaml
from selfrelease.core.errors import InputError
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import is_within
from selfrelease.release.setup import add_blueprint

PROMPT_EXAMPLE = "triage"


@dataclass(frozen=True)
class CaseFile:
    path: Path
    content: bytes
    columns: dict[str, str]
    cases: list[Case]

    @classmethod
    def read(cls, path: Path, columns: Mapping[str, str]) -> "CaseFile":
        check_size(str(path), path.stat().st_size)
        content = path.read_bytes()
        columns = guess_columns(str(path), content, columns)
        cases = list(read_cases(str(path), content, columns))
        require_unique_ids(cases)
        for case in cases:
            case.refuse_misspelt_keys()
        if not cases:
            raise InputError(f"{path} holds no cases", "Add a row with an input and what is expected.")
        return cls(path, content, columns, cases)

    def place_in(self, repository: Repository) -> str | None:
        """Its path from the root, if it can stay there: in the repository, and not ignored by git."""
        whole = self.path.resolve()
        place = whole.is_relative_to(repository.folder) and whole.relative_to(repository.folder).as_posix()
        return place if place and place in visible_files(repository) else None

    def sealed_ids(self, share: float) -> dict[str, bytes]:
        keys = sealed_keys(self.path.name, self.cases, share) if share else set()
        ids = [case.id for case in self.cases if input_key(case) in keys]
        if odd := [each for each in ids if len(each.splitlines()) > 1]:
            raise InputError(
                f"The id {odd[0]!r} has a line break, so it cannot be sealed", "Give it another."
            )
        return (
            {layout.SEALED_IDS: "".join(each + "\n" for each in ids).encode(errors="replace")} if ids else {}
        )

    def copies(self, share: float) -> dict[str, bytes]:
        name = self.path.name.lstrip(".")
        if not share:
            return {f"{layout.CASES}/{name}": self.content}
        name, development, sealed = split_file(name, self.content, self.columns, share)
        return {f"{layout.CASES}/{name}": development, f"{layout.HOLDOUT}/{name}": sealed}


@dataclass(frozen=True)
class Wanted:
    name: str
    template: str | None = None
    spec: BlueprintSpec = field(default_factory=BlueprintSpec)
    cases: CaseFile | None = None
    holdout: float = 0
    scorer: str = "exact"
    not_secret: Sequence[str] = ()


def adopt(repository: Repository, wanted: Wanted) -> tuple[Blueprint, Selection]:
    """Commits the blueprint, with the uncommitted files that it needs."""
    check, cases = CredentialCheck(repository, (), wanted.not_secret), wanted.cases
    settings: dict[str, object] = {"scorer": wanted.scorer}
    files, taken = {} if wanted.spec.has_code else _template(wanted), [layout.CONFIG]
    place = cases.place_in(repository) if cases else None
    if cases and place:
        files |= cases.sealed_ids(wanted.holdout)
        settings |= {"cases": [place], "columns": cases.columns}
        taken.append(place)
    elif cases:
        check.require_none(
            {cases.path.name: cases.content}
        )  # under its own name, since a split moves its lines
        files |= cases.copies(wanted.holdout)
        settings["columns"] = cases.columns
    if wanted.spec.has_code:
        code = Code.behind(repository, wanted.spec)
        include = [each for each in code.include if each != place]
        settings |= {"include": include, "pythonpath": code.pythonpath, "python": code.python}
        settings["env"] = _variables_read(repository, code)
        workdir = {} if wanted.spec.entry else {"workdir": "."}
        dependencies = {"dependencies": code.dependencies} if code.dependencies else {}
        files[layout.SPEC] = dump_yaml(wanted.spec.model_dump(exclude_defaults=True) | workdir | dependencies)
        taken += include
        for lock in code.dependencies:
            taken += [lock, *(Path(lock).with_name(name).as_posix() for name in BESIDE[tool_for(lock)])]
    if cases or wanted.spec.has_code:
        files[layout.GATE_SETTINGS] = templates.agent_settings(settings)

    head = repository.commit_of("HEAD")
    if head and repository.blobs([f"{head}:{layout.CONFIG}"])[0] is not None:
        taken.remove(layout.CONFIG)
    selection = select_files(
        repository, head, lambda path: any(is_within(path, each) for each in taken), check, [place or ""]
    )
    return add_blueprint(repository, wanted.name, files, selection), selection


def _template(wanted: Wanted) -> dict[str, bytes]:
    if wanted.template == "support":
        return templates.example("support")
    if wanted.template == "prompt" and not wanted.cases:
        return templates.example(PROMPT_EXAMPLE)
    if wanted.template == "prompt" or (wanted.cases and not wanted.template):
        return templates.prompt_only()
    return templates.toolbox()


def _variables_read(repository: Repository, code: Code) -> list[str]:
    file = repository.folder / layout.CONFIG
    config = load_yaml(layout.CONFIG, file.read_bytes()).as_(Config) if file.is_file() else Config()
    paths = (repository.folder / path for path in code.sources)
    sources = [path.read_bytes() for path in paths if path.is_file()]
    return VariablesRead.by(
        sources, config, read_dotenv(repository, None), variables_of(repository, None)
    ).plain
