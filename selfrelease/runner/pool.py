"""Works through a list in threads."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")

BATCH_SECONDS = 0.5
LARGEST_BATCH = 256
GROWTH = 4


@dataclass(frozen=True)
class Pace:
    threads: int
    in_batches: bool = False
    """Quick work is batched, since handing over a single item would cost more than doing it."""


def work_through(items: Sequence[T], work: Callable[[Sequence[T]], None], pace: Pace) -> None:
    """The first error stops all threads."""
    lock, taken = threading.Lock(), 0
    errors: list[BaseException] = []

    def take(size: int) -> Sequence[T]:
        nonlocal taken
        with lock:
            start = taken
            taken += max(min(size, (len(items) - taken) // pace.threads), 1)
            return items[start:taken]

    def take_batches() -> None:
        size = 1
        try:
            while not errors and (batch := take(size)):
                started = time.monotonic()
                work(batch)
                affordable = int(len(batch) * BATCH_SECONDS / max(time.monotonic() - started, 1e-6))
                size = min(affordable, size * GROWTH, LARGEST_BATCH) or 1 if pace.in_batches else 1
        except BaseException as error:
            errors.append(error)

    # Daemons, unlike an executor's threads, let Ctrl-C end a command that waits for a provider.
    threads = [threading.Thread(target=take_batches, daemon=True) for _ in items[: pace.threads]]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    except KeyboardInterrupt as interrupt:
        errors.insert(0, interrupt)
    if errors:
        raise errors[0]
