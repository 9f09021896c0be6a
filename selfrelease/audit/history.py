"""Reads the audit trail."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from selfrelease.audit import record
from selfrelease.audit.format_1 import upgraded
from selfrelease.audit.header import Header
from selfrelease.audit.messages import trailers_of
from selfrelease.audit.trail import records_beyond
from selfrelease.blueprint.layout import AUDIT_BRANCH
from selfrelease.blueprint.project import Project
from selfrelease.core.errors import InputError
from selfrelease.core.trial import SIDES, Side
from selfrelease.decision.verdict import Verdict
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import Snapshot
from selfrelease.scoring.taxonomy import Taxonomy

TAXONOMY = "taxonomy.json"


@dataclass(frozen=True, eq=False)
class AuditRecord:
    repository: Repository
    commit: str
    date: str
    subject: str
    trailers: dict[str, list[str]]
    """Without their `Selfrelease-` prefix."""

    def trailer(self, name: str) -> str | None:
        return next(iter(self.trailers.get(name, [])), None)

    @property
    def when(self) -> float:
        return datetime.fromisoformat(self.date).timestamp()

    @property
    def mode(self) -> str:
        return self.trailer("Mode") or "release"

    @property
    def moved_main(self) -> bool:
        return self.trailer("Verdict") == "promote" and self.mode in ("release", "rollback")

    @property
    def is_release(self) -> bool:
        return self.trailer("Verdict") == "promote" and self.mode not in ("check", "retest")

    @property
    def key(self) -> tuple[str | None, str | None]:
        """Its candidate and its base. Unlike its commit, they are the same in every copy of it."""
        return self.trailer("Candidate"), self.trailer("Base")

    @property
    def origin(self) -> str:
        return f"The audit record {self.commit[:10]}"

    def is_on_branch(self, branch: str) -> bool:
        """A ref's name holds no space, so the subject's second word is the whole of it."""
        return self.subject.partition(" ")[2].startswith(f"{branch}: ")

    def content_of(self, blueprint: str, side: Side) -> str | None:
        """The hash of the blueprint's files on that side."""
        return self._hash("Content", blueprint, side)

    def state_of(self, blueprint: str, side: Side) -> str | None:
        """The blueprint's `state_key` on that side, if the sides differ in it."""
        return self._hash("State", blueprint, side)

    def _hash(self, trailer: str, blueprint: str, side: Side) -> str | None:
        rows = (each.split(" ") for each in self.trailers.get(trailer, []))
        return next((words[1 + SIDES.index(side)] for words in rows if words[:-2] == [blueprint]), None)

    def read(self, path: str) -> bytes | None:
        return self.repository.blobs([f"{self.commit}:{path}"])[0]

    @cached_property
    def files(self) -> Snapshot:
        return Snapshot.of(self.repository, self.commit)

    @cached_property
    def verdict(self) -> Verdict:
        return record.read(upgraded(self.read), self.origin)


class History:
    def __init__(self, project: Project) -> None:
        self._repository = repository = project.repository
        self._headers: dict[str, Header | str] = {}
        ours, theirs = repository.branch_tip(AUDIT_BRANCH), project.published_tip(AUDIT_BRANCH)
        self.published = self._read(theirs)
        self.unpublished = self._read(ours, *(["--not", theirs] if theirs else []))
        if theirs and self.unpublished:
            own = set(records_beyond(repository, ours, theirs))
            self.unpublished = [each for each in self.unpublished if each.commit in own]
        by_date = heapq.merge(self.unpublished, self.published, key=lambda each: each.when, reverse=True)
        self.records = list(by_date)
        """This clone's own and the remote's, newest first."""
        self.shared = self.published if project.remote else self.records
        """Those that a new decision may build on. With `--push`, they must be on the remote."""

    def _read(self, tip: str | None, *limits: str) -> list[AuditRecord]:
        flags = ("-z", "--first-parent", "--min-parents=1", "--no-show-signature", "--format=%H%n%aI%n%B")
        log = self._repository.text("log", *flags, tip, *limits, "--") if tip else ""
        rows = (row.split("\n", 2) for row in log.split("\0") if row)
        return [
            AuditRecord(self._repository, commit, date, text.partition("\n")[0], trailers_of(text))
            for commit, date, text in rows
        ]

    def about(self, blueprint: str | None) -> list[AuditRecord]:
        return [each for each in self.records if blueprint in (None, *each.trailers.get("Blueprint", []))]

    def decisions(self, blueprint: str | None = None) -> list[AuditRecord]:
        return [each for each in self.about(blueprint) if each.trailer("Verdict")]

    def headers(self, decisions: Sequence[AuditRecord]) -> tuple[list[tuple[AuditRecord, Header]], list[str]]:
        """The readable ones with their headers, and a warning for each other. Far quicker than verdicts."""
        paths = (record.HEADER, record.PRINTED)  # format 1 kept half of its header in the second
        if unread := [each for each in decisions if each.commit not in self._headers]:
            self._repository.prefetch("--no-walk", *(each.commit for each in unread))
        contents = iter(
            self._repository.blobs([f"{each.commit}:{path}" for each in unread for path in paths])
        )
        for each in unread:
            files = {path: next(contents) for path in paths}
            try:
                self._headers[each.commit] = record.read_header(upgraded(files.get), each.origin)
            except InputError as error:
                self._headers[each.commit] = f"{error} It is left out."
        read = [(each, self._headers[each.commit]) for each in decisions]
        return (
            [(each, header) for each, header in read if isinstance(header, Header)],
            [warning for _, warning in read if isinstance(warning, str)],
        )

    def record_of(self, verdict: Verdict) -> AuditRecord | None:
        """The newest record about the same commits, if it is of the same decision."""
        subject = ((verdict.commit, verdict.base), verdict.mode, verdict.touched)
        for each in self.shared:
            if (each.key, each.mode, each.trailers.get("Blueprint", [])) == subject:
                is_same = each.trailer("Verdict") == verdict.outcome and (
                    (each.trailer("Status") == "untested") == (verdict.status == "untested")
                )
                return each if is_same else None
        return None

    @cached_property
    def superseded(self) -> set[str]:
        """The records of releases that never left this clone, and whose tags the remote has used since."""
        own, _ = self.headers([each for each in self.unpublished if each.is_release])
        theirs, _ = self.headers([each for each in self.published if each.is_release] if own else [])
        taken = {tag for _, header in theirs for tag in header.releases}
        return {each.commit for each, header in own if taken.intersection(header.releases)}

    def on_branch(self, branch: str) -> list[AuditRecord]:
        return [each for each in self.decisions() if each.is_on_branch(branch)]

    def notes(self, records: Sequence[AuditRecord], name: str) -> list[bytes | None]:
        return self._repository.blobs([f"{each.commit}:{record.NOTES}/{name}" for each in records])

    def latest_note(self, blueprint: str, name: str) -> bytes | None:
        return next(filter(None, self.notes(self.decisions(blueprint), name)), None)

    def taxonomy(self, blueprint: str) -> Taxonomy:
        """It travels with each proposed candidate, so a discard keeps it too."""
        return Taxonomy.from_json(self.latest_note(blueprint, TAXONOMY))
