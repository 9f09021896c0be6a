"""A repository seen as a knowledge base: its main branch, and the settings committed there."""

import contextlib
import os
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.dotenv import variables_of
from selfrelease.blueprint.false_alarms import FalseAlarms
from selfrelease.blueprint.settings import Config
from selfrelease.blueprint.yaml_files import load_yaml
from selfrelease.core.errors import InputError
from selfrelease.core.private_files import private_folder
from selfrelease.core.scrubber import Scrubber
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import Snapshot
from selfrelease.git.upstream import lag_of

USUAL_MAINS = ("main", "master")


@dataclass(frozen=True)
class Project:
    repository: Repository
    main_branch: str
    config: Config
    """Main's, never the checkout's: a candidate must not choose where the key is sent."""
    remote: str | None = None
    """Set where main is that remote's, and decisions are pushed there."""

    @classmethod
    def open(cls, repository: Repository, remote: str | None = None) -> "Project":
        branches = {} if remote else repository.refs("refs/heads/")
        if not branches.keys() & USUAL_MAINS:  # as in a CI job's clone
            for each in [remote] if remote else repository.remotes():
                branches = repository.refs(f"refs/remotes/{each}/") | branches
        if not branches and repository.commit_of("HEAD") is None:
            raise InputError(
                "This repository has no commits", "Run `selfrelease init`, or commit your files."
            )
        usual = next((name for name in USUAL_MAINS if name in branches), None) or default_branch(repository)
        usual = usual if usual in branches else None
        on_usual = _config_at(repository, branches[usual]) if usual else None
        main = (on_usual or _config_at(repository, "HEAD") or Config()).main or usual or "main"
        if main not in branches:
            repository.require_whole_history()
            raise InputError(
                f"The main branch `{main}` does not exist",
                f"Fetch it (`git fetch origin {main}:{main}`), or commit `main: NAME` in {layout.CONFIG}.",
            )
        config = on_usual if main == usual else _config_at(repository, branches[main])
        return cls(repository, main, config or Config(), remote)

    def main_tip(self) -> str:
        if tip := self.published_tip(self.main_branch) if self.remote else self.tip_of(self.main_branch):
            return tip
        raise InputError(f"The main branch `{self.main_branch}` is gone", "Restore it from `git reflog`.")

    def main_files(self) -> Snapshot:
        return Snapshot.of(self.repository, self.main_tip())

    def tip_of(self, branch: str) -> str | None:
        return self.repository.branch_tip(branch) or self.published_tip(branch)

    def published_tip(self, branch: str) -> str | None:
        """As of the last fetch."""
        tips = (self.repository.target_of(f"refs/remotes/{each}/{branch}") for each in self.remotes)
        return next(filter(None, tips), None)

    def require_the_trail(self) -> None:
        """A clone of one branch has the tags, and would take them for no releases."""
        self.repository.require_whole_history()
        if self.remote or not self.remotes or self.tip_of(layout.AUDIT_BRANCH):
            return
        remote, name = self.remotes[0], shlex.quote(self.remotes[0])
        if "*" not in (self.repository.optional_text("config", "--get-all", f"remote.{remote}.fetch") or "*"):
            raise InputError(
                "This clone follows only some branches, so it lacks the audit trail",
                f"Run `git remote set-branches {name} '*' && git fetch {name}`.",
            )

    def behind(self) -> str | None:
        """A sentence on how to catch up, if the base is a local main that lacks commits of its upstream."""
        return None if self.remote else lag_of(self.repository, self.main_branch)

    @cached_property
    def remotes(self) -> list[str]:
        return [self.remote] if self.remote else self.repository.remotes()

    def blueprint_on_main(self, name: str | None) -> tuple[str, Blueprint]:
        """Main's commit, and the blueprint as it stands there."""
        commit = self.main_tip()
        snapshot = Snapshot.of(self.repository, commit)
        blueprint = Blueprint(choose_blueprint(snapshot, name), snapshot)
        blueprint.validate()
        return commit, blueprint

    def has_case(self, case_id: str) -> bool:
        files = self.main_files()
        return any(Blueprint(name, files).has_case(case_id) for name in blueprint_names(files))

    @cached_property
    def variables(self) -> dict[str, str]:
        return variables_of(self.repository, self.main_tip())

    @cached_property
    def secret_variables(self) -> set[str]:
        """The names of all keys, and of all that main's blueprints pass in."""
        return self.config.key_variables | passed_variables(self.main_files())

    @cached_property
    def scrubber(self) -> Scrubber:
        """The one that all text goes through before it is stored, printed or sent."""
        scrubber = Scrubber(FalseAlarms(self.repository))
        for name in sorted(self.secret_variables & self.variables.keys()):
            scrubber.add(name, self.variables[name])
        return scrubber

    @property
    def state_folder(self) -> Path:
        """The folder for what is local to this clone: inside .git, and its owner's alone."""
        return private_folder(self.repository.git_dir / layout.STATE)

    @property
    def environments_folder(self) -> Path:
        """Not in the cache's folder, which CI shares between pull requests."""
        return self.state_folder / "environments"

    @property
    def cache_folder(self) -> Path:
        ours, named = self.state_folder / "cache", os.environ.get("SELFRELEASE_CACHE")
        return Path(named).absolute() if named else private_folder(ours)


def default_branch(repository: Repository) -> str | None:
    """The branch that the first remote's HEAD names."""
    for remote in repository.remotes()[:1]:
        head = repository.optional_text("symbolic-ref", "-q", f"refs/remotes/{remote}/HEAD")
        return head and head.removeprefix(f"refs/remotes/{remote}/")
    return None


def _config_at(repository: Repository, commit: str) -> Config | None:
    found = repository.attempt("cat-file", "blob", f"{commit}:{layout.CONFIG}")
    return None if found.returncode else load_yaml(layout.CONFIG, found.stdout).as_(Config)


def blueprint_names(snapshot: Snapshot) -> list[str]:
    return layout.blueprints_in(snapshot.entries)


def passed_variables(snapshot: Snapshot) -> set[str]:
    names: set[str] = set()
    for blueprint in blueprint_names(snapshot):
        with contextlib.suppress(InputError):  # settings that cannot be read pass nothing in
            names.update(Blueprint(blueprint, snapshot).settings.env)
    return names


def choose_blueprint(snapshot: Snapshot, wanted: str | None) -> str:
    names = blueprint_names(snapshot)
    if not names:
        raise InputError("There is no blueprint under blueprints/", "Run `selfrelease init` to add one.")
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted is None or wanted not in names:
        problem = f"There is no blueprint {wanted!r}" if wanted else "There are several blueprints"
        raise InputError(problem, f"Pass --blueprint with one of: {', '.join(names)}.")
    return wanted
