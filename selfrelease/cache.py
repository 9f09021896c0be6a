"""Runs and model replies that have been paid for once. Safe to delete at any time."""

import hashlib
import json
import sqlite3
import threading
from pathlib import Path

from selfrelease.errors import InputError


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


class Cache:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "cache.sqlite"
        self._lock = threading.Lock()
        folder.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(
            self._path, timeout=60, isolation_level=None, check_same_thread=False
        )
        self._execute("PRAGMA journal_mode = WAL")
        # Each write is its own transaction, so a killed process loses nothing that it finished.
        self._execute("PRAGMA synchronous = NORMAL")
        self._execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB) WITHOUT ROWID")

    def get(self, key: str) -> bytes | None:
        return self._execute("SELECT value FROM entries WHERE key = ?", key)

    def put(self, key: str, value: bytes) -> None:
        self._execute("INSERT OR REPLACE INTO entries VALUES (?, ?)", key, value)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _execute(self, statement: str, *values: str | bytes) -> bytes | None:
        try:
            with self._lock:
                row = self._database.execute(statement, values).fetchone()
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"The cache {self._path} cannot be used: {error}",
                "Free some disk space, or delete its folder: it holds nothing that cannot be run again.",
            ) from None
        return row[0] if row else None
