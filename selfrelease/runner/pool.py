"""Works through a list in threads."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from selfrelease.proxy.concurrency import Concurrency

T = TypeVar("T")

BATCH_SECONDS = 0.5
LARGEST_BATCH = 256
GROWTH = 4
MOST_WAITING_FOR_REPLAYS = 24
"""Each holds a process, and so memory."""


@dataclass(frozen=True)
class Pace:
    threads: int
    in_batches: bool = False
    """Quick work is batched, since handing over a single item would cost more than doing it."""


def work_through(
    items: Sequence[T], work: Callable[[Sequence[T]], None], pace: Pace, concurrency: Concurrency
) -> None:
    """After the first error no more work is started. It is raised once the rest has ended."""
    taken = running = 0
    size = 1
    errors: list[BaseException] = []

    def run(batch: Sequence[T]) -> None:
        nonlocal running, size
        started = time.monotonic()
        try:
            work(batch)
        except BaseException as error:
            errors.append(error)
        affordable = int(len(batch) * BATCH_SECONDS / max(time.monotonic() - started, 1e-6))
        with concurrency.changed:
            if pace.in_batches:
                size = min(affordable, len(batch) * GROWTH, LARGEST_BATCH)
            running -= 1
            concurrency.changed.notify_all()

    def has_room() -> bool:
        return running - min(concurrency.replaying, MOST_WAITING_FOR_REPLAYS) < pace.threads

    with concurrency.changed:
        concurrency.limit = pace.threads
        while taken < len(items) and concurrency.changed.wait_for(has_room) and not errors:
            batch = items[taken : taken + max(min(size, (len(items) - taken) // pace.threads), 1)]
            taken, running = taken + len(batch), running + 1
            # Daemons, unlike an executor's threads, let Ctrl-C end a command that waits for a provider.
            threading.Thread(target=run, args=(batch,), daemon=True).start()
        concurrency.changed.wait_for(lambda: not running)
        concurrency.limit = math.inf
    if errors:
        raise errors[0]
