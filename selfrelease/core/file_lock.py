"""A lock between threads and processes. The system frees it with its holder, so none is left behind."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

try:
    import fcntl
except ImportError:  # Windows
    fcntl = None  # type: ignore[assignment]

FOR_EVER_SECONDS = 2_000_000


@contextlib.contextmanager
def locked(path: Path) -> Iterator[int | None]:
    """Gives a descriptor with which a child process holds the lock too, where the system has such locks."""
    if fcntl is None:
        with contextlib.closing(sqlite3.connect(path, timeout=FOR_EVER_SECONDS)) as database:
            database.execute("BEGIN EXCLUSIVE")
            yield None
        return
    # Reading is enough for a lock, so the file may be another user's.
    descriptor = os.open(path, os.O_RDONLY | (0 if path.exists() else os.O_CREAT), 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:  # a daemon that a child has started may still hold the descriptor
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)
