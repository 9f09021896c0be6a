"""The files of a blueprint that a model may read: those that hold no credential."""

import shlex
from collections.abc import Iterable

from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.credential_check import Alarm, CredentialCheck, clearing_flags, listed
from selfrelease.core.errors import InputError
from selfrelease.runner.progress import Progress


class Readable:
    def __init__(self, check: CredentialCheck, progress: Progress) -> None:
        self._check, self._progress = check, progress
        self._alarms: dict[tuple[str, str], list[Alarm]] = {}
        """By a file's path and blob."""
        self._told: set[str] = set()

    def withheld(self, blueprint: Blueprint) -> dict[str, list[Alarm]]:
        """The files that hold credentials, each with its alarms. The user is told of each once."""
        files = blueprint.runtime
        keys = {path: (path, entry.blob) for path, entry in files.entries.items()}
        for path, content in files.read_many(path for path in keys if keys[path] not in self._alarms).items():
            self._alarms[keys[path]] = self._check.in_files({path: content})
        found = {path: alarms for path, key in keys.items() if (alarms := self._alarms.get(key))}
        for path in sorted(found.keys() - self._told):
            self._told.add(path)
            self._progress.say(f"Kept from the model, as it holds a credential: {listed(found[path])}")
        return found

    def require(self, blueprint: Blueprint, paths: Iterable[str]) -> None:
        """Raises InputError if a file that is to be changed is withheld."""
        withheld = self.withheld(blueprint)
        if alarms := [alarm for path in paths for alarm in withheld.get(path, ())]:
            raise InputError(
                f"No model may read or change a file with a credential: {listed(alarms)}",
                "Take it out on main, and pass it in a variable that `env` names in evals/gate.yaml. "
                f"If it is no secret, run `selfrelease propose` with {shlex.join(clearing_flags(alarms))}.",
            )
