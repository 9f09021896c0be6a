"""The changes of one blueprint's state that the gate has let through, whether or not they reached main.

A state is a `Blueprint.state_key`. It is the same after a merge, a squash or a rebase, so a chain of these
changes from one state to another shows that the second was tested, however main came to it.
"""

from collections import defaultdict, deque
from collections.abc import Sequence

from selfrelease.audit.history import AuditRecord


class Transitions:
    def __init__(self, blueprint: str, decisions: Sequence[AuditRecord]) -> None:
        """`decisions` is newest first. Of several on the same change, the newest counts."""
        newest: dict[tuple[str, str], AuditRecord] = {}
        self._compared: dict[str, set[str]] = defaultdict(set)
        """For each state, those that it has been tested against, and has passed."""
        for record in decisions:
            before, after = record.state_of(blueprint, "main"), record.state_of(blueprint, "candidate")
            if not (before and after):
                continue
            if record.mode not in ("merged", "retest"):
                newest.setdefault((before, after), record)
            if record.trailer("Verdict") == "promote" and not (
                record.trailer("Status") or record.trailer("Rollback")
            ):
                self._compared[after].add(before)
        self._into: dict[str, dict[str, AuditRecord]] = defaultdict(dict)
        for (before, after), record in newest.items():
            if record.trailer("Verdict") == "promote":
                self._into[after][before] = record

    @property
    def checked_rollbacks(self) -> list[AuditRecord]:
        records = (record for ways in self._into.values() for record in ways.values())
        return [each for each in records if each.mode == "check" and each.trailer("Rollback")]

    def between(self, start: str, end: str, *, or_untested: bool = False) -> list[AuditRecord] | None:
        """The shortest chain, oldest first, or None if there is none."""
        onward: dict[str, tuple[AuditRecord, str] | None] = {end: None}
        waiting = deque([end])
        while waiting and start not in onward:
            after = waiting.popleft()
            for before, record in self._into.get(after, {}).items():
                if before not in onward and (or_untested or self._is_tested(record, before, after)):
                    onward[before] = record, after
                    waiting.append(before)
        if start not in onward:
            return None
        chain = []
        while link := onward[start]:
            chain.append(link[0])
            start = link[1]
        return chain

    def _is_tested(self, record: AuditRecord, before: str, after: str) -> bool:
        """A rollback that ran nothing counts only if it retraces changes that were tested."""
        if record.trailer("Status") or record.trailer("Rollback") != "had-before":
            return not record.trailer("Status")
        reached, waiting = {before}, [before]
        while waiting and after not in reached:
            earlier = self._compared.get(waiting.pop(), set()) - reached
            reached |= earlier
            waiting += earlier
        return after in reached
