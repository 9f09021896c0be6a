"""Reads the audit trail."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from selfrelease.audit import record
from selfrelease.audit.messages import trailers_of
from selfrelease.audit.trail import tip_of
from selfrelease.blueprint.project import Project
from selfrelease.core.errors import InputError
from selfrelease.decision.verdict import Verdict
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import Snapshot, is_within
from selfrelease.scoring.taxonomy import Taxonomy

TAXONOMY = "taxonomy.json"


@dataclass(frozen=True)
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
    def mode(self) -> str:
        return self.trailer("Mode") or "release"

    @property
    def moved_main(self) -> bool:
        return self.trailer("Verdict") == "promote" and self.mode != "check"

    def read(self, path: str) -> bytes | None:
        return self.repository.blobs([f"{self.commit}:{path}"])[0]

    @cached_property
    def files(self) -> Snapshot:
        return Snapshot.of(self.repository, self.commit)

    @cached_property
    def verdict(self) -> Verdict:
        wanted = [path for path in self.files.entries if not is_within(path, record.NOTES)]
        return record.verdict_from(self.files.read_many(wanted), f"The audit record {self.commit[:10]}")


class History:
    def __init__(self, project: Project) -> None:
        self._repository = project.repository
        tip = tip_of(project)
        flags = ("-z", "--first-parent", "--min-parents=1", "--no-show-signature", "--format=%H%n%aI%n%B")
        log = self._repository.text("log", *flags, tip, "--") if tip else ""
        rows = (row.split("\n", 2) for row in log.split("\0") if row)
        self.records = [
            AuditRecord(self._repository, commit, date, text.partition("\n")[0], trailers_of(text))
            for commit, date, text in rows
        ]
        """Newest first."""

    def about(self, blueprint: str | None) -> list[AuditRecord]:
        return [each for each in self.records if blueprint in (None, *each.trailers.get("Blueprint", []))]

    def decisions(self, blueprint: str | None = None) -> list[AuditRecord]:
        return [each for each in self.about(blueprint) if each.trailer("Verdict")]

    def summaries(self, decisions: Sequence[AuditRecord]) -> list[dict[str, Any]]:
        """What `gate --json` printed for each. Far quicker than their verdicts."""
        found = []
        stored = self._repository.blobs([f"{each.commit}:{record.VERDICT}" for each in decisions])
        for each, content in zip(decisions, stored, strict=True):
            try:
                found.append(json.loads(content or b""))
            except ValueError:
                raise InputError(
                    f"The audit record {each.commit[:10]} is damaged", "Run `selfrelease verify`."
                ) from None
        return found

    def record_of(self, verdict: Verdict) -> AuditRecord | None:
        key = (verdict.commit, verdict.base, verdict.outcome, verdict.mode)
        return next(
            (
                each
                for each in self.records
                if (*map(each.trailer, ("Candidate", "Base", "Verdict")), each.mode) == key
            ),
            None,
        )

    def on_branch(self, branch: str) -> list[AuditRecord]:
        """A ref's name holds no space, so the subject's second word is the whole of it."""
        return [each for each in self.decisions() if each.subject.partition(" ")[2].startswith(f"{branch}: ")]

    def notes(self, records: Sequence[AuditRecord], name: str) -> list[bytes | None]:
        return self._repository.blobs([f"{each.commit}:{record.NOTES}/{name}" for each in records])

    def latest_note(self, blueprint: str, name: str) -> bytes | None:
        return next(filter(None, self.notes(self.decisions(blueprint), name)), None)

    def taxonomy(self, blueprint: str) -> Taxonomy:
        """It travels with each proposed candidate, so a discard keeps it too."""
        return Taxonomy.from_json(self.latest_note(blueprint, TAXONOMY))
