"""Earlier discards of the same content or branch. They steer a gate, and never enter a test."""

import json

from selfrelease.audit.history import History
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.core.keys import key_of
from selfrelease.decision.verdict import Verdict
from selfrelease.runner.session import Session

MOST_RECORDS_READ = 20


class EarlierDiscards:
    """Recorded ones are read from the audit branch. Dry runs leave theirs in the cache."""

    def __init__(self, session: Session, branch: str, candidate: Blueprint) -> None:
        self._cache, self._name, content = session.cache, candidate.name, candidate.content_key
        self._keys = [key_of("discards", self._name, *each) for each in (("of", content), ("on", branch))]
        local = [json.loads(self._cache.get(key) or "{}") for key in self._keys]
        history = History(session.project)
        recorded = [each for each in history.decisions(self._name) if each.trailer("Verdict") == "discard"]
        same_content = [each for each in recorded if each.content_of(self._name, "candidate") == content]
        same_branch = [each for each in recorded if each.is_on_branch(branch)]

        self.count: int = max(len(same_content), local[0].get("count", 0))
        """How often this very content was discarded."""
        self.regressed: set[str] = {case for each in local for case in each.get("regressed", [])}
        self.drifted = any(each.get("drifted") for each in local)
        headers, _ = history.headers(same_content[:MOST_RECORDS_READ] + same_branch[:MOST_RECORDS_READ])
        for _, header in headers:
            self.drifted |= any(reason.code == "drift" for reason in header.reasons)
            if blueprint := header.blueprints.get(self._name):
                self.regressed.update(blueprint.summary.lost)

    def add(self, discard: Verdict) -> None:
        flips = discard.blueprints[self._name].flips
        regressed = self.regressed.union(case.id for case in flips.regressed + flips.likely_regressions)
        drifted = self.drifted or any(reason.code == "drift" for reason in discard.reasons)
        entry = {"count": self.count + 1, "regressed": sorted(regressed), "drifted": drifted}
        self._cache.put_many(dict.fromkeys(self._keys, json.dumps(entry).encode()))
