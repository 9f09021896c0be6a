"""One provider's endpoint, behind retries, a rate limit and the budget."""

import contextlib
import email.utils
import json
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from selfrelease.core.errors import InputError, OutageError, SelfreleaseError
from selfrelease.llm.budget import Budget
from selfrelease.llm.replies import Content, Reply, content_of, lacks_usage
from selfrelease.llm.request import Request
from selfrelease.llm.throttle import Throttle

if TYPE_CHECKING:
    import openai
    import tenacity

OPENAI_URL = "https://api.openai.com/v1"
ATTEMPTS = 4
CONNECT_SECONDS = 5
FIRST_PAUSE_SECONDS = 0.25
LONGEST_RETRY_AFTER = 120
FAILED_CALLS_BEFORE_HALT = 3
CAP_NAMES = ("max_tokens", "max_completion_tokens", "max_output_tokens")
SPENT_QUOTA = ("insufficient_quota", "billing_hard_limit_reached", "billing_not_active")


@dataclass(frozen=True)
class Endpoint:
    url: str
    key_variable: str
    """Empty where no key is named for this address."""
    key: str | None = field(repr=False)
    timeout: float
    key_advice: str
    """What to do if the key is missing or refused."""
    is_the_shells: bool
    """Whether the shell's OpenAI variables, such as OPENAI_ORG_ID, are meant for this address."""


class Response(NamedTuple):
    reply: Reply
    content: Content
    seconds: float
    """How long the provider took over it, without our own retries and queues."""


class _RetryableError(Exception):
    def __init__(self, problem: str, retry_after: float | None = None, *, rate_limited: bool = False) -> None:
        super().__init__(problem)
        self.retry_after, self.rate_limited = retry_after, rate_limited

    @property
    def is_too_long_to_wait(self) -> bool:
        return (self.retry_after or 0) > LONGEST_RETRY_AFTER


