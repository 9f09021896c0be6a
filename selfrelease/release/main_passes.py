"""The cases that main passed last time, in a gate or a `run`. A blind one of those is no known failure."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from selfrelease.audit.history import AuditRecord, History
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.core.errors import InputError
from selfrelease.core.keys import key_of
from selfrelease.core.trial import SIDES, Side, Trial
from selfrelease.decision.flips import Flips
from selfrelease.runner.session import Session


class Passes(NamedTuple):
    when: float = 0
    content: str | None = None
    """The hash of the blueprint's files that passed them."""
    cases: Sequence[str] = ()


def last_passes(session: Session, blueprint: str) -> Passes:
    """From the cache or from the latest audit record, whichever is newer."""
    local = Passes(*json.loads(session.cache.get(_key(blueprint)) or "[]"))
    records = History(session.project).decisions(blueprint)
    given_up: set[str] = set()
    for place, record in enumerate(records):
        if record.when <= local.when:
            break
        side: Side = "candidate" if record.moved_main else "main"
        content, cases = record.content_of(blueprint, side), _recorded(record, blueprint, side)
        if cases is None and record.mode == "rollback":
            cases = _passed_with(content, records[place + 1 :], blueprint)
        if cases is not None:
            return Passes(record.when, content, [case for case in cases if case not in given_up])
        given_up.update(_given_up(record, blueprint))
    return local._replace(cases=[case for case in local.cases if case not in given_up])


def forget_passes(session: Session, blueprint: str) -> None:
    """After a rollback, what this clone noted is about other files. The records take its place."""
    session.cache.delete_key(_key(blueprint))


def remember_gate(session: Session, main: Blueprint, flips: Flips, side: Side) -> None:
    """`main` is as the gate leaves it, and `side` is the one that ran those files."""
    _remember(session, main, _passing(flips, side))


def remember_run(session: Session, blueprint: Blueprint, trials: Sequence[Trial]) -> None:
    """Notes what main passes, if that is what ran.

    A pass of the same files is not forgotten, or a `run` during an outage would make it a known failure.
    """
    try:
        main = session.project.blueprint_on_main(blueprint.name)[1]
    except InputError:
        return
    if main.digest == blueprint.digest:
        passed, earlier = {trial.case for trial in trials if trial.passed}, last_passes(session, main.name)
        _remember(session, main, passed.union(earlier.cases if earlier.content == main.content_key else ()))


def _recorded(record: AuditRecord, blueprint: str, side: Side) -> list[str] | None:
    """The cases that one side of a decision passed, if it ran the blueprint."""
    try:
        comparison = record.verdict.blueprints.get(blueprint)
    except InputError:  # `verify` reports a damaged record
        return None
    return list(_passing(comparison.flips, side)) if comparison else None


def _passed_with(content: str | None, records: Sequence[AuditRecord], blueprint: str) -> list[str] | None:
    """The cases that these files passed when they last ran, on either side."""
    sides = (
        (each, side) for each in records for side in SIDES if each.content_of(blueprint, side) == content
    )
    return next(
        (cases for each, side in sides if (cases := _recorded(each, blueprint, side)) is not None), None
    )


def _given_up(record: AuditRecord, blueprint: str) -> list[str]:
    try:
        rollback = record.verdict.rollback
    except InputError:
        return []
    return rollback.given_up.get(blueprint, []) if rollback else []


def _passing(flips: Flips, side: Side) -> Iterator[str]:
    """A case that the gate could not see, or left in doubt, keeps its earlier result."""
    in_doubt = {case.id for case in flips.likely_regressions if not case.evidence.balance}
    for case in flips.cases:
        if case.fault or case.id in in_doubt or (case.blind and not case.waived):
            if case.passed_lately:
                yield case.id
        elif 2 * sum([getattr(pair, side) for pair in case.pairs]) > len(case.pairs):
            yield case.id


def _remember(session: Session, main: Blueprint, cases: Iterable[str]) -> None:
    passes = Passes(time.time(), main.content_key, list(cases))
    session.cache.put(_key(main.name), json.dumps(passes).encode())


def _key(blueprint: str) -> str:
    return key_of("passes on main", blueprint)
