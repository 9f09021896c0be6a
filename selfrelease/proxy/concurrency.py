"""Keeps replays, which only wait, from holding up the cases that call a model."""

import math
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

SHORTEST_WAIT_WORTH_LENDING = 0.2


class Concurrency:
    """While a trial waits for a replay, the pool may start another. Still only `limit` cases send at once."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.limit = math.inf
        self.replaying = 0
        self._sending: Counter[str] = Counter()

    @contextmanager
    def replaying_for(self, seconds: float) -> Iterator[None]:
        lent = seconds >= SHORTEST_WAIT_WORTH_LENDING
        with self.changed:
            self.replaying += lent
            self.changed.notify_all()
        try:
            yield
        finally:
            with self.changed:
                self.replaying -= lent

    @contextmanager
    def sending(self, case: str) -> Iterator[None]:
        """A case's own parallel calls do not wait for each other."""
        with self.changed:
            self.changed.wait_for(lambda: case in self._sending or len(self._sending) < self.limit)
            self._sending[case] += 1
        try:
            yield
        finally:
            with self.changed:
                self._sending -= Counter([case])
                self.changed.notify_all()
