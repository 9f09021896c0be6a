"""What earlier gates and runs have shown of main. It steers a gate, and never enters a test.

Each record holds the history that its gate started from, so the newest record is all that must be read.
"""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from selfrelease.audit.history import AuditRecord, History
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.core.errors import InputError
from selfrelease.core.keys import key_of
from selfrelease.core.trial import Side, Trial
from selfrelease.core.version import Version
from selfrelease.decision.carry_over import histories_after, passing_after
from selfrelease.decision.odds import Passes
from selfrelease.decision.verdict import Usage, Verdict
from selfrelease.runner.session import Session


class MainHistory(NamedTuple):
    when: float = 0
    content: str | None = None
    """The hash of the blueprint's files that it is about."""
    passing: Sequence[str] = ()
    """The cases that main passed last time. A blind one of those is no known failure."""
    trials: Mapping[str, Sequence[int]] = {}
    """Each case's passes and failures."""
    agent: str | None = None
    """The `Version.agent` that those trials are of."""
    calls_per_run: float | None = None
    usd_per_call: float | None = None

    def of(self, case: str) -> Passes:
        return Passes(*self.trials.get(case, ()))

    def about(self, version: Version) -> "MainHistory":
        """A commit that no gate saw, or another model, may have changed any pass rate."""
        return self if self.agent == version.agent else self._replace(trials={}, agent=version.agent)

    def without(self, cases: set[str]) -> "MainHistory":
        trials = {case: each for case, each in self.trials.items() if case not in cases}
        return self._replace(passing=[case for case in self.passing if case not in cases], trials=trials)

    def after(self, verdict: Verdict, blueprint: str, side: Side) -> "MainHistory":
        comparison = verdict.blueprints[blueprint]
        passing, trials = passing_after(comparison.flips, side), histories_after(comparison.flips, side)
        agent = comparison.versions[side].agent if comparison.versions else None  # format 1 has none
        return self._replace(passing=passing, trials=trials, agent=agent).priced_by(verdict.usage)

    def priced_by(self, usage: Usage) -> "MainHistory":
        calls = usage.model_calls + usage.replayed_calls
        return self._replace(
            calls_per_run=calls / usage.runs if usage.runs else self.calls_per_run,
            usd_per_call=usage.usd / usage.model_calls if usage.usd else self.usd_per_call,
        )


def main_history(session: Session, main: Blueprint) -> MainHistory:
    """From the cache or the audit branch: the newest that is about these very files, or else the newest."""
    local = _local(session, main.name)
    records = History(session.project).decisions(main.name)
    is_current = local.content == main.content_key
    for record, side in _runs_of(main, records):
        if is_current and record.when <= local.when:
            break
        if recorded := _recorded(record, main.name, side):
            return recorded
    if is_current:
        return local
    given_up: set[str] = set()
    for record in (each for each in records if each.when > local.when):
        if recorded := _recorded(record, main.name, "candidate" if record.is_release else "main"):
            return recorded.without(given_up)
        given_up.update(_given_up(record, main.name))
    return local.without(given_up)


def forget_history(session: Session, blueprint: str) -> None:
    """After a rollback, what this clone noted is about other files. The records take its place."""
    session.cache.delete_key(_key(blueprint))


def remember_gate(session: Session, main: Blueprint, verdict: Verdict, side: Side) -> None:
    """`main` is as the gate leaves it, and `side` is the one that ran those files."""
    _remember(session, main, _local(session, main.name).after(verdict, main.name, side))


def remember_run(session: Session, blueprint: Blueprint, version: Version, trials: Sequence[Trial]) -> None:
    """Notes what main passes, if that is what ran.

    A pass of the same files is not forgotten, or a `run` during an outage would make it a known failure.
    A `run` may repeat cached trials, so they only take the place of a shorter history.
    """
    try:
        main = session.project.blueprint_on_main(blueprint.name)[1]
    except InputError:
        return
    if main.digest != blueprint.digest:
        return
    earlier, results = main_history(session, main).about(version), defaultdict(list)
    for trial in trials:
        results[trial.case].append(trial.passed)
    passing = {case for case, each in results.items() if any(each)}
    passing.update(earlier.passing if earlier.content == main.content_key else ())
    now = {case: Passes.of(each) for case, each in results.items()}
    longer = {case: each for case, each in now.items() if each.runs > earlier.of(case).runs}
    known = earlier._replace(passing=list(passing), trials={**earlier.trials, **longer})
    _remember(session, main, known.priced_by(session.usage()))


def _runs_of(main: Blueprint, records: Sequence[AuditRecord]) -> Iterator[tuple[AuditRecord, Side]]:
    """The decisions that had these files on one side. A pull request's check may have become main since."""
    for record in records:
        sides: tuple[Side, ...] = (
            ("candidate", "main") if record.trailer("Verdict") == "promote" else ("main",)
        )
        yield from (
            (record, side) for side in sides if record.content_of(main.name, side) == main.content_key
        )


def _recorded(record: AuditRecord, blueprint: str, side: Side) -> MainHistory | None:
    """What one side of a decision showed, if it ran the blueprint."""
    try:
        verdict = record.verdict
    except InputError:  # `verify` reports a damaged record
        return None
    if blueprint not in verdict.blueprints:
        return None
    return MainHistory(record.when, record.content_of(blueprint, side)).after(verdict, blueprint, side)


def _given_up(record: AuditRecord, blueprint: str) -> list[str]:
    try:
        rollback = record.verdict.rollback
    except InputError:
        return []
    return rollback.given_up.get(blueprint, []) if rollback else []


def _local(session: Session, blueprint: str) -> MainHistory:
    return MainHistory(*json.loads(session.cache.get(_key(blueprint)) or "[]"))


def _remember(session: Session, main: Blueprint, history: MainHistory) -> None:
    stamped = history._replace(when=time.time(), content=main.content_key)
    session.cache.put(_key(main.name), json.dumps(stamped).encode())


def _key(blueprint: str) -> str:
    return key_of("history of main", blueprint)
