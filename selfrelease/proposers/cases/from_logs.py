"""`cases add`: a production log's requests become cases."""

from collections import Counter
from typing import NamedTuple

from selfrelease.proposers.cases.additions import Additions, Row
from selfrelease.proposers.cases.logs import Log


class Chosen(NamedTuple):
    rows: list[Row]
    skipped: Counter[str]


def cases_from(log: Log, additions: Additions, limit: int | None) -> Chosen:
    rows, skipped = list[Row](), Counter(log.skipped)
    # Of two with the same input, the one that got an answer is kept.
    for given, answer in sorted(log.exchanges, key=lambda each: each.answer is None):
        if additions.holds_a_secret(given, answer):
            skipped["with a credential"] += 1
        elif not additions.take(given):
            skipped["duplicate"] += 1
        elif len(rows) == limit:
            skipped["past --limit"] += 1
        else:
            rows.append(additions.against_a_baseline(given, answer) | {"tags": ["recorded"]})
    return Chosen(rows, +skipped)
