"""Stores models' replies, and replays one where the same sample of the same case sends the same request."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from selfrelease.core.cache import Cache
from selfrelease.core.keys import key_of
from selfrelease.core.scrubber import Scrubber, can_be_restored
from selfrelease.core.trial import Sample
from selfrelease.llm.budget import Budget
from selfrelease.proxy.concurrency import Concurrency

SHARED_SECONDS = 7 * 24 * 3600
"""A model changes under its name, so a reply stands for it only so long."""


@dataclass(frozen=True)
class StoredReply:
    body: str
    content_type: str = ""
    seconds: float = 0
    gate: str | None = None
    """The gate that it was sent for."""
    when: float = 0
    may_go_to_disk: bool = True
    replayed: bool = False

    def is_stale_for(self, sample: Sample) -> bool:
        return self.gate != sample.gate


class Replay:
    """Each gate has replies of its own. Those of its first pass are also shared with later commands.

    Only main's side may start from the shared ones. The candidate gets those that main has used, so
    that none of its own earlier runs can pass for a new one.
    """

    def __init__(
        self, cache: Cache, budget: Budget, scrubber: Scrubber, concurrency: Concurrency, *, on_disk: bool
    ) -> None:
        self._cache, self._budget, self._scrubber, self._on_disk = cache, budget, scrubber, on_disk
        self.concurrency = concurrency
        self._in_memory: dict[str, StoredReply] = {}

    def fetch(
        self, sample: Sample | None, case: str, request: str, send: Callable[[], StoredReply]
    ) -> StoredReply:
        """`request` is a hash of all that can change the reply. With no sample, nothing is stored."""
        if sample is None:
            return send()
        own, shared = _key(sample, case, request), _key(replace(sample, gate=None), case, request)
        reply = self._get(own)
        if reply is None and sample.replays_earlier and (reply := self._get(shared)):
            self._put({own}, reply)
        if reply is not None:
            self._budget.count_replays(1)
            return replace(reply, replayed=True)
        with self.concurrency.sending(case):
            reply = replace(send(), gate=sample.gate, when=time.time())
        self._put({own, shared} if sample.name.startswith("first") else {own}, reply)
        return reply

    def forget(self, sample: Sample, case: str, request: str) -> None:
        key = _key(sample, case, request)
        self._in_memory.pop(key, None)
        self._cache.delete_key(key)

    def has(self, sample: Sample, case: str, request: str) -> bool:
        return self._get(_key(sample, case, request)) is not None

    def _get(self, key: str) -> StoredReply | None:
        if key in self._in_memory:
            return self._in_memory[key]
        if (stored := self._cache.get(key)) is None:
            return None
        body, *rest = json.loads(stored)
        reply = StoredReply(self._scrubber.restore(body), *rest)
        return reply if time.time() - reply.when < SHARED_SECONDS else None

    def _put(self, keys: set[str], reply: StoredReply) -> None:
        body = self._scrubber.scrub(reply.body)
        if self._on_disk and reply.may_go_to_disk and can_be_restored(body):
            row = [body, reply.content_type, reply.seconds, reply.gate, reply.when]
            self._cache.put_many(dict.fromkeys(keys, json.dumps(row).encode()))
        else:
            self._in_memory |= dict.fromkeys(keys, reply)


def _key(sample: Sample, case: str, request: str) -> str:
    return key_of("reply", sample.gate, sample.name, case, request)
