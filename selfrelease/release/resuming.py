"""A gate's id, under which its trials and replies are cached. A held or killed gate resumes by keeping it."""

import json
import secrets
import time

from selfrelease.core.cache import Cache
from selfrelease.core.keys import key_of
from selfrelease.decision.verdict import Verdict
from selfrelease.release.diff_check import Touched

RESUME_SECONDS = 24 * 3600


def open_gate(cache: Cache, touched: Touched) -> str:
    """The id of the unfinished gate of these two trees, if it began within a day, or else a new one."""
    gate, began = json.loads(cache.get(_key(touched)) or "[null, 0]")
    if not 0 <= time.time() - began < RESUME_SECONDS:
        gate = secrets.token_hex(8)
        cache.put(_key(touched), json.dumps([gate, time.time()]).encode())
    return str(gate)


def is_resumable(verdict: Verdict) -> bool:
    """After a promotion or a discard its trials have counted. And blind ones would only be blind again."""
    codes = {reason.code for reason in verdict.reasons}
    ended_blind = codes & {"blind", "no-evidence"} and not codes & {"unscored", "budget"}
    return verdict.outcome == "hold" and not ended_blind


def close_gate(cache: Cache, touched: Touched) -> None:
    cache.delete_key(_key(touched))


def _key(touched: Touched) -> str:
    return key_of("gate", touched.main.name, [files.digest() for files in touched.runtime_files])
