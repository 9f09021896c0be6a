"""The steps by which main came to be, and which of them are still in effect.

That is kept for each file, since `rollback --to` can undo one blueprint's part of a release alone.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from selfrelease.audit.header import Header
from selfrelease.audit.history import AuditRecord
from selfrelease.audit.releases import Releases, blueprint_of
from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.decision.rollback import Rollback
from selfrelease.git.objects import ABSENT
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import Snapshot, is_within


@dataclass(frozen=True, eq=False)
class Step:
    """A release, or a run of commits that are in no release. Only a release has a record and a header."""

    base: str
    commit: str
    blobs: Mapping[str, str | None]
    """The files that it changed, less the intents, each with its new blob. A deleted one has none."""
    record: AuditRecord | None = None
    header: Header | None = None

    @cached_property
    def paths(self) -> frozenset[str]:
        return frozenset(self.blobs)

    @property
    def tags(self) -> list[str]:
        return self.header.releases if self.header else []

    @property
    def name(self) -> str:
        """What to call it on the command line."""
        return next(iter(self.tags), self.commit[:10])

    @property
    def blueprints(self) -> list[str]:
        """Those that it gave a new version."""
        return list(filter(self.header.affects, self.header.touched)) if self.header else []

    @property
    def is_rollback(self) -> bool:
        return bool(self.header and self.header.rollback)

    def tag_of(self, blueprint: str) -> str | None:
        return next((tag for tag in self.tags if blueprint_of(tag) == blueprint), None)


Effect = set[tuple[Step, str]]
"""Steps, each with a file in which its change stands."""


class Shift(NamedTuple):
    """What a step puts into effect, and what it takes out."""

    gained: Effect
    lost: Effect

    def applied_to(self, effect: Effect) -> Effect:
        return (effect - self.lost) | self.gained


def owned_by(names: Iterable[str], *snapshots: Snapshot) -> Callable[[str], bool]:
    """Tells whether one of these blueprints owns a path in one of these trees. Intents do not count."""
    owners = [Blueprint(name, snapshot) for name in names for snapshot in snapshots]
    readable = [each for each in owners if each.has_readable_settings]
    return lambda path: (
        not layout.is_in_intents(path)
        and (
            any(is_within(path, each.folder) for each in owners) or any(each.owns(path) for each in readable)
        )
    )


class Lineage:
    def __init__(self, releases: Releases) -> None:
        self.releases, self.project, self.tip = releases, releases.project, releases.tip
        self.steps: list[Step] = []
        """Oldest first, from the first release on."""
        self.effect: Effect = set()
        self._shifts: dict[Step, Shift] = {}
        for step in _steps(releases):
            rollback, shift = step.header and step.header.rollback, Shift(set(), set())
            if rollback and (target := self.target_of(rollback)):
                name = blueprint_of(rollback.release)
                shift = self.returning(target, name, step.base) if rollback.to else self.undoing(target)
            paths = step.paths.union(path for _, path in shift.gained | shift.lost)
            shift.gained.update((step, path) for path in paths)
            self.effect -= shift.lost
            self.effect |= shift.gained
            self._shifts[step] = shift
            self.steps.append(step)

    def snapshot(self, commit: str) -> Snapshot:
        return Snapshot.of(self.project.repository, commit)

    def named(self, name: str) -> Step | None:
        """By a tag or a commit. The records come first, as a clone may lack the tag."""
        if tagged := next((step for step in reversed(self.steps) if name in step.tags), None):
            return tagged
        repository = self.project.repository
        commit = repository.commit_of(f"refs/tags/{name}") or repository.commit_of(name)
        return next((step for step in self.steps if step.header and step.commit == commit), None)

    def target_of(self, rollback: Rollback) -> Step | None:
        """The release that it undoes, or returns to. Several blueprints' may be on one commit."""
        there = [step for step in self.steps if step.header and step.commit == rollback.commit]
        return min(there, key=lambda step: rollback.release not in step.tags, default=None)

    def is_rolled_back(self, tag: str) -> bool:
        step = self.named(tag)
        return bool(step and step.paths and not self.stands(step, [blueprint_of(tag)], self.effect))

    def after(self, step: Step) -> list[Step]:
        return self.steps[self.steps.index(step) + 1 :]

    def newest_in_effect(self, blueprint: str | None) -> Step | None:
        """The newest release that is no rollback, and that has not been undone."""
        for step in reversed(self.steps):
            is_wanted = step.header and not step.is_rollback and blueprint in (None, *step.blueprints)
            if is_wanted and self.stands(step, [blueprint] if blueprint else step.blueprints, self.effect):
                return step
        return None

    def standing(self, step: Step) -> set[str]:
        """The files in which the step is still in effect."""
        return {path for each, path in self._shifts[step].gained & self.effect if each is step}

    def stands(self, step: Step, blueprints: Sequence[str], effect: Effect) -> bool:
        """Whether the step is in effect in these blueprints, whatever is left of it outside them."""
        paths = {path for path in step.paths if (step, path) in effect}
        if not paths or paths == step.paths:
            return bool(paths)
        own = set(filter(owned_by(blueprints, *map(self.snapshot, (step.base, step.commit))), step.paths))
        return bool(paths & own) or not own

    def overturned(self, step: Step) -> set[str]:
        """The files in which a later rollback has reversed some of what this one did."""
        shift = self._shifts[step]
        changes = (shift.gained - self.effect) | (shift.lost & self.effect)
        return {path for each, path in changes if not each.is_rollback} & self.standing(step)

    def built_on(self, step: Step, path: str) -> Iterator[Step]:
        """The steps that changed a file while this one was in effect there, and that are in effect now."""
        in_effect = True
        for later in self.after(step):
            shift = self._shifts[later]
            in_effect = (step, path) in shift.gained or (in_effect and (step, path) not in shift.lost)
            if in_effect and not later.is_rollback and (later, path) in self.effect:
                yield later

    def undoing(self, step: Step) -> Shift:
        """The shift that a rollback of this step makes."""
        shift, paths = self._shifts[step], self.standing(step)
        # `release` gives each blueprint its own step, and those of one commit may share a file.
        shared = {
            (each, path)
            for each in self.steps
            if each.header and each.commit == step.commit
            for path in paths
        }
        return Shift(
            {change for change in shift.lost - self.effect if change[1] in paths},
            {change for change in (shift.gained | shared) & self.effect if change[1] in paths},
        )

    def returning(self, step: Step, blueprint: str, main: str) -> Shift:
        """The shift that a blueprint's return to this release makes."""
        then: Effect = set()
        for each in self.steps[: self.steps.index(step) + 1]:
            then -= self._shifts[each].lost
            then |= self._shifts[each].gained
        is_returned = self.returned_files(step, blueprint, main)
        return Shift(
            {change for change in then - self.effect if is_returned(change[1])},
            {change for change in self.effect - then if is_returned(change[1])},
        )

    def returned_files(self, step: Step, blueprint: str, main: str) -> Callable[[str], bool]:
        """Tells whether a blueprint's return to this release sets a file back.

        Of the files that it has come to include since, it sets back only those that its releases changed.
        The others may be anybody's. If a release changed only others, it sets those back.
        """
        then, now = (owned_by([blueprint], self.snapshot(each)) for each in (step.commit, main))
        releases = [each for each in self.after(step) if blueprint in each.blueprints]
        released = {path for each in releases for path in each.paths}
        by_others = (
            each for each in releases if each.blueprints == [blueprint] and not any(map(now, each.paths))
        )
        seen = {
            path
            for each in by_others
            for path in each.paths
            if path != layout.CONFIG and not layout.locate(path)
        }
        return lambda path: then(path) or (path in released and now(path)) or path in seen


