"""The provider as the proxy uses it. It tells a refusal that the agent caused from one that is an outage."""

import threading
import time

from selfrelease.core.errors import OutageError
from selfrelease.core.trace import Refusal
from selfrelease.llm.provider import Provider, Response
from selfrelease.llm.replies import Reply
from selfrelease.llm.request import Request

OUTAGES_BEFORE_HALT = 40
"""More than for other outages: only one side's model may be gone, and the other side will show that."""


class RefusedError(Exception):
    """A refusal that is the agent's own fault. The agent gets the reply, which is never stored."""

    def __init__(self, reply: Reply, *, unknown_model: bool = False) -> None:
        self.reply = reply
        self.refusal = Refusal(reply.status, reply.error()["message"], unknown_model)


class Upstream:
    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        self._known_good: dict[str, Request] = {}
        """By model, a request of an agent's that was answered."""
        self._checked: dict[str, tuple[float, bool]] = {}
        """By model, when it was last checked, and whether it answered."""
        self._checking = threading.Lock()
        self._outages_in_a_row = 0

    def was_answered(self, request: Request) -> None:
        self._known_good.setdefault(request.model, request)

    def send(self, request: Request) -> Response:
        """Gives a whole reply, or raises RefusedError or OutageError."""
        response = self.provider.send(request)
        if response.reply.status == 200:
            self._outages_in_a_row = 0
            return response
        refusal = response.reply
        self.provider.budget.count_refusal(refusal.status, refusal.error()["message"])
        if refusal.is_about_the_request:
            raise RefusedError(refusal)

        refused_at = time.monotonic()
        own = self._known_good.get(request.model) or Request.smallest(request.model, request.path)
        others = [each for each in list(self._known_good.values()) if each.model != request.model]
        working = next((each for each in [own, *others[:2]] if self._answers(each, refused_at)), None)
        if working is None:
            raise self._outage(refusal)
        response = self.provider.send(request)  # the outage may have ended just before the check
        if response.reply.status != 200:
            raise RefusedError(response.reply, unknown_model=working is not own)
        return response

    def _answers(self, request: Request, since: float) -> bool:
        """Trials that are refused at the same time share one check."""
        with self._checking:
            when, answered = self._checked.get(request.model, (0.0, False))
            if when < since:
                when = time.monotonic()
                answered = self.provider.send(request).reply.status == 200
                self._checked[request.model] = when, answered
            return answered

    def _outage(self, refusal: Reply) -> "RefusalOutageError":
        outage = RefusalOutageError(
            f"{self.provider.endpoint.url} refuses even a request that is known to be good, with "
            f"{refusal.status} ({refusal.error()['message']})",
            "Check the account and the model's name, then run the same command again.",
        )
        self._outages_in_a_row += 1
        if self._outages_in_a_row >= OUTAGES_BEFORE_HALT:
            self.provider.halt = self.provider.halt or outage
        return outage


class RefusalOutageError(OutageError):
    """The provider refuses every request that was tried."""
