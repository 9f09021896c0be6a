"""Runs and model replies that have been paid for once. Safe to delete at any time."""

import contextlib
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from selfrelease.core.errors import InputError

DEFAULT_LIMIT_MB = 1024
KEYS_A_QUERY = 500
KEPT_BY_PRUNING = 0.8
SECONDS_AN_HOUR = 3600


@dataclass(frozen=True)
class Size:
    entries: int
    bytes: int


class Cache:
    """Past its limit, what has gone unused longest is dropped as it closes, never while a command runs."""

    def __init__(self, folder: Path, limit_mb: float = DEFAULT_LIMIT_MB) -> None:
        self._path, self._limit_mb = folder / "cache.sqlite", limit_mb
        self._lock = threading.Lock()
        folder.mkdir(parents=True, exist_ok=True)
        with self._explained():
            self._database = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
            self._set_up()

    @staticmethod
    def delete(folder: Path) -> None:
        for path in folder.glob("cache.sqlite*"):
            path.unlink()

    def get(self, key: str) -> bytes | None:
        return self.get_many([key]).get(key)

    def get_many(self, keys: Sequence[str]) -> dict[str, bytes]:
        """A damaged value is a miss, since it could otherwise pass for a flip."""
        rows, hour = [], _hour()
        with self._explained(), self._database as database:
            for start in range(0, len(keys), KEYS_A_QUERY):
                some = keys[start : start + KEYS_A_QUERY]
                query = (
                    f"SELECT key, value, checksum, used FROM kept WHERE key IN ({','.join('?' * len(some))})"
                )
                rows += database.execute(query, some).fetchall()
            if stale := [(hour, key) for key, _, _, used in rows if used != hour]:
                database.executemany("UPDATE kept SET used = ? WHERE key = ?", stale)
        return {
            key: value
            for key, value, checksum, _ in rows
            if isinstance(value, bytes) and zlib.crc32(value) == checksum
        }

    def put(self, key: str, value: bytes) -> None:
        self.put_many({key: value})

    def put_many(self, values: Mapping[str, bytes]) -> None:
        """In one transaction, which a killed process keeps whole or not at all."""
        hour = _hour()
        rows = [(key, hour, zlib.crc32(value), value) for key, value in values.items()]
        with self._explained(), self._database as database:
            database.executemany("INSERT OR REPLACE INTO kept VALUES (?, ?, ?, ?)", rows)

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

    def _set_up(self) -> None:
        # SQLite does not wait for its turn here, and whoever was first has set the mode for good.
        with contextlib.suppress(sqlite3.OperationalError):
            self._database.execute("PRAGMA journal_mode = WAL")
        self._database.execute("PRAGMA synchronous = NORMAL")
        self._database.execute("PRAGMA cache_size = -32000")
        self._database.execute("PRAGMA wal_autocheckpoint = 8000")
        self._database.execute(
            "CREATE TABLE IF NOT EXISTS kept (key TEXT PRIMARY KEY, used INT, checksum INT, value BLOB)"
        )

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
            is_damaged = not isinstance(error, sqlite3.OperationalError)
            raise InputError(
                f"The cache {self._path} cannot be used: {error}",
                ("Run" if is_damaged else "Free some disk space, or run")
                + " `selfrelease cache --clear`: it holds nothing that cannot be run again.",
            ) from None


def _hour() -> int:
    return int(time.time()) // SECONDS_AN_HOUR
