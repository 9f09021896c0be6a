"""The blueprints as they stand on disk, committed or not."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import matches
from selfrelease.blueprint.credential_check import CredentialCheck
from selfrelease.blueprint.documents import check_size
from selfrelease.blueprint.project import Project
from selfrelease.blueprint.selection import Selection, select_files
from selfrelease.blueprint.settings import GateSettings
from selfrelease.blueprint.yaml_files import load_yaml


@dataclass(frozen=True)
class WorkingCopy:
    head: str
    files: Selection
    check: CredentialCheck

    @classmethod
    def of(cls, project: Project, not_secret: Sequence[str] = (), scope: Sequence[str] = ()) -> "WorkingCopy":
        """An untracked file of any kind is taken if `scope` names it, and not by a pattern."""
        repository = project.repository
        settings = _settings_on_disk(project)
        included = [pattern for each in settings for pattern in each.include]
        variables = project.secret_variables.union(*(each.env for each in settings))
        head = repository.commit_of("HEAD") or project.main_tip()
        check = CredentialCheck(repository, variables, not_secret)

        def belongs(path: str) -> bool:
            return bool(path == layout.CONFIG or layout.locate(path)) or any(
                matches(path, pattern) for pattern in included
            )

        folders = [".", *(each.as_posix() for each in _blueprint_folders(project))]
        named = {posixpath.normpath(f"{folder}/{path}") for folder in folders for path in scope}
        return cls(head, select_files(repository, head, belongs, check, named), check)


def _blueprint_folders(project: Project) -> list[Path]:
    checkout = project.repository.folder
    return [folder.relative_to(checkout) for folder in checkout.glob(f"{layout.BLUEPRINTS}/*")]


def _settings_on_disk(project: Project) -> list[GateSettings]:
    """They say which files belong, so they are read before any is written to git."""
    settings = []
    for path in (folder / layout.GATE_SETTINGS for folder in _blueprint_folders(project)):
        file = project.repository.folder / path
        if file.is_file() and not file.is_symlink():
            check_size(str(path), file.stat().st_size)
            settings.append(load_yaml(path.as_posix(), file.read_bytes()).as_(GateSettings))
    return settings
