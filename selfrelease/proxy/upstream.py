"""A service as the proxy uses it. It tells a refusal that the agent caused from one that is an outage."""

import threading
import time
from dataclasses import replace

from selfrelease.core.errors import OutageError
from selfrelease.core.trace import Refusal
from selfrelease.llm.codecs.codec import Codec
from selfrelease.llm.provider import Outgoing, Provider, Response
from selfrelease.llm.replies import Reply
from selfrelease.llm.request import Request
from selfrelease.llm.transport import NO_KEY, Stream, Transport
from selfrelease.proxy.placeholders import swapped
from selfrelease.proxy.services import Service

OUTAGES_BEFORE_HALT = 40
"""More than for other outages: only one side's model may be gone, and the other side will show that."""


class RefusedError(Exception):
    """A refusal that is the agent's own fault. The agent gets the reply, which is never stored."""

    def __init__(self, reply: Reply, *, unknown_model: bool = False) -> None:
        self.reply = reply
        self.refusal = Refusal(reply.status, reply.error()["message"], unknown_model)


class RefusalOutageError(OutageError):
    """The service refuses every request that was tried."""


class LostConversationError(Exception):
    """A replayed reply named a conversation that the provider has dropped, or that has gone on already."""


class Upstream:
    def __init__(self, service: Service, provider: Provider) -> None:
        self._service, self._provider = service, provider
        self._transport = Transport(service.endpoint, self._signed)
        self._known_good: dict[str, Outgoing] = {}
        """By model, a request of an agent's that was answered. One that is to no model has the key ""."""
        self._checked: dict[str, tuple[float, bool]] = {}
        """By model, when it was last checked, and whether it answered."""
        self._checking = threading.Lock()
        self._outages_in_a_row = 0

    def outgoing(self, request: Request, codec: Codec | None, stream: Stream | None = None) -> Outgoing:
        has_key = not self._service.declared or self._signed(request) != request
        return Outgoing(request, codec, self._transport, stream, has_key)

    def was_answered(self, outgoing: Outgoing) -> None:
        """Remembers it as a check, unless it is a write to a service, or a conversation's next turn."""
        can_be_repeated = not outgoing.continues if outgoing.codec else outgoing.request.method == "GET"
        if can_be_repeated and outgoing.model not in self._known_good:
            self._known_good[outgoing.model] = replace(outgoing, stream=None)

    def send(self, outgoing: Outgoing, *, follows_a_replay: bool) -> Response:
        """Gives a whole reply, or raises RefusedError or OutageError."""
        response = self._provider.send(outgoing)
        if response.content:
            self._outages_in_a_row = 0
            return response
        if follows_a_replay and outgoing.continues:
            raise LostConversationError
        refusal = response.exchange.reply
        self._provider.budget.count_refusal(refusal.status, refusal.error()["message"])
        refused_at, own = time.monotonic(), self._check_for(outgoing)
        if own is None or refusal.is_about_the_request:
            raise RefusedError(refusal)

        others = [each for each in list(self._known_good.values()) if each.model not in ("", outgoing.model)]
        checks = [own, *others[:2]] if outgoing.codec else [own]
        working = next((each for each in checks if self._answers(each, refused_at)), None)
        if working is None:
            raise self._outage(refusal)
        response = self._provider.send(outgoing)  # the outage may have ended just before the check
        if not response.content:
            raise RefusedError(response.exchange.reply, unknown_model=working is not own)
        return response

    def _signed(self, request: Request) -> Request:
        return swapped(request, self._service.placeholder, self._service.endpoint.key or NO_KEY)

    def _check_for(self, refused: Outgoing) -> Outgoing | None:
        """A request that shows whether the service works."""
        known = self._known_good.get(refused.model)
        if known is None and refused.codec:
            return self.outgoing(refused.codec.smallest(refused.request), refused.codec)
        return known

    def _answers(self, check: Outgoing, since: float) -> bool:
        """Trials that are refused at the same time share one check."""
        with self._checking:
            when, answered = self._checked.get(check.model, (0.0, False))
            if when < since:
                when = time.monotonic()
                answered = self._provider.send(check).content is not None
                self._checked[check.model] = when, answered
            return answered

    def _outage(self, refusal: Reply) -> RefusalOutageError:
        outage = RefusalOutageError(
            f"{self._service.endpoint.url} refuses even a request that is known to be good, with "
            f"{refusal.status} ({refusal.error()['message']})",
            "Check the account and the model's name, then run the same command again.",
        )
        self._outages_in_a_row += 1
        if self._outages_in_a_row >= OUTAGES_BEFORE_HALT:
            self._provider.halt = self._provider.halt or outage
        return outage
