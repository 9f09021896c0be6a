"""Reads the audit trail."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from selfrelease.decision.verdict import Verdict
from selfrelease.evaluation.taxonomy import Taxonomy
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import Snapshot, is_within
from selfrelease.release import record
from selfrelease.release.audit import tip_of

TAXONOMY = "taxonomy.json"


@dataclass(frozen=True)
class AuditRecord:
    repository: Repository
    commit: str
    trailers: dict[str, list[str]]
    """Without their `Selfrelease-` prefix."""

    def trailer(self, name: str) -> str | None:
        return next(iter(self.trailers.get(name, [])), None)

    def read(self, path: str) -> bytes | None:
        return self.repository.blobs([f"{self.commit}:{path}"])[0]

    @cached_property
    def verdict(self) -> Verdict:
        files = Snapshot.of(self.repository, self.commit)
        wanted = [path for path in files.entries if path != record.DIFF and not is_within(path, record.NOTES)]
        return record.verdict_from(files.read_many(wanted), f"The audit record {self.commit[:10]}")


class History:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        tip = tip_of(repository)
        messages = repository.messages("--first-parent", tip) if tip else {}
        self.records = [AuditRecord(repository, commit, _trailers(text)) for commit, text in messages.items()]
        """Newest first."""

    def about(self, blueprint: str) -> list[AuditRecord]:
        return [each for each in self.records if blueprint in each.trailers.get("Blueprint", [])]

    def decisions(self, blueprint: str) -> list[AuditRecord]:
        return [each for each in self.about(blueprint) if each.trailer("Verdict")]

    def notes(self, records: Sequence[AuditRecord], name: str) -> list[bytes | None]:
        return self._repository.blobs([f"{each.commit}:{record.NOTES}/{name}" for each in records])

    def latest_note(self, blueprint: str, name: str) -> bytes | None:
        return next(filter(None, self.notes(self.decisions(blueprint), name)), None)

    def taxonomy(self, blueprint: str) -> Taxonomy:
        """It travels with each proposed candidate, so a discard keeps it too."""
        return Taxonomy.from_json(self.latest_note(blueprint, TAXONOMY))


def _trailers(message: str) -> dict[str, list[str]]:
    trailers: dict[str, list[str]] = {}
    for line in message.strip().rpartition("\n\n")[2].splitlines():
        name, _, value = line.partition(": ")
        if name.startswith("Selfrelease-"):
            trailers.setdefault(name.removeprefix("Selfrelease-"), []).append(value)
    return trailers
