"""Serves the OPENAI_BASE_URL of one run of one case, and keeps the time that the case spends waiting."""

import abc
import contextlib
import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler
from typing import Any

from selfrelease.llm.replies import Reply

PATHS = ("/chat/completions", "/responses", "/embeddings", "/completions")
MAX_REQUEST_BYTES = 32 << 20
MAX_CONNECTIONS = 256


class ProxyServer(abc.ABC):
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._connections = self._waiting = 0
        self._waited = self._waiting_since = 0.0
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
        """How long the case has been kept waiting, which does not count against its timeout."""
        with self._changed:
            return self._waited + (time.monotonic() - self._waiting_since if self._waiting else 0)

    def finish(self) -> None:
        """Wait for the calls that the case left in flight: they are paid for, so they are kept."""
        with self._changed:
            self.abandoned |= self._waiting > 0
            self._changed.wait_for(lambda: not self._waiting)

    def answer(self, path: str, request: dict[str, Any]) -> Reply:
        with self._changed:
            if not self._waiting:
                self._waiting_since = time.monotonic()
            self._waiting += 1
        try:
            return self._reply_to(path, request)
        finally:
            with self._changed:
                self._waiting -= 1
                if not self._waiting:
                    self._waited += time.monotonic() - self._waiting_since
                self._changed.notify_all()

    @abc.abstractmethod
    def _reply_to(self, path: str, request: dict[str, Any]) -> Reply: ...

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

    def __init__(self, connection: socket.socket, switchboard: ProxyServer, token: str) -> None:
        self._switchboard, self._token = switchboard, token
        super().__init__(connection, ("sandbox", 0), None)  # type: ignore[arg-type]

    def do_POST(self) -> None:
        reply = self._reply()
        self._switchboard.abandoned |= self._client_left()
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
        return self._switchboard.answer(path, request)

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
