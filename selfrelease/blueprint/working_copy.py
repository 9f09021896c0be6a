"""The blueprints as they stand on disk, committed or not."""

from dataclasses import dataclass

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.project import Project, blueprint_names
from selfrelease.git.objects import uncommitted_paths, with_files_on_disk
from selfrelease.git.snapshot import Snapshot

LITTER = {"__pycache__", "node_modules", ".venv", ".pytest_cache", ".DS_Store"}


@dataclass(frozen=True)
class WorkingCopy:
    head: str
    snapshot: Snapshot
    left_out: list[str]
    """Uncommitted files of no blueprint, and .env files. A candidate is kept for ever, secrets and all."""

    @classmethod
    def of(cls, project: Project) -> "WorkingCopy":
        repository = project.repository
        uncommitted = [
            path for path in uncommitted_paths(repository) if not LITTER.intersection(path.split("/"))
        ]
        edits = [path for path in uncommitted if not is_private(path)]
        head = repository.commit_of("HEAD") or project.main_tip()
        in_folders = with_files_on_disk(repository, head, [path for path in edits if layout.locate(path)])
        owners = [Blueprint(name, in_folders) for name in blueprint_names(in_folders)]
        taken = {
            path
            for path in edits
            if path == layout.CONFIG or layout.locate(path) or any(owner.owns(path) for owner in owners)
        }
        left_out = [path for path in uncommitted if path not in taken]
        return cls(head, with_files_on_disk(repository, head, sorted(taken)), left_out)


def is_private(path: str) -> bool:
    return path.rpartition("/")[2].startswith(".env")
