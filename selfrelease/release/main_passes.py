"""The cases that main passed last time, in a gate or a `run`. A blind one of those is no known failure."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from selfrelease.audit.history import History
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.core.errors import InputError
from selfrelease.core.keys import key_of
from selfrelease.core.trial import Side, Trial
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
    for record in History(session.project).decisions(blueprint):
        if record.when <= local.when or record.mode == "rollback":
            break
        try:
            comparison = record.verdict.blueprints.get(blueprint)
        except InputError:  # `verify` reports a damaged record
            continue
        if comparison:
            side: Side = "candidate" if record.moved_main else "main"
            return Passes(
                record.when, record.content_of(blueprint, side), list(_passing(comparison.flips, side))
            )
    return local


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
