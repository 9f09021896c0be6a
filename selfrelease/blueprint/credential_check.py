"""Finds the credentials that files or commits would add to git: well-known shapes, and keys that we hold."""

import os
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from selfrelease.blueprint.dotenv import read_dotenv
from selfrelease.blueprint.false_alarms import FalseAlarms, fingerprint_of
from selfrelease.core.credential_shapes import Credential, shapes_in
from selfrelease.core.errors import InputError
from selfrelease.core.secret_forms import credential_parts
from selfrelease.core.text import some_of
from selfrelease.git.objects import new_blobs
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import Snapshot

MOST_LISTED = 5

_NAMES_A_SECRET = re.compile(r"(?i).*((api|access|secret|private)_?key|token|secret|password)")
_RANDOM_RUN = re.compile("[A-Za-z0-9]{16}")


@dataclass(frozen=True)
class Alarm:
    """Where a credential stands, and what it is. It never holds the credential itself."""

    path: str
    line: int
    kind: str
    fingerprint: str
    commit: str | None = None

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"

    def __str__(self) -> str:
        return f"{self.place} ({self.kind}{f', in commit {self.commit[:10]}' if self.commit else ''})"


class CredentialError(InputError):
    """A credential was about to be written to git."""

    def __init__(self, alarms: Sequence[Alarm]) -> None:
        self.alarms = alarms
        super().__init__(
            f"secret: There is a credential at {listed(alarms)}, so nothing was written",
            "Take it out, and pass it in a variable that `env` names in evals/gate.yaml. "
            f"If it is no secret, run the command again with {shlex.join(clearing_flags(alarms))}.",
        )


def listed(alarms: Sequence[Alarm]) -> str:
    return some_of(map(str, alarms), MOST_LISTED)


def clearing_flags(alarms: Sequence[Alarm]) -> list[str]:
    places = dict.fromkeys(alarm.place for alarm in alarms[:MOST_LISTED])
    return [word for place in places for word in ("--not-secret", place)]


def key_variables(variables: Mapping[str, str]) -> list[str]:
    """The variables whose names say that they hold a key. One such as CACHE_KEY must also look like it."""
    return sorted(
        name
        for name, value in variables.items()
        if _NAMES_A_SECRET.fullmatch(name) or (name.lower().endswith("key") and _RANDOM_RUN.search(value))
    )


class CredentialCheck:
    def __init__(
        self, repository: Repository, variables: Iterable[str] = (), not_secret: Iterable[str] = ()
    ) -> None:
        """It knows the values of `variables`, and of any other variable that is named like a key.

        `not_secret` has the places, as FILE:LINE, whose alarms a person has cleared just now.
        """
        variables = set(variables)
        self._repository, self._false_alarms = repository, FalseAlarms(repository)
        self._not_secret = set(map(_place_of, not_secret))
        self._held = {
            part: f"the value of {name}"
            for values in (read_dotenv(repository, None), os.environ)
            for name in sorted({*variables, *key_variables(values)})
            for part in credential_parts(name, values.get(name, ""))
        }
        self.cleared: set[str] = set()
        """The fingerprints of the false alarms that it has met."""

    def holds_one(self, content: bytes) -> bool:
        return any(each.text not in self._false_alarms for _, each in self._credentials_in(content))

    def require_none(self, files: Mapping[str, bytes], before: Snapshot | None = None) -> None:
        if alarms := self.in_files(files, before):
            raise CredentialError(alarms)

    def in_files(self, files: Mapping[str, bytes], before: Snapshot | None = None) -> list[Alarm]:
        """What the same files hold in `before` is in git already, and raises no alarm."""
        found = [each for path, content in files.items() for each in self._found_in(path, content)]
        return self._new(found, before, files.keys())

    def in_commits(self, tip: str, base: str, *others: str) -> list[Alarm]:
        """In each commit that `base` and `others` lack, or its message, even if a later one takes it out."""
        found, paths, span = [], set(), (tip, "--not", base, *others)
        for commit, message in self._repository.messages(*span).items():
            found += self._found_in("message", message.encode(errors="replace"), commit)
        for commit, path, content in new_blobs(self._repository, *span):
            paths.add(path)
            found += self._found_in(path, content, commit) if content else []
        return self._new(found, Snapshot.of(self._repository, base) if found else None, paths)

    def _new(
        self, found: Sequence[tuple[Alarm, str]], before: Snapshot | None, paths: Iterable[str]
    ) -> list[Alarm]:
        if not found:
            return []
        # An older commit may have had a real one on the line that a person has looked at.
        newest = {each.place: each.commit for each, _ in reversed(found) if each.place in self._not_secret}
        self._false_alarms.remember(
            each.fingerprint for each, _ in found if (each.place, each.commit) in newest.items()
        )
        self.cleared.update(each.fingerprint for each, text in found if text in self._false_alarms)
        old = before.read_many(filter(before.__contains__, paths)).values() if before else ()
        known = {each.text for content in old for _, each in self._credentials_in(content)}
        alarms: dict[str, Alarm] = {}
        for alarm, text in found:
            if text not in known and alarm.fingerprint not in self.cleared:
                first = alarms.setdefault(alarm.fingerprint, alarm)
                if first.path == alarm.path:  # the newest commit's line, with the commit that brought it
                    alarms[alarm.fingerprint] = replace(first, commit=alarm.commit)
        return list({(alarm.place, alarm.commit): alarm for alarm in alarms.values()}.values())

    def _found_in(self, path: str, content: bytes, commit: str | None = None) -> list[tuple[Alarm, str]]:
        return [
            (Alarm(path, line, each.kind, fingerprint_of(each.text), commit), each.text)
            for line, each in self._credentials_in(content)
        ]

    def _credentials_in(self, content: bytes) -> Iterator[tuple[int, Credential]]:
        """Each with its line."""
        text = content.replace(b"\0", b"").decode(errors="replace")  # without its NULs, UTF-16 reads too
        held = [Credential(text.find(part), part, kind) for part, kind in self._held.items() if part in text]
        line, position = 1, 0
        for each in sorted([*held, *shapes_in(text)]):
            line, position = line + text.count("\n", position, each.start), each.start
            yield line, each


def _place_of(given: str) -> str:
    path, _, line = given.strip().rpartition(":")
    if not (path and line.isdecimal()):
        raise InputError(f"--not-secret {given} names no line", "Write FILE:LINE, as the alarm shows it.")
    return f"{posixpath.normpath(path.replace(os.sep, '/'))}:{int(line)}"
