"""The HTTP server behind one trial's OPENAI_BASE_URL. It keeps the time that the trial spends waiting."""

import abc
import contextlib
import json
import re
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler

from selfrelease.llm.replies import Reply
from selfrelease.llm.request import PATHS, Request

MAX_REQUEST_BYTES = 32 << 20
MAX_DEPTH = 100
MAX_CONNECTIONS = 256

_NOT_PASSED_ON = re.compile(
    # How it travels, which our own client settles.
    r"host|connection|keep-alive|te|expect|upgrade|transfer-encoding|content-.*|accept(-encoding)?|proxy-.*"
    # Credentials.
    r"|authorization|cookie|.*api-key|openai-(organization|project)"
    # Ids and client versions, which differ between equal requests.
    r"|user-agent|x-stainless-.*|.*[-_]id|.*idempotency-key|trace(parent|state)|.*-trace|baggage|b3|x-b3-.*"
    r"|x-datadog-.*|.*(client|sdk)-version"
)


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

    def answer(self, request: Request) -> Reply:
        with self._changed:
            if not self._waiting:
                self._waiting_since = time.monotonic()
            self._waiting += 1
        try:
            return self._reply_to(request)
        finally:
            with self._changed:
                self._waiting -= 1
                if not self._waiting:
                    self._waited += time.monotonic() - self._waiting_since
                self._changed.notify_all()

    @abc.abstractmethod
    def _reply_to(self, request: Request) -> Reply: ...

    def _serve(self, connection: socket.socket, token: str) -> None:
        with connection, contextlib.suppress(OSError):
            _Exchange(connection, self, token)
        with self._changed:
            self._connections -= 1


def error_reply(status: int, message: str) -> Reply:
    error = {"error": {"message": message, "type": "selfrelease_proxy"}}
    return Reply(status, "application/json", json.dumps(error).encode())


def _check_depth(value: object, levels: int) -> None:
    if isinstance(value, dict | list):
        if not levels:
            raise RecursionError
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, levels - 1)


class _Exchange(BaseHTTPRequestHandler):
    """One request a connection, so that none outlives its case and is charged to the next."""

    timeout = 60
    wbufsize = -1

    def __init__(self, connection: socket.socket, proxy: ProxyServer, token: str) -> None:
        self._proxy, self._token = proxy, token
        super().__init__(connection, ("sandbox", 0), None)  # type: ignore[arg-type]

    def do_POST(self) -> None:
        reply = self._reply()
        self._proxy.abandoned |= self._client_left()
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
            self._skip_body(int(length[:12]) if length.isdecimal() else 0)
            return error_reply(413, f"A request may hold {MAX_REQUEST_BYTES >> 20} MB at most.")
        content = self.rfile.read(int(length))
        path, _, query = self.path.removeprefix("/v1").partition("?")
        if self.headers.get("Authorization") != f"Bearer {self._token}":
            return error_reply(401, "Use the OPENAI_API_KEY that is set inside the sandbox.")
        if self.command != "POST" or path not in PATHS:
            return error_reply(404, f"The proxy serves only POST to {', '.join(PATHS)}.")
        try:
            body = json.loads(content)
            json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
            _check_depth(body, MAX_DEPTH)
        except RecursionError:
            return error_reply(400, f"A request's values may be nested {MAX_DEPTH} deep at most.")
        except ValueError:
            body = None
        if not isinstance(body, dict):
            return error_reply(400, "The request must be a JSON object, sent with a Content-Length.")
        headers = {name.lower(): value for name, value in self.headers.items()}
        passed_on = {name: value for name, value in headers.items() if not _NOT_PASSED_ON.fullmatch(name)}
        if not all(each.isascii() and each.isprintable() for each in (query, *passed_on.values())):
            return error_reply(400, "The query and the headers must be plain ASCII.")
        return self._proxy.answer(Request(path, body, query, passed_on))

    def _skip_body(self, length: int) -> None:
        """A client that is cut off while it sends would see a reset connection, and not our reply."""
        length = min(length, 16 * MAX_REQUEST_BYTES)
        while length and (chunk := self.rfile.read(min(length, 1 << 20))):
            length -= len(chunk)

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
