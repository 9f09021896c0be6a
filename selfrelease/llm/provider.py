"""One endpoint: retries, rate limits, the budget, and whose fault a failure is."""

import contextlib
import email.utils
import json
import random
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from selfrelease.core.errors import InputError, OutageError, SelfreleaseError
from selfrelease.llm.budget import Budget
from selfrelease.llm.replies import Content, Reply, content_of, lacks_usage
from selfrelease.llm.throttle import Throttle

if TYPE_CHECKING:
    import openai

OPENAI_URL = "https://api.openai.com/v1"
ATTEMPTS = 4
CONNECT_SECONDS = 5
FIRST_PAUSE_SECONDS = 0.4
LONGEST_RETRY_AFTER = 120
FAILED_CALLS_BEFORE_HALT = 3
CAP_NAMES = ("max_tokens", "max_completion_tokens", "max_output_tokens")
SPENT_QUOTA = ("insufficient_quota", "billing_hard_limit_reached", "billing_not_active")


@dataclass(frozen=True)
class Endpoint:
    url: str
    key_variable: str
    key: str | None = field(repr=False)
    timeout: float


class _RetryableError(Exception):
    def __init__(self, problem: str, retry_after: float | None = None, *, rate_limited: bool = False) -> None:
        super().__init__(problem)
        self.retry_after, self.rate_limited = retry_after, rate_limited


class Provider:
    def __init__(self, endpoint: Endpoint, budget: Budget) -> None:
        self.endpoint, self.budget = endpoint, budget
        self.halt: SelfreleaseError | None = None
        """Set once further calls are pointless. Every later call raises it."""
        self._throttle = Throttle()
        self._lock = threading.Lock()
        self._client: openai.OpenAI | None = None
        self._failed_in_a_row = self._answered = 0
        self._cap_name = "max_tokens"

    def post(self, path: str, request: dict[str, Any]) -> tuple[Reply, Content]:
        """A whole reply, or a 4xx that this request caused. Anything else raises OutageError."""
        attempt, answered_before = 0, self._answered
        while True:
            try:
                return self._attempt(path, request, pause=FIRST_PAUSE_SECONDS * 2**attempt)
            except _RetryableError as error:
                # A rate limit that lets other calls through is a queue, not an outage.
                if not (error.rate_limited and self._answered > answered_before):
                    attempt += 1
                answered_before = self._answered
                if attempt == ATTEMPTS or (error.retry_after or 0) > LONGEST_RETRY_AFTER:
                    raise self._give_up(error) from None
                if not error.rate_limited:
                    time.sleep(
                        error.retry_after or FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(0.3, 0.6)
                    )

    def _attempt(self, path: str, request: dict[str, Any], pause: float) -> tuple[Reply, Content]:
        with self._throttle.slot():
            if self.halt:
                raise self.halt
            try:
                return self._buy(path, request)
            except _RetryableError as error:
                if error.rate_limited and (error.retry_after or 0) <= LONGEST_RETRY_AFTER:
                    self._throttle.back_off(pause if error.retry_after is None else error.retry_after)
                raise
            except SelfreleaseError as error:
                self.halt = self.halt or error
                raise

    def _buy(self, path: str, request: dict[str, Any]) -> tuple[Reply, Content]:
        own_cap = next((request[name] for name in CAP_NAMES if isinstance(request.get(name), int)), None)
        answers = request["n"] if isinstance(request.get("n"), int) and request["n"] > 0 else 1
        most_output = 1 if path == "/embeddings" else own_cap and max(own_cap, 1) * answers
        reservation = self.budget.reserve(str(request.get("model")), len(json.dumps(request)), most_output)
        sent = dict(request)
        cap_name = "max_output_tokens" if path == "/responses" else self._cap_name
        if reservation.output_cap:
            sent = {name: value for name, value in sent.items() if name not in CAP_NAMES}
            sent[cap_name] = max(reservation.output_cap // answers, 1)
        if lacks_usage(path, request):
            sent["stream_options"] = {"include_usage": True}

        content, answered = Content(), False
        try:
            reply = self._send(path, sent)
            if answered := reply.status == 200:
                content = content_of(reply)
        except ValueError as error:
            raise _RetryableError(f"answered 200, but not with a model's reply: {error}") from None
        finally:
            self.budget.settle(reservation, content.tokens, answered=answered)

        if not answered:
            if reservation.output_cap and cap_name == "max_tokens" and cap_name in reply.error()["message"]:
                self._cap_name = "max_completion_tokens"  # reasoning models know only this one
                return self._buy(path, request)
            return reply, content
        if reservation.output_cap and content.truncated:
            raise self.budget.exhausted()
        self._answered += 1
        self._failed_in_a_row = 0
        self._throttle.succeeded()
        return reply, content

    def _send(self, path: str, request: dict[str, Any]) -> Reply:
        import httpx2  # these take most of a second, which a gate with no model calls need not pay
        import openai

        try:
            response = self._connect().post(path, body=request, cast_to=httpx2.Response)
        except openai.APIStatusError as error:
            response = error.response
        except openai.APIConnectionError as error:
            if isinstance(error.__cause__, httpx2.ReadTimeout):
                raise _RetryableError(
                    f"gave no reply in {self.endpoint.timeout:g} s (SELFRELEASE_MODEL_TIMEOUT raises that)"
                ) from None
            raise _RetryableError(f"cannot be reached ({error.__cause__ or error})") from None
        body = response.content
        if response.status_code != 200 and self.endpoint.key:
            body = body.replace(self.endpoint.key.encode(), b"[key]")
        reply = Reply(response.status_code, response.headers.get("content-type", "application/json"), body)
        if reply.status != 200:
            self._blame_provider(reply, _retry_after(response.headers))
        return reply

    def _blame_provider(self, reply: Reply, retry_after: float | None) -> None:
        error = reply.error()
        problem = f"answered {reply.status} ({error['message']})"
        if reply.status == 402 or error.get("type") in SPENT_QUOTA or error.get("code") in SPENT_QUOTA:
            raise OutageError(
                f"The quota at {self.endpoint.url} is spent: it {problem}", "Top it up, then rerun."
            )
        if reply.status in (401, 403):
            raise OutageError(f"{self.endpoint.url} {problem}", f"Check {self.endpoint.key_variable}.")
        if reply.status in (408, 409, 429) or not 400 <= reply.status < 500:
            raise _RetryableError(problem, retry_after, rate_limited=reply.status == 429)

    def _connect(self) -> "openai.OpenAI":
        import openai

        if self.endpoint.url == OPENAI_URL and not self.endpoint.key:
            raise InputError(
                "A model is called, but no endpoint is set",
                f"Export {self.endpoint.key_variable}, or OPENAI_BASE_URL for a local server.",
            )
        with self._lock:
            self._client = self._client or openai.OpenAI(
                base_url=self.endpoint.url,
                api_key=self.endpoint.key or "no-key",
                max_retries=0,
                timeout=openai.Timeout(self.endpoint.timeout, connect=CONNECT_SECONDS),
            )
            return self._client

    def _give_up(self, error: _RetryableError) -> OutageError:
        outage = OutageError(f"{self.endpoint.url} {error}", "Run the same command again when it is back.")
        self._failed_in_a_row += 1
        if (
            self._failed_in_a_row >= FAILED_CALLS_BEFORE_HALT
            or (error.retry_after or 0) > LONGEST_RETRY_AFTER
        ):
            self.halt = self.halt or outage
        return outage


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with contextlib.suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with contextlib.suppress(KeyError, ValueError):
        return max(0, email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
