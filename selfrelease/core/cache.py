"""Runs and model replies that have been paid for once. Safe to delete at any time."""

import contextlib
import errno
import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from selfrelease.core.errors import InputError
from selfrelease.core.private_files import FILE_MODE, FOLDER_MODE, make_private

T = TypeVar("T")

FILE_NAME = "cache.sqlite"
FORMAT = 2
"""A cache in any other format is emptied unread: the first held secrets in the clear."""
DEFAULT_LIMIT_MB = 1024
KEYS_A_QUERY = 500
KEPT_BY_PRUNING = 0.8
SECONDS_AN_HOUR = 3600

_PUT = "INSERT OR REPLACE INTO kept VALUES (?, ?, ?, ?)"


@dataclass(frozen=True)
class Size:
    entries: int
    bytes: int


class Cache:
    """Values by key, in one SQLite file that several threads and processes may share.

    Past its limit, what has gone unused longest is dropped as it closes, never while a command runs.
    If the file cannot be written, at the start or later, a temporary one stands in, and `warn` is told once.
    """

    def __init__(
        self, folder: Path, limit_mb: float = DEFAULT_LIMIT_MB, warn: Callable[[str], None] = lambda _: None
    ) -> None:
        self._path, self._limit_mb, self._warn = folder / FILE_NAME, limit_mb, warn
        self._lock = threading.Lock()
        self._opened, self._is_temporary = _hour(), False
        with self._explained():
            try:
                _prepare(self._path)
                self._database = _connect(str(self._path))
            except (OSError, sqlite3.OperationalError) as error:
                self._database = self._stand_in(error)

    @staticmethod
    def clear(folder: Path) -> None:
        try:
            for path in folder.glob(f"{FILE_NAME}*"):
                path.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(
                f"The cache in {folder} cannot be cleared: {error.strerror}",
                "Make that folder writable, or name another in SELFRELEASE_CACHE.",
            ) from None

    def get(self, key: str) -> bytes | None:
        return self.get_many([key]).get(key)

    def get_many(self, keys: Sequence[str]) -> dict[str, bytes]:
        """A damaged value is a miss, since it could otherwise pass for a flip."""

        def read(database: sqlite3.Connection) -> list[Any]:
            rows, hour = [], _hour()
            for start in range(0, len(keys), KEYS_A_QUERY):
                some = keys[start : start + KEYS_A_QUERY]
                query = (
                    f"SELECT key, value, checksum, used FROM kept WHERE key IN ({','.join('?' * len(some))})"
                )
                rows += database.execute(query, some).fetchall()
            if stale := [(hour, key) for key, _, _, used in rows if used != hour]:
                database.executemany("UPDATE kept SET used = ? WHERE key = ?", stale)
            return rows

        return {
            key: value
            for key, value, checksum, _ in self._transact(read)
            if isinstance(value, bytes) and zlib.crc32(value) == checksum
        }

    def put(self, key: str, value: bytes) -> None:
        self.put_many({key: value})

    def put_many(self, values: Mapping[str, bytes]) -> None:
        """In one transaction, which a killed process keeps whole or not at all."""
        hour = _hour()
        rows = [(key, hour, zlib.crc32(value), value) for key, value in values.items()]
        self._transact(lambda database: database.executemany(_PUT, rows).rowcount)

    def delete_key(self, key: str) -> None:
        self._transact(lambda database: database.execute("DELETE FROM kept WHERE key = ?", [key]).rowcount)

    def size(self) -> Size:
        with self._explained():
            return Size(self._database.execute("SELECT count(*) FROM kept").fetchone()[0], self._bytes())

    def prune(self, limit_mb: float) -> None:
        with self._explained():
            while (size := self._bytes()) > limit_mb * 2**20:
                [[values]] = self._database.execute("SELECT total(length(value) + 100) FROM kept")
                if not values:
                    break
                with self._database as database:
                    database.execute(
                        "DELETE FROM kept WHERE rowid IN "
                        "(SELECT rowid FROM (SELECT rowid, sum(length(value) + 100) "
                        "OVER (ORDER BY used DESC, rowid DESC) AS so_far FROM kept) WHERE so_far > ?)",
                        (values * KEPT_BY_PRUNING * limit_mb * 2**20 / size,),
                    )
                self._database.execute("VACUUM")

    def close(self) -> None:
        with contextlib.suppress(InputError):  # the command's work is done, and the next one will say so
            self.prune(self._limit_mb)
        with self._lock:
            self._database.close()

    def _transact(self, work: Callable[[sqlite3.Connection], T]) -> T:
        with self._lock:
            while True:
                try:
                    with self._database as database:
                        return work(database)
                except sqlite3.DatabaseError as error:
                    if self._is_temporary or not isinstance(error, sqlite3.OperationalError):
                        raise self._complaint(error) from None
                    self._move_out(error)

    def _move_out(self, error: Exception) -> None:
        """Goes on in a temporary file, with what this command has paid for if that can still be read."""
        with contextlib.closing(self._database) as failed:
            self._database = self._stand_in(error)
            with contextlib.suppress(sqlite3.DatabaseError), self._database as database:
                recent = failed.execute("SELECT * FROM kept WHERE used >= ?", [self._opened])
                database.executemany(_PUT, recent)

    def _stand_in(self, error: Exception) -> sqlite3.Connection:
        self._is_temporary = True
        self._warn(
            f"The cache {self._path} cannot be written ({getattr(error, 'strerror', error)}), so nothing "
            "is kept for later commands. SELFRELEASE_CACHE can name a writable folder with free space."
        )
        # With no name, SQLite spills to a file that it has already unlinked, so even a kill leaves nothing.
        return _connect("")

    def _bytes(self) -> int:
        [[size]] = self._database.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
        return int(size)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.DatabaseError as error:
            raise self._complaint(error) from None

    def _complaint(self, error: sqlite3.DatabaseError) -> InputError:
        clear = "`selfrelease cache --clear`: it holds nothing that cannot be run again."
        if self._is_temporary:
            fix = "Free some disk space, or set SELFRELEASE_CACHE to a writable folder on another disk."
            return InputError(f"The temporary cache failed too: {error}", fix)
        if not os.access(self._path.parent, os.W_OK):
            fix = "Set SELFRELEASE_CACHE to a writable folder."
        elif isinstance(error, sqlite3.OperationalError):
            fix = f"Free some disk space, or run {clear}"
        else:
            fix = f"Run {clear}"
        return InputError(f"The cache {self._path} cannot be used: {error}", fix)


