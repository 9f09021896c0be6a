"""Buys each reply once. Callers that want the same one at the same time wait for one call."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

from selfrelease.core.cache import Cache
from selfrelease.llm.budget import Budget


class Replay:
    def __init__(self, cache: Cache, budget: Budget) -> None:
        self._cache, self._budget = cache, budget
        self._lock = threading.Lock()
        self._in_flight: dict[str, Future[bytes]] = {}

    def fetch(self, key: str, buy: Callable[[], bytes]) -> bytes:
        """What `buy` raises reaches everyone who waited for it, and is not kept."""
        with self._lock:
            stored = self._cache.get(key)
            pending = self._in_flight.get(key)
            if stored is None and pending is None:
                own = self._in_flight[key] = Future()
        if stored is None and pending is not None:
            stored = pending.result()
        if stored is not None:
            self._budget.count_replays(1)
            return stored
        try:
            bought = buy()
            self._cache.put(key, bought)
            own.set_result(bought)
            return bought
        except BaseException as error:
            own.set_exception(error)
            raise
        finally:
            with self._lock:
                del self._in_flight[key]
