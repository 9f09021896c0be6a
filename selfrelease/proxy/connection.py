"""One HTTP connection from the sandbox. It serves one request, so that none is charged to a later trial."""

import contextlib
import http.client
import re
import socket
import ssl
import threading
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import h11

from selfrelease.llm.replies import Reply
from selfrelease.llm.request import Request
from selfrelease.llm.transport import CONNECT_SECONDS, HOW_IT_TRAVELS
from selfrelease.proxy.certificates import context_for
from selfrelease.proxy.replies import INTERCEPT, TUNNEL, error_reply
from selfrelease.proxy.services import FORWARD_PROXY, origin_of

if TYPE_CHECKING:
    from selfrelease.proxy.server import ProxyServer

MAX_REQUEST_BYTES = 32 << 20
IDLE_SECONDS = 60
CHUNK_BYTES = 1 << 16

_HOST = r"([A-Za-z0-9_.-]{1,253}|\[[0-9a-fA-F:]+\])"
_HOST_AND_PORT = re.compile(rf"{_HOST}:\d{{1,5}}")
_WHOLE_URL = re.compile(rf"https?://{_HOST}(:\d{{1,5}})?(/.*)?")


class _BadRequestError(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.reply = error_reply(status, message)


class Connection:
    def __init__(
        self, connection: socket.socket, proxy: "ProxyServer", listener: str, origin: str = ""
    ) -> None:
        """`origin` is set inside a CONNECT."""
        self._socket, self._proxy, self._listener, self._origin = connection, proxy, listener, origin
        self._http = h11.Connection(h11.SERVER)
        self._wants_body, self._is_streaming = True, False
        connection.settimeout(IDLE_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def serve(self) -> None:
        try:
            request = self._receive()
        except h11.RemoteProtocolError as error:
            self._send_whole(error_reply(400, f"That is not HTTP: {error}"))
        except _BadRequestError as error:
            self._send_whole(error.reply)
        else:
            if request:
                (self._open_tunnel if request.method == "CONNECT" else self._answer)(request)

    def _answer(self, request: Request) -> None:
        with self._proxy.waiting():
            reply = self._proxy.answer(self._listener, request, self._send_piece)
            if not self._is_streaming:
                self._note_if_left()
                self._send_whole(reply)
            elif reply.status == 200:  # otherwise the client must see that the stream broke off
                self._send(h11.EndOfMessage())

    def _open_tunnel(self, request: Request) -> None:
        with self._proxy.waiting():
            reply = self._proxy.answer(self._listener, request, self._send_piece)
        if reply not in (INTERCEPT, TUNNEL):
            self._send_whole(reply)
            return
        target, established = urlsplit(request.url), h11.Response(status_code=200, headers=[], reason="OK")
        if reply == TUNNEL:
            with socket.create_connection((target.hostname, target.port or 443), CONNECT_SECONDS) as remote:
                self._send(established)
                threading.Thread(target=_copy, args=(remote, self._socket), daemon=True).start()
                _copy(self._socket, remote)
            return
        self._send(established)
        with context_for(str(target.hostname)).wrap_socket(self._socket, server_side=True) as secured:
            Connection(secured, self._proxy, self._listener, request.url).serve()

    def _receive(self) -> Request | None:
        head = self._next_event()
        if not isinstance(head, h11.Request):
            return None
        self._wants_body = head.method != b"HEAD"
        if self._http.they_are_waiting_for_100_continue:
            self._send(h11.InformationalResponse(status_code=100, headers=[]))
        content, size = bytearray(), 0
        # A client that is cut off while it sends would see a reset connection, and not our reply.
        while isinstance(event := self._next_event(), h11.Data) and size < 16 * MAX_REQUEST_BYTES:
            size += len(event.data)
            content += event.data if size <= MAX_REQUEST_BYTES else b""
        if size > MAX_REQUEST_BYTES:
            raise _BadRequestError(413, f"A request may hold {MAX_REQUEST_BYTES >> 20} MB at most.")
        headers: dict[str, str] = {}
        for name, value in ((name.decode(), value.decode("latin-1")) for name, value in head.headers):
            if not (value.isascii() and value.isprintable()):
                raise _BadRequestError(400, "The headers must be plain ASCII.")
            if not HOW_IT_TRAVELS.fullmatch(name):
                headers[name] = f"{headers[name]}, {value}" if name in headers else value
        method, (target, _, query) = head.method.decode(), head.target.decode().partition("?")
        return Request(self._url_of(method, target), bytes(content), query, headers, method)

    def _url_of(self, method: str, target: str) -> str:
        """For a service's own listener it is only a path."""
        if ".." in re.split(r"[/\\;]", unquote(target)) or "#" in target:
            raise _BadRequestError(400, "A path may not hold `..` or `#`.")
        if self._listener != FORWARD_PROXY or self._origin:
            if method != "CONNECT" and target.startswith("/"):
                return self._origin + target
        elif method == "CONNECT" and _HOST_AND_PORT.fullmatch(target):
            return origin_of(f"https://{target}")
        elif method != "CONNECT" and _WHOLE_URL.fullmatch(target):
            return target
        raise _BadRequestError(400, "That is no address that this port serves.")

    def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(self._socket.recv(CHUNK_BYTES))
        return event

    def _send_whole(self, reply: Reply) -> None:
        length = [] if reply.status in (204, 304) else [("content-length", str(len(reply.body)))]
        body = [h11.Data(reply.body)] if self._wants_body and length else []
        self._send(_head_of(reply, length), *body, h11.EndOfMessage())

    def _send_piece(self, piece: Reply) -> None:
        self._note_if_left()
        self._send(*([] if self._is_streaming else [_head_of(piece, [])]), h11.Data(piece.body))
        self._is_streaming = True

    def _send(self, *events: h11.Event) -> None:
        """To a client that has left, nothing is sent. Its reply is still read to the end, and kept."""
        with contextlib.suppress(OSError, h11.LocalProtocolError):
            self._socket.sendall(b"".join(self._http.send(event) or b"" for event in events))

    def _note_if_left(self) -> None:
        self._socket.setblocking(False)
        try:
            has_left = not self._socket.recv(1)
        except OSError as error:
            has_left = not isinstance(error, BlockingIOError | ssl.SSLWantReadError)
        self._socket.settimeout(IDLE_SECONDS)
        self._proxy.abandoned |= has_left or self._proxy.is_finished


def _head_of(reply: Reply, more: list[tuple[str, str]]) -> h11.Response:
    # The service has been retried already.
    headers = [*reply.headers.items(), *more, ("connection", "close"), ("x-should-retry", "false")]
    return h11.Response(
        status_code=reply.status,
        reason=http.client.responses.get(reply.status, ""),
        headers=[(name.encode(), value.encode()) for name, value in headers],
    )


def _copy(source: socket.socket, sink: socket.socket) -> None:
    source.settimeout(None)
    with contextlib.suppress(OSError):
        while chunk := source.recv(CHUNK_BYTES):
            sink.sendall(chunk)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
