"""What earlier gates and runs say about a blueprint. It steers a gate, and never enters a test.

Recorded decisions are read from the audit branch. Dry runs and `run` leave theirs in the cache.
"""

import json
import time
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

from selfrelease.audit.history import History
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.core.cache import Cache
from selfrelease.core.errors import InputError
from selfrelease.core.keys import key_of
from selfrelease.core.trial import Side, Trial
from selfrelease.decision.flips import Flips
from selfrelease.decision.verdict import Verdict
from selfrelease.runner.session import Session

MOST_DISCARDS_READ = 20


class EarlierGates:
    def __init__(self, session: Session, branch: str, candidate: Blueprint) -> None:
        self._cache, self._name = session.cache, candidate.name
        self._history = History(session.project)
        self._decisions = self._history.decisions(self._name)
        self._keys = [key_of("discards", self._name, each) for each in (candidate.content_key, [branch])]

        discards = [each for each in self._decisions if each.trailer("Verdict") == "discard"]
        same_content = [each for each in discards if each.content_after(self._name) == candidate.content_key]
        same_branch = [each for each in discards if each.is_on_branch(branch)]
        local = [_read(self._cache, key) or {} for key in self._keys]

        self.discards = max(len(same_content), local[0].get("count", 0))
        """How often this very content was discarded."""
        self.regressed: set[str] = {case for each in local for case in each.get("regressed", [])}
        """In a discard of this content or this branch."""
        self.drifted = any(each.get("drifted") for each in local)
        records = same_content[:MOST_DISCARDS_READ] + same_branch[:MOST_DISCARDS_READ]
        for _, header in self._history.headers(records)[0]:
            self.drifted |= any(reason.code == "drift" for reason in header.reasons)
            if blueprint := header.blueprints.get(self._name):
                self.regressed.update(blueprint.summary.lost)

    @cached_property
    def passed_on_main(self) -> set[str]:
        """The cases that main passed when it was last run or gated."""
        local = _read(self._cache, _passes_key(self._name))
        for record in (each for each in self._decisions[:1] if each.mode != "rollback"):
            if not local or datetime.fromisoformat(record.date).timestamp() > local["when"]:
                try:
                    comparison = record.verdict.blueprints.get(self._name)
                except InputError:  # `verify` reports a damaged record
                    break
                if comparison:
                    return set(_passing(comparison.flips, "candidate" if record.moved_main else "main"))
        return set(local["cases"] if local else ())

    def add(self, verdict: Verdict, main: Blueprint, *, main_moved: bool) -> None:
        """Remembers a gate that has ended in a promotion or a discard. `main` is as that gate leaves it."""
        flips = verdict.blueprints[self._name].flips
        _write_passes(self._cache, main, _passing(flips, "candidate" if main_moved else "main"))
        if verdict.outcome == "discard":
            regressed = self.regressed.union(case.id for case in flips.regressed + flips.likely_regressions)
            drifted = self.drifted or any(reason.code == "drift" for reason in verdict.reasons)
            entry = {"count": self.discards + 1, "regressed": sorted(regressed), "drifted": drifted}
            self._cache.put_many(dict.fromkeys(self._keys, json.dumps(entry).encode()))


def remember_run(session: Session, blueprint: Blueprint, trials: Sequence[Trial]) -> None:
    """Notes what main passes, if that is what ran.

    A pass of the same files is not forgotten, or a `run` during an outage would make it a known failure.
    """
    try:
        main = session.project.blueprint_on_main(blueprint.name)[1]
    except InputError:
        return
    if main.digest == blueprint.digest:
        passed = {trial.case for trial in trials if trial.passed}
        earlier = _read(session.cache, _passes_key(main.name))
        if earlier and earlier["main"] == main.digest:
            passed.update(earlier["cases"])
        _write_passes(session.cache, main, passed)


def _passing(flips: Flips, side: Side) -> Iterable[str]:
    """A case that this gate could not see keeps its earlier result."""
    for case in flips.cases:
        if case.fault or (case.blind and not case.waived):
            if case.passed_lately:
                yield case.id
        elif 2 * sum(getattr(pair, side) for pair in case.pairs) > len(case.pairs):
            yield case.id


def _passes_key(blueprint: str) -> str:
    return key_of("passes on main", blueprint)


def _write_passes(cache: Cache, main: Blueprint, cases: Iterable[str]) -> None:
    entry = {"when": time.time(), "main": main.digest, "cases": list(cases)}
    cache.put(_passes_key(main.name), json.dumps(entry).encode())


def _read(cache: Cache, key: str) -> Any:
    return json.loads(cache.get(key) or "null")
