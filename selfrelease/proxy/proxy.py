"""What OPENAI_BASE_URL leads to from inside the sandbox. The real key stays on this side."""

from collections import Counter
from typing import Any

from selfrelease.core.errors import SelfreleaseError
from selfrelease.core.keys import key_of
from selfrelease.llm.provider import Provider
from selfrelease.llm.replies import Content, Reply, content_of, lacks_usage, without_usage_chunk
from selfrelease.proxy.replay import Replay
from selfrelease.proxy.server import ProxyServer, error_reply
from selfrelease.proxy.trace import Call


class _RefusedError(Exception):
    """A 4xx that the request caused. It goes back to the agent, and is never stored."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


class Broker(ProxyServer):
    """Serves one run of one case. Both sides of a trial share its replies."""

    def __init__(self, provider: Provider, replay: Replay, trial_key: str, max_calls: int) -> None:
        self._provider, self._replay, self._trial_key, self._max_calls = (
            provider,
            replay,
            trial_key,
            max_calls,
        )
        super().__init__()
        self._occurrences: Counter[str] = Counter()
        self.calls: list[Call] = []
        self.fault: str | None = None
        """The provider failed this run, whether or not the agent let on."""
        self.over_cap = False

    def _reply_to(self, path: str, request: dict[str, Any]) -> Reply:
        digest = key_of(path, request)
        with self._changed:
            if self._occurrences.total() >= self._max_calls:
                self.over_cap = True
                return error_reply(
                    400, f"This case has made its {self._max_calls} calls (max_calls_per_case)."
                )
            self._occurrences[digest] += 1
            key = key_of(self._provider.endpoint.url, self._trial_key, digest, self._occurrences[digest])
        try:
            reply = Reply.from_bytes(self._replay.fetch(key, lambda: self._buy(path, request)))
            self.calls.append(Call.of(request, content_of(reply), self.calls))
            reply = without_usage_chunk(reply) if lacks_usage(path, request) else reply
        except _RefusedError as refused:
            reply = refused.reply
            refusal = {"status": reply.status, "refusal": reply.error()["message"]}
            self.calls.append(Call.of(request, Content(), self.calls).model_copy(update=refusal))
        except SelfreleaseError as error:
            self.fault = str(error)
            reply = error_reply(503, "The model provider is not available.")
        return reply

    def _buy(self, path: str, request: dict[str, Any]) -> bytes:
        reply, _ = self._provider.post(path, request)
        if reply.status != 200:
            raise _RefusedError(reply)
        return reply.to_bytes()
