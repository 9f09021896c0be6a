"""What OPENAI_BASE_URL leads to from inside the sandbox. The real key stays on this side."""

import contextlib
import json
import socket
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler
from typing import Any

from selfrelease.cache import key_of
from selfrelease.errors import SelfreleaseError
from selfrelease.model.provider import Provider
from selfrelease.model.replay import Replay
from selfrelease.model.replies import Content, Reply, content_of, lacks_usage, without_usage_chunk
from selfrelease.model.trace import Call

PATHS = ("/chat/completions", "/responses", "/embeddings", "/completions")
MAX_REQUEST_BYTES = 32 << 20
MAX_CONNECTIONS = 256


class _RefusedError(Exception):
    """A 4xx that the request caused. It goes back to the agent, and is never stored."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


class Broker:
    """Serves one run of one case. Both sides of a trial share its replies."""

    def __init__(self, provider: Provider, replay: Replay, trial_key: str, max_calls: int) -> None:
        self._provider, self._replay, self._trial_key, self._max_calls = (
            provider,
            replay,
            trial_key,
            max_calls,
        )
        self._changed = threading.Condition()
        self._occurrences: Counter[str] = Counter()
        self._connections = self._waiting = 0
        self._waited = self._waiting_since = 0.0
        self.calls: list[Call] = []
        self.fault: str | None = None
        """The provider failed this run, whether or not the agent let on."""
        self.over_cap = False
        self.abandoned = False
        """The agent stopped waiting for a reply."""

    def connect(self, connection: socket.socket, token: str) -> None:
        with self._changed:
            if self._connections >= MAX_CONNECTIONS:
                connection.close()
                return
            self._connections += 1
        threading.Thread(target=self._serve, args=(connection, token), daemon=True).start()

    def excused_seconds(self) -> float:
        with self._changed:
            return self._waited + (time.monotonic() - self._waiting_since if self._waiting else 0)

    def finish(self) -> None:
        """Wait for the calls that the case left in flight: they are paid for, so they are kept."""
        with self._changed:
            self.abandoned |= self._waiting > 0
            self._changed.wait_for(lambda: not self._waiting)

    def answer(self, path: str, request: dict[str, Any]) -> Reply:
        digest = key_of(path, request)
        with self._changed:
            if self._occurrences.total() >= self._max_calls:
                self.over_cap = True
                return error_reply(
                    400, f"This case has made its {self._max_calls} calls (max_calls_per_case)."
                )
            self._occurrences[digest] += 1
            key = key_of(self._provider.endpoint.url, self._trial_key, digest, self._occurrences[digest])
            if not self._waiting:
                self._waiting_since = time.monotonic()
            self._waiting += 1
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
        finally:
            with self._changed:
                self._waiting -= 1
                if not self._waiting:
                    self._waited += time.monotonic() - self._waiting_since
                self._changed.notify_all()
        return reply

    def _buy(self, path: str, request: dict[str, Any]) -> bytes:
        reply, _ = self._provider.post(path, request)
        if reply.status != 200:
            raise _RefusedError(reply)
        return reply.to_bytes()

    def _serve(self, connection: socket.socket, token: str) -> None:
        with connection, contextlib.suppress(OSError):
            _Exchange(connection, self, token)
        with self._changed:
            self._connections -= 1


def error_reply(status: int, message: str) -> Reply:
    error = {"error": {"message": message, "type": "selfrelease_broker"}}
    return Reply(status, "application/json", json.dumps(error).encode())


class _Exchange(BaseHTTPRequestHandler):
    """One request a connection, so that none outlives its case and is charged to the next."""

    timeout = 60
    wbufsize = -1

    def __init__(self, connection: socket.socket, broker: Broker, token: str) -> None:
        self._broker, self._token = broker, token
        super().__init__(connection, ("sandbox", 0), None)  # type: ignore[arg-type]

    def do_POST(self) -> None:
        reply = self._reply()
        self._broker.abandoned |= self._client_left()
        self.send_response_only(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(reply.body)))
        self.send_header("Connection", "close")
        self.send_header("X-Should-Retry", "false")  # the provider has been retried already
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_POST

    def _reply(self) -> Reply:
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal() or len(length) > 12 or int(length) > MAX_REQUEST_BYTES:
            return error_reply(413, f"A request may hold {MAX_REQUEST_BYTES >> 20} MB at most.")
        body = self.rfile.read(int(length))
        path = self.path.removeprefix("/v1")
        if self.headers.get("Authorization") != f"Bearer {self._token}":
            return error_reply(401, "Use the OPENAI_API_KEY that is set inside the sandbox.")
        if self.command != "POST" or path not in PATHS:
            return error_reply(404, f"The broker serves only POST to {', '.join(PATHS)}.")
        try:
            request = json.loads(body)
            json.dumps(request, ensure_ascii=False, allow_nan=False).encode()
        except (ValueError, RecursionError):
            request = None
        if not isinstance(request, dict):
            return error_reply(400, "The request must be a JSON object, sent with a Content-Length.")
        return self._broker.answer(path, request)

    def _client_left(self) -> bool:
        self.connection.setblocking(False)
        try:
            return not self.connection.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        finally:
            self.connection.settimeout(self.timeout)

    def log_message(self, format: str, *arguments: object) -> None:
        """Silent: what a candidate sends must not reach the terminal."""
