"""A gate's id, under which its trials and replies are cached. A held or killed gate resumes by keeping it."""

import json
import secrets
import time

from selfrelease.core.cache import Cache
from selfrelease.core.keys import key_of
from selfrelease.release.diff_check import Touched

RESUME_SECONDS = 24 * 3600


def open_gate(cache: Cache, touched: Touched) -> str:
    """The id of the unfinished gate of these two trees, if it began within a day, or else a new one."""
    gate, began = json.loads(cache.get(_key(touched)) or "[null, 0]")
    if not 0 <= time.time() - began < RESUME_SECONDS:
        gate = secrets.token_hex(8)
        cache.put(_key(touched), json.dumps([gate, time.time()]).encode())
    return str(gate)


def close_gate(cache: Cache, touched: Touched) -> None:
    """After a promotion or a discard its trials have counted, and must not count again."""
    cache.delete_key(_key(touched))


def _key(touched: Touched) -> str:
    return key_of("gate", touched.main.name, [files.digest() for files in touched.runtime_files])