def _steps(releases: Releases) -> list[Step]:
    """What `release` has tagged is one blueprint's part of its commits. The rest of them is in no release."""
    spans: list[tuple[str, str, AuditRecord | None, Header | None]] = []
    for commit, record, header in releases.tagged:
        if header.merged and not header.releases:
            continue
        reached = commit if header.merged else str(header.base)
        spans += [(spans[-1][1], reached, None, None)] if spans and spans[-1][1] != reached else []
        base = header.merged.since if header.merged else reached
        spans.append((base, commit, record, _with_later_flips(header, commit, releases)))
    spans += [(spans[-1][1], releases.tip, None, None)] if spans and spans[-1][1] != releases.tip else []
    changed = _changed_blobs(releases.project.repository, [span[:2] for span in spans])

    steps, later, places = [], list[Step](), releases.places
    for (base, commit, own_record, own_header), blobs in reversed(list(zip(spans, changed, strict=True))):
        later = [step for step in later if places.get(step.base, 0) < places[commit]]
        merged = own_header.merged if own_header else None
        if merged:
            blobs = {path: blobs[path] for path in merged.paths if path in blobs}
        elif own_header is None:
            blobs = {
                path: blob for path, blob in blobs.items() if not any(path in step.paths for step in later)
            }
        steps.append(Step(base, commit, blobs, own_record, own_header))
        later += steps[-1:] if merged else []
    return [step for step in reversed(steps) if step.header or step.blobs]


def _with_later_flips(header: Header, commit: str, releases: Releases) -> Header:
    """What an untested release fixed is known only from its later test."""
    retests = [retest for tag in header.releases if (retest := releases.retests.get((commit, tag)))]
    flips = {name: each for retest in retests for name, each in retest.blueprints.items()}
    return header.model_copy(update={"blueprints": header.blueprints | flips}) if flips else header


def _changed_blobs(repository: Repository, spans: Sequence[tuple[str, str]]) -> list[dict[str, str | None]]:
    """For each pair of commits, the files that differ. One git process lists them all."""
    flags = (
        "-r",
        "-z",
        "--raw",
        "--no-abbrev",
        "--always",
        "--no-renames",
        "--ignore-submodules=none",
        "--stdin",
    )
    pairs = "".join(f"{commit} {base}\n" for base, commit in spans).encode()
    words = map(os.fsdecode, repository.run("diff-tree", *flags, stdin=pairs).split(b"\0")[:-1])
    changed: list[dict[str, str | None]] = []
    for word in words:
        if not word.startswith(":"):
            changed.append({})
        elif not layout.is_in_intents(path := next(words)):
            _, mode, _, blob, _ = word.split()
            changed[-1][path] = None if mode == ABSENT else blob
    return changed
