"""Finds the commits that changed a blueprint on main without the gate."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from selfrelease.audit.history import AuditRecord
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.project import blueprint_names
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import Snapshot


class Change(NamedTuple):
    """A blueprint's change on main that is in no release."""

    blueprint: str
    commit: str
    check: AuditRecord | None
    """The decision that let it through. With none, it is a bypass."""


class Unreleased:
    """Walks main from its tip, and steps over each release."""

    def __init__(
        self,
        repository: Repository,
        decisions: Sequence[AuditRecord],
        bases: Mapping[str, str | None],
        tagged: Mapping[str, Collection[str]],
    ) -> None:
        """`bases` has the commits that the gate made, and `tagged` those that `release` has covered."""
        self._repository, self._bases, self._tagged = repository, bases, tagged
        passed = (each for each in reversed(decisions) if each.trailer("Verdict") == "promote")
        self._passed = {
            content: each
            for each in passed
            if each.mode in ("check", "release")
            for content in each.trailers.get("Content", [])
        }
        self._keys: dict[str, dict[str, str]] = {}

    def between(self, start: str, tip: str) -> Iterator[Change]:
        log = self._repository.text("rev-list", "--parents", f"{start}..{tip}").splitlines()
        parents = {commit: rest[0] for commit, *rest in map(str.split, log) if rest}
        stretch: list[str] = []
        commit: str | None = tip
        while commit:
            stretch.append(commit)
            if commit in self._bases or commit not in parents:
                yield from self._in(stretch)
                stretch = []
            commit = (self._bases.get(commit) or parents[commit]) if commit in parents else None

    def _in(self, stretch: list[str]) -> Iterator[Change]:
        """Commits of which the gate made none but the last, newest first."""
        if len(stretch) < 2:
            return
        for name in sorted({name for commit in stretch for name in self._keys_at(commit)}):
            keys = [self._keys_at(commit).get(name, "none") for commit in stretch]
            place, tagged = 0, self._tagged.get(name, ())
            while place < len(keys) - 1:
                commit, place = stretch[place], place + 1
                if keys[place - 1] == keys[place] or commit in tagged:
                    continue
                # A check stands for several commits after a rebase, but for none that is in a release.
                end = next((at for at in range(place, len(keys)) if stretch[at] in tagged), len(keys) - 1)
                checks = (
                    (at, self._passed.get(f"{name} {keys[at]} {keys[place - 1]}"))
                    for at in range(place, end + 1)
                )
                earlier, check = next(((at, each) for at, each in checks if each), (place, None))
                # `init` adds a blueprint without the gate, and there is nothing yet for it to break.
                if check or keys[place] != "none":
                    yield Change(name, commit, check)
                place = earlier

    def _keys_at(self, commit: str) -> dict[str, str]:
        if commit not in self._keys:
            snapshot = Snapshot.of(self._repository, commit)
            self._keys[commit] = {
                name: Blueprint(name, snapshot).content_key for name in blueprint_names(snapshot)
            }
        return self._keys[commit]
