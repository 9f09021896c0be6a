"""Slows all callers down together when a provider says that it is overloaded."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Throttle:
    """Halves the calls in flight on a 429, and wins them back one round at a time."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._limit = float("inf")
        self._in_flight = 0
        self._not_before = 0.0

    @contextmanager
    def slot(self) -> Iterator[None]:
        with self._changed:
            while (pause := self._not_before - time.monotonic()) > 0 or self._in_flight >= self._limit:
                self._changed.wait(pause if pause > 0 else None)
            self._in_flight += 1
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()

    def back_off(self, seconds: float) -> None:
        """Called inside the slot that was refused."""
        with self._changed:
            self._limit = max(min(self._limit, self._in_flight // 2), 1)
            self._not_before = max(self._not_before, time.monotonic() + seconds)

    def succeeded(self) -> None:
        with self._changed:
            self._limit += 0.25 / self._limit
