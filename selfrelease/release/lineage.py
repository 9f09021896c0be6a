"""The steps by which main came to be, and which of them are still in effect.

That is kept for each file, since `rollback --to` can undo one blueprint's part of a release alone.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from selfrelease.audit.header import Header
from selfrelease.audit.history import AuditRecord, History
from selfrelease.audit.messages import trailers_of
from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.project import Project
from selfrelease.git.objects import ABSENT
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import Snapshot, is_within

Records = Mapping[tuple[str | None, str | None], tuple[AuditRecord, Header]]
"""The records of releases, by their candidate and base."""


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
        return (
            [name for name in self.header.touched if name not in self.header.unaffected]
            if self.header
            else []
        )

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


def blueprint_of(tag: str) -> str:
    return tag.rpartition("/")[0]


def release_records(project: Project) -> Records:
    """A damaged record is left out, so its release counts as commits that are in none."""
    history = History(project)
    headers, _ = history.headers([each for each in reversed(history.decisions()) if each.moved_main])
    return {
        (record.trailer("Candidate"), record.trailer("Base")): (record, header) for record, header in headers
    }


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
    def __init__(self, project: Project, tip: str, records: Records) -> None:
        self.project, self.tip = project, tip
        self.steps: list[Step] = []
        """Oldest first, from the first release on."""
        self.effect: Effect = set()
        self._shifts: dict[Step, Shift] = {}
        for step in _steps(project.repository, tip, records):
            rollback, shift = step.header and step.header.rollback, Shift(set(), set())
            if rollback and (target := self.release_at(rollback.commit)):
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

    def release_at(self, commit: str | None) -> Step | None:
        return next((step for step in self.steps if step.header and step.commit == commit), None)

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
        return Shift(
            {change for change in shift.lost - self.effect if change[1] in paths},
            {change for change in shift.gained & self.effect if change[1] in paths},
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


def _steps(repository: Repository, tip: str, records: Records) -> list[Step]:
    rows = repository.text("rev-list", "--no-commit-header", "--format=%H %T", tip).splitlines()
    trees = dict(row.split() for row in rows)
    messages = repository.messages("--topo-order", "--reverse", "--grep=^Selfrelease-Verdict: ", tip)
    spans: list[tuple[str, str, AuditRecord | None, Header | None]] = []
    for commit, message in messages.items():
        trailers = trailers_of(message)
        candidate, base = (trailers.get(key, [""])[0] for key in ("Candidate", "Base"))
        found = records.get((candidate, base))
        # A release that was amended or rebased holds more than its record says.
        if found and base in trees and trees[commit] == found[1].tree:
            spans += [(spans[-1][1], base, None, None)] if spans and spans[-1][1] != base else []
            spans.append((base, commit, *found))
    spans += [(spans[-1][1], tip, None, None)] if spans and spans[-1][1] != tip else []
    changed = _changed_blobs(repository, [span[:2] for span in spans])
    return [
        Step(base, commit, blobs, record, header)
        for (base, commit, record, header), blobs in zip(spans, changed, strict=True)
    ]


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
