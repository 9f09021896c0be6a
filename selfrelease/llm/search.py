"""Picks the few texts that a prompt has room for, by SQLite's BM25."""

import contextlib
import re
import sqlite3
from collections.abc import Iterable, Mapping

MAX_QUERY_WORDS = 100


def shortlist(texts: Mapping[str, str], query: str, limit: int) -> list[str]:
    """The keys of the best matches, best first. Where all fit, none is left out."""
    words = list(dict.fromkeys(words_of(query)))[:MAX_QUERY_WORDS]
    with contextlib.closing(sqlite3.connect(":memory:")) as index:
        index.execute(
            "CREATE VIRTUAL TABLE texts USING fts5(key UNINDEXED, body, tokenize = 'porter unicode61')"
        )
        rows = [(key, " ".join(words_of(f"{key} {text}"))) for key, text in texts.items()]
        index.executemany("INSERT INTO texts VALUES (?, ?)", rows)
        any_word = " OR ".join(f'"{word}"' for word in words) or '""'
        found = index.execute("SELECT key FROM texts(?) ORDER BY rank, key LIMIT ?", (any_word, limit))
        best = [key for (key,) in found]
    return list(dict.fromkeys([*best, *texts])) if len(texts) <= limit else best


def as_many_as_fit(texts: Iterable[str], room: int) -> list[str]:
    chosen = []
    for text in texts:
        if len(text) < room:
            chosen.append(text)
            room -= len(text) + 1
    return chosen


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
