"""One HTTP exchange with a service: no retries, no redirects, and no key in what comes back."""

import contextlib
import json
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from selfrelease.core.secret_forms import forms_of
from selfrelease.llm.endpoint import Endpoint
from selfrelease.llm.replies import Reply
from selfrelease.llm.request import Request

if TYPE_CHECKING:  # these take most of a second to import, which a gate with no calls need not pay
    import httpx2
    import openai

CONNECT_SECONDS = 5
NO_KEY = "no-key"
SHORTEST_KEY = 8
"""A shorter one is a local server's stand-in, and may be a word of the answer."""
HOW_IT_TRAVELS = re.compile(
    "host|connection|keep-alive|te|trailer|expect|upgrade|transfer-encoding|content-length|accept-encoding|proxy-.*"
)
"""The headers that each end of a connection settles for itself."""

Stream = Callable[[Reply], None]
"""Gets each piece of a reply's body as it arrives."""

_END_OF_EVENT = re.compile(rb"(?s:.*)(\n\n|\n\r\n|\r\r)")


class NoReplyError(Exception):
    """`problem` completes a sentence about the service."""

    def __init__(self, problem: str, cause: str) -> None:
        super().__init__(f"{problem}: {cause}")
        self.problem, self.cause = problem, cause


class Exchange(NamedTuple):
    reply: Reply
    seconds: float
    pieces: list[tuple[float, int]]
    """For a reply that was streamed: when each piece arrived, and its length."""


class Transport:
    """Sends requests as they are, with the key wherever `sign` puts it."""

    def __init__(
        self, endpoint: Endpoint, sign: Callable[[Request], Request] = lambda request: request
    ) -> None:
        self._endpoint, self._sign = endpoint, sign
        forms = forms_of(f"{endpoint.key_variable}_KEY", endpoint.key) if endpoint.key else {}
        secret = (form.encode() for form in forms if len(form) >= SHORTEST_KEY)
        self._key_forms = sorted(secret, key=len, reverse=True)
        self._lock = threading.Lock()
        self._client: httpx2.Client | None = None

    def send(
        self, request: Request, stream: Stream | None = None, *, streams_any_type: bool = False
    ) -> Exchange:
        """`stream` gets an event stream, or with `streams_any_type` any reply whose length is not known."""
        import httpx2

        client, started = self._connect(), time.monotonic()
        try:
            with contextlib.closing(self._open(client, request)) as response:
                head = Reply(response.status_code, b"", self._headers_of(response))
                is_open_ended = streams_any_type and "content-length" not in response.headers
                if not (stream and head.status == 200 and (head.is_event_stream or is_open_ended)):
                    reply = replace(head, body=self._without_key(response.read()))
                    return Exchange(reply, time.monotonic() - started, [])
                pieces = []
                for piece in self._pieces(response.iter_bytes(), head, started):
                    pieces.append((round(time.monotonic() - started, 3), piece))
                    stream(replace(head, body=piece))
        except httpx2.ReadTimeout:
            raise NoReplyError(
                f"gave no reply in {self._endpoint.timeout:g} s", "SELFRELEASE_MODEL_TIMEOUT raises that"
            ) from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            cause = self._without_key(str(error).encode(errors="replace")).decode()
            raise NoReplyError("cannot be reached", cause) from None
        reply = replace(head, body=b"".join(piece for _, piece in pieces))
        return Exchange(reply, time.monotonic() - started, [(when, len(piece)) for when, piece in pieces])

    def _open(self, client: "httpx2.Client", request: Request) -> "httpx2.Response":
        import httpx2

        signed = self._sign(request)
        url = "?".join(filter(None, [signed.url, signed.query]))
        headers = signed.headers | dict(self._endpoint.headers)
        # Not built by the client, which would add the cookies of other trials.
        built = httpx2.Request(signed.method, url, headers=headers, content=signed.content)
        return client.send(built, stream=True)

    def _connect(self) -> "httpx2.Client":
        import httpx2

        with self._lock:
            self._client = self._client or httpx2.Client(
                timeout=httpx2.Timeout(self._endpoint.timeout, connect=CONNECT_SECONDS),
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100),
                follow_redirects=False,  # one would take the key and the prompt to any server
            )
            return self._client

    def _headers_of(self, response: "httpx2.Response") -> dict[str, str]:
        return {
            name: self._without_key(value.encode()).decode()
            for name, value in response.headers.items()
            if not HOW_IT_TRAVELS.fullmatch(name) and name != "content-encoding"
        }

    def _pieces(self, chunks: Iterable[bytes], head: Reply, started: float) -> Iterator[bytes]:
        """The chunks, cut so that neither an event nor the key is spread over two."""
        import httpx2

        waiting = b""
        for chunk in chunks:
            if time.monotonic() - started > self._endpoint.timeout:
                raise httpx2.ReadTimeout("the stream does not end")
            waiting = self._without_key(waiting + chunk)
            if head.is_event_stream:
                end = whole.end() if (whole := _END_OF_EVENT.match(waiting)) else 0
            else:
                starts = (form[:size] for form in self._key_forms for size in range(len(form)))
                end = len(waiting) - max(map(len, filter(waiting.endswith, starts)), default=0)
            if end:
                yield waiting[:end]
                waiting = waiting[end:]
        if waiting:
            yield waiting

    def _without_key(self, content: bytes) -> bytes:
        for form in self._key_forms:
            content = content.replace(form, b"[key]")
        return content


class OpenAITransport(Transport):
    """Sends the engine's own requests, through OpenAI's client."""

    _sdk: "openai.OpenAI | None" = None

    def _open(self, client: "httpx2.Client", request: Request) -> "httpx2.Response":
        import httpx2
        import openai

        self._sdk = self._sdk or _client_for(self._endpoint, client)
        path = request.url.removeprefix(self._endpoint.url)
        try:
            return self._sdk.post(path, body=json.loads(request.content), cast_to=httpx2.Response)
        except openai.APIStatusError as error:
            return error.response
        except openai.APIConnectionError as error:
            cause = error.__cause__
            raise cause if isinstance(cause, httpx2.HTTPError) else httpx2.ConnectError(str(error)) from None


def _client_for(endpoint: Endpoint, http: "httpx2.Client") -> "openai.OpenAI":
    import openai

    class WithTheEndpointsHeaders(openai.OpenAI):
        """The SDK would send OPENAI_ORG_ID, OPENAI_PROJECT_ID and OPENAI_CUSTOM_HEADERS to any address."""

        @property
        def default_headers(self) -> dict[str, str | openai.Omit]:
            kind = "application/json"
            return {
                "Accept": kind,
                "Content-Type": kind,
                "User-Agent": self.user_agent,
                **dict(endpoint.headers),
            }

    return WithTheEndpointsHeaders(
        base_url=endpoint.url,
        api_key=endpoint.key or NO_KEY,  # with none, it would send OPENAI_API_KEY or OPENAI_ADMIN_KEY
        max_retries=0,
        timeout=http.timeout,
        http_client=http,
    )