def _prepare(path: Path) -> None:
    """Makes the file its owner's alone. A folder that exists may be the user's own, and keeps its mode."""
    path.parent.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
    # SQLite gives its other files this one's mode. To open one that is in use would drop our locks on it.
    with contextlib.suppress(FileExistsError):
        path.touch(FILE_MODE, exist_ok=False)
    for file in path.parent.glob(f"{FILE_NAME}*"):
        make_private(file)
    if not (os.access(path.parent, os.W_OK) and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "it is read-only")


def _connect(file: str) -> sqlite3.Connection:
    database = sqlite3.connect(file, timeout=60, check_same_thread=False)
    try:
        # SQLite does not wait for its turn here, and whoever was first has set the mode for good.
        with contextlib.suppress(sqlite3.OperationalError):
            database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = NORMAL")
        database.execute("PRAGMA cache_size = -32000")
        database.execute("PRAGMA wal_autocheckpoint = 8000")
        if _format_of(database) != FORMAT:
            _start_afresh(database)
    except sqlite3.DatabaseError:
        database.close()
        raise
    return database


def _format_of(database: sqlite3.Connection) -> int:
    [[number]] = database.execute("PRAGMA user_version")
    return int(number)


def _start_afresh(database: sqlite3.Connection) -> None:
    """Empties the file. The format is set last, so that the next process finishes what a kill cut short."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        if _format_of(database) == FORMAT:  # another process was first
            return
        database.execute("DROP TABLE IF EXISTS kept")
        database.execute("CREATE TABLE kept (key TEXT PRIMARY KEY, used INT, checksum INT, value BLOB)")
    # What was dropped lingers in free pages and in the log until both are rewritten.
    database.execute("VACUUM")
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    database.execute(f"PRAGMA user_version = {FORMAT}")


def _hour() -> int:
    return int(time.time()) // SECONDS_AN_HOUR
