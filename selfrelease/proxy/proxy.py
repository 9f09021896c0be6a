"""What OPENAI_BASE_URL leads to from inside the sandbox. The real key stays on this side."""

import time
from collections import Counter
from dataclasses import replace
from typing import Any

from selfrelease.core.errors import SelfreleaseError
from selfrelease.core.keys import key_of
from selfrelease.core.scrubber import Scrubber
from selfrelease.core.text import as_text
from selfrelease.core.trace import Call, ToolCall
from selfrelease.core.trial import Sample
from selfrelease.llm.replies import EVENT_STREAM, Reply, content_of, lacks_usage, without_usage_chunk
from selfrelease.llm.request import Request
from selfrelease.proxy.replay import Replay, StoredReply
from selfrelease.proxy.server import ProxyServer, error_reply
from selfrelease.proxy.upstream import RefusedError, Upstream


class Proxy(ProxyServer):
    """Serves the model calls of one trial, and keeps its trace."""

    def __init__(
        self,
        upstream: Upstream,
        replay: Replay,
        scrubber: Scrubber,
        sample: Sample | None,
        case: str,
        max_calls: int,
    ) -> None:
        super().__init__()
        self._upstream, self._replay, self._scrubber = upstream, replay, scrubber
        self._sample, self._case, self._max_calls = sample, case, max_calls
        self._occurrences: Counter[str] = Counter()
        self._keys: list[str] = []
        self.trace: list[Call] = []
        self.outage: SelfreleaseError | None = None
        """Set if the provider failed this trial, whether or not the agent let on."""
        self.over_cap = False
        self.held_up: float = 0
        """The seconds that our own retries and queues added to the provider's."""

    def forget_replies(self, *, in_this_gate: bool) -> None:
        """Keeps this trial's replies from later commands, and if asked from the rest of this gate too."""
        if self._sample is None:
            return
        for sample in [replace(self._sample, gate=None), *([self._sample] if in_this_gate else [])]:
            for key in self._keys:
                self._replay.forget(sample, self._case, key)

    def _reply_to(self, request: Request) -> Reply:
        digest, started = request.key, time.monotonic()
        with self._changed:
            if self._occurrences.total() >= self._max_calls:
                self.over_cap = True
                return error_reply(
                    400, f"This case has made its {self._max_calls} calls (max_calls_per_case)."
                )
            self._occurrences[digest] += 1
            key = key_of(self._upstream.provider.endpoint.url, digest, self._occurrences[digest])
            self._keys.append(key)
        try:
            stored = self._replay.fetch(self._sample, self._case, key, lambda: self._send(request))
        except RefusedError as error:
            self.held_up += time.monotonic() - started
            self._record(request, refusal=error.refusal)
            return error.reply
        except SelfreleaseError as error:
            self.outage = error
            return error_reply(503, "The model provider is not available.")
        self._upstream.was_answered(request)
        if stored.replayed:  # an instant reply would hide a client's timeout that is too short
            self._replay.concurrency.wait_for_replay(stored.seconds)
        else:
            self.held_up += time.monotonic() - started - stored.seconds
        return self._answered(request, stored)

    def _send(self, request: Request) -> StoredReply:
        reply, content, seconds = self._upstream.send(request)
        said = [content.text, content.reasoning, *content.tool_calls.values()]
        # A stream spreads a secret over its chunks, where the scrubber cannot find it.
        hides_a_secret = reply.content_type.startswith(EVENT_STREAM) and self._scrubber.scrub(said) != said
        body = reply.body.decode(errors="surrogateescape")
        return StoredReply(body, reply.content_type, seconds, may_go_to_disk=not hides_a_secret)

    def _answered(self, request: Request, stored: StoredReply) -> Reply:
        reply = Reply(200, stored.content_type, stored.body.encode(errors="surrogateescape"))
        content = content_of(reply)
        self._record(
            request,
            reasoning=content.reasoning,
            reply=content.text or content.refusal,
            tool_calls=tuple(ToolCall(**call) for call in content.tool_calls.values()),
            tokens=sum(content.tokens or ()),
            seconds=round(stored.seconds, 4),
            stale=bool(self._sample and stored.is_stale_for(self._sample)),
        )
        return without_usage_chunk(reply) if lacks_usage(request.path, request.body) else reply

    def _record(self, request: Request, **outcome: Any) -> None:
        self.trace.append(Call(request.body, request.path, self._new_tool_results(request.body), **outcome))

    def _new_tool_results(self, body: dict[str, Any]) -> tuple[str, ...]:
        """Only answers to the calls that the model has just made: any others are part of a prompt."""
        asked = [tool_call.id for call in self.trace[-1:] for tool_call in call.tool_calls]
        turns = body.get("messages") or body.get("input")
        results = {
            str(turn.get("tool_call_id") or turn.get("call_id")): turn.get("content", turn.get("output"))
            for turn in (turns if asked and isinstance(turns, list) else [])
            if isinstance(turn, dict)
            and (turn.get("role") == "tool" or turn.get("type") == "function_call_output")
        }
        return tuple(as_text(results[call_id]) for call_id in asked if call_id in results)