class Provider:
    def __init__(self, endpoint: Endpoint, budget: Budget) -> None:
        self.endpoint, self.budget = endpoint, budget
        self.halt: SelfreleaseError | None = None
        """Set once further calls are pointless. Every later call raises it."""
        self._throttle = Throttle()
        self._lock = threading.Lock()
        self._client: openai.OpenAI | None = None
        self._failed_in_a_row = self._answered = 0

    def post(self, path: str, body: dict[str, Any]) -> tuple[Reply, Content]:
        """Sends one of our own requests, and counts it if it is refused."""
        reply, content, _ = self.send(Request(path, body))
        if reply.status != 200:
            self.budget.count_refusal(reply.status, reply.error()["message"])
        return reply, content

    def send(self, request: Request) -> Response:
        """A whole reply, or a refusal: a 4xx that may be this request's fault. Else raises OutageError."""
        try:
            return self._retrying()(self._attempt, request)
        except _RetryableError as error:
            outage = OutageError(
                f"{self.endpoint.url} {error}", "Run the same command again when it is back."
            )
            self._failed_in_a_row += 1
            if self._failed_in_a_row >= FAILED_CALLS_BEFORE_HALT or error.is_too_long_to_wait:
                self.halt = self.halt or outage
            raise outage from None

    def _retrying(self) -> "tenacity.Retrying":
        import tenacity  # a gate with no model calls need not pay for it

        growing = tenacity.wait_exponential(FIRST_PAUSE_SECONDS, 8) + tenacity.wait_random(
            0, FIRST_PAUSE_SECONDS
        )
        failures, answered = 0, self._answered

        def error_of(state: tenacity.RetryCallState) -> Any:
            return state.outcome and state.outcome.exception()

        def should_stop(state: tenacity.RetryCallState) -> bool:
            nonlocal failures, answered
            # A rate limit that lets other calls through is a queue, not an outage.
            failures += not (error_of(state).rate_limited and self._answered > answered)
            answered = self._answered
            return failures >= ATTEMPTS or bool(error_of(state).is_too_long_to_wait)

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_RetryableError),
            stop=should_stop,
            wait=lambda state: error_of(state).retry_after or growing(state),
            reraise=True,
        )

    def _attempt(self, request: Request) -> Response:
        with self._throttle.slot():
            if self.halt:
                raise self.halt
            try:
                return self._within_budget(request)
            except _RetryableError as error:
                if error.rate_limited and not error.is_too_long_to_wait:
                    self._throttle.back_off(error.retry_after or FIRST_PAUSE_SECONDS)
                raise
            except SelfreleaseError as error:
                self.halt = self.halt or error
                raise

    def _within_budget(self, request: Request) -> Response:
        body = dict(request.body)
        own_cap = next((name for name in CAP_NAMES if isinstance(body.get(name), int)), None)
        answers = body["n"] if isinstance(body.get("n"), int) and body["n"] > 0 else 1
        most_output = (
            1 if request.path == "/embeddings" else max(body[own_cap], 1) * answers if own_cap else None
        )
        reservation = self.budget.reserve(request.model, len(json.dumps(body)), most_output)
        if reservation.output_cap:
            usual_cap = "max_output_tokens" if request.path == "/responses" else "max_completion_tokens"
            body[own_cap or usual_cap] = max(reservation.output_cap // answers, 1)
        if lacks_usage(request.path, body):
            body["stream_options"] = {"include_usage": True}

        content, answered = Content(), False
        try:
            reply, seconds = self._over_http(replace(request, body=body))
            if answered := reply.status == 200:
                content = content_of(reply)
        except ValueError as error:
            raise _RetryableError(f"answered 200, but not with a model's reply: {error}") from None
        finally:
            self.budget.settle(reservation, content.tokens, answered=answered)

        if reservation.output_cap and content.truncated:
            raise self.budget.exhausted()
        if answered:
            self._answered += 1
            self._failed_in_a_row = 0
            self._throttle.succeeded()
        return Response(reply, content, seconds)

    def _over_http(self, request: Request) -> tuple[Reply, float]:
        import httpx2  # these take most of a second, which a gate with no model calls need not pay
        import openai

        client, started = self._connect(), time.monotonic()
        try:
            response = client.post(
                "?".join(filter(None, [request.path, request.query])),
                body=request.body,
                cast_to=httpx2.Response,
                options={"headers": request.headers},
            )
        except openai.APIStatusError as error:
            response = error.response
        except openai.APIConnectionError as error:
            if isinstance(error.__cause__, httpx2.ReadTimeout):
                raise _RetryableError(
                    f"gave no reply in {self.endpoint.timeout:g} s (SELFRELEASE_MODEL_TIMEOUT raises that)"
                ) from None
            raise _RetryableError(f"cannot be reached ({error.__cause__ or error})") from None
        seconds, body = time.monotonic() - started, response.content
        if response.has_redirect_location:
            target = response.url.join(response.headers["location"]).copy_with(query=None)
            raise OutageError(
                f"{self.endpoint.url} redirects to {target}, and no redirect is followed",
                "If that server is the right one, set its address as the endpoint.",
            )
        if response.status_code != 200 and self.endpoint.key:  # the agent is about to see it
            body = body.replace(self.endpoint.key.encode(), b"[key]")
        reply = Reply(response.status_code, response.headers.get("content-type", "application/json"), body)
        if reply.status != 200:
            self._raise_if_outage(reply, _retry_after(response.headers))
        return reply, seconds

    def _raise_if_outage(self, reply: Reply, retry_after: float | None) -> None:
        error = reply.error()
        problem = f"answered {reply.status} ({error['message']})"
        if reply.status == 402 or error.get("type") in SPENT_QUOTA or error.get("code") in SPENT_QUOTA:
            raise OutageError(
                f"The quota at {self.endpoint.url} is spent: it {problem}", "Top it up, then rerun."
            )
        if reply.status == 401:
            raise OutageError(f"{self.endpoint.url} {problem}", self.endpoint.key_advice)
        if reply.status in (408, 409, 429) or not 400 <= reply.status < 500:
            raise _RetryableError(problem, retry_after, rate_limited=reply.status == 429)

    def _connect(self) -> "openai.OpenAI":
        if self.endpoint.url == OPENAI_URL and not self.endpoint.key:
            raise InputError(
                "A model is called, but no endpoint is set, and OpenAI's needs a key",
                f"{self.endpoint.key_advice} For a local server, export OPENAI_BASE_URL.",
            )
        with self._lock:
            self._client = self._client or _client_for(self.endpoint)
            return self._client


def _client_for(endpoint: Endpoint) -> "openai.OpenAI":
    import openai

    class WithoutTheShellsHeaders(openai.OpenAI):
        """The SDK adds OPENAI_ORG_ID, OPENAI_PROJECT_ID and OPENAI_CUSTOM_HEADERS to every request."""

        @property
        def default_headers(self) -> dict[str, str | openai.Omit]:
            kind = "application/json"
            return {"Accept": kind, "Content-Type": kind, "User-Agent": self.user_agent}

    return (openai.OpenAI if endpoint.is_the_shells else WithoutTheShellsHeaders)(
        base_url=endpoint.url,
        api_key=endpoint.key or "no-key",  # with none, it would send OPENAI_API_KEY or OPENAI_ADMIN_KEY
        max_retries=0,
        timeout=openai.Timeout(endpoint.timeout, connect=CONNECT_SECONDS),
        # A redirect would take the prompt and the custom headers to any server.
        http_client=openai.DefaultHttpxClient(follow_redirects=False),
    )


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with contextlib.suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with contextlib.suppress(KeyError, ValueError):
        return max(0, email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
