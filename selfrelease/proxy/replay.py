"""Stores services' replies, and replays one where the same sample of the same case sends the same request."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from selfrelease.core.cache import Cache
from selfrelease.core.keys import key_of
from selfrelease.core.scrubber import Scrubber, can_be_restored
from selfrelease.core.trial import Sample
from selfrelease.llm.budget import Budget
from selfrelease.llm.replies import Reply
from selfrelease.llm.transport import Stream
from selfrelease.proxy.concurrency import Concurrency

SHARED_SECONDS = 7 * 24 * 3600
"""A model changes under its name, so a reply stands for it only so long."""


@dataclass(frozen=True)
class StoredReply:
    body: str
    headers: dict[str, str] = field(default_factory=dict)
    status: int = 200
    seconds: float = 0
    pieces: Sequence[tuple[float, int]] = ()
    """For a stream: when each piece arrived, and its length in bytes."""
    gate: str | None = None
    """The gate that it was sent for."""
    when: float = 0
    may_go_to_disk: bool = True
    replayed: bool = False

    @classmethod
    def of(cls, reply: Reply, seconds: float, pieces: Sequence[tuple[float, int]]) -> "StoredReply":
        return cls(reply.body.decode(errors="surrogateescape"), reply.headers, reply.status, seconds, pieces)

    @property
    def reply(self) -> Reply:
        return Reply(self.status, self.body.encode(errors="surrogateescape"), self.headers)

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
        self._cache, self._budget, self._scrubber, self.on_disk = cache, budget, scrubber, on_disk
        self._concurrency = concurrency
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
        with self._concurrency.sending(case):
            reply = replace(send(), gate=sample.gate, when=time.time())
        self._put({own, shared} if sample.name.startswith("first") else {own}, reply)
        return reply

    def play(self, stored: StoredReply, stream: Stream) -> None:
        """Takes as long as the call did, and gives a stream's pieces at their times."""
        started, reply, sent = time.monotonic(), stored.reply, 0
        with self._concurrency.replaying_for(stored.seconds):
            for when, size in stored.pieces:
                time.sleep(max(started + when - time.monotonic(), 0))
                stream(replace(reply, body=reply.body[sent : sent + size]))
                sent += size
            time.sleep(max(started + stored.seconds - time.monotonic(), 0))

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
        texts, *rest = json.loads(stored)
        reply = StoredReply(*self._scrubber.restore(texts), *rest)
        return reply if time.time() - reply.when < SHARED_SECONDS else None

    def _put(self, keys: set[str], reply: StoredReply) -> None:
        texts = self._scrubber.scrub([reply.body, reply.headers])
        if self.on_disk and reply.may_go_to_disk and can_be_restored(str(texts)):
            row = [texts, reply.status, reply.seconds, reply.pieces, reply.gate, reply.when]
            self._cache.put_many(dict.fromkeys(keys, json.dumps(row).encode()))
        else:
            self._in_memory |= dict.fromkeys(keys, reply)


def _key(sample: Sample, case: str, request: str) -> str:
    return key_of("http reply", sample.gate, sample.name, case, request)
