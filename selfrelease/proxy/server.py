"""The sandbox's end of one trial's proxy. It keeps the time that the trial spends waiting."""

import abc
import contextlib
import socket
import threading
import time
from collections.abc import Iterator

from selfrelease.llm.replies import Reply
from selfrelease.llm.request import Request
from selfrelease.llm.transport import Stream
from selfrelease.proxy.connection import Connection

MAX_CONNECTIONS = 256


class ProxyServer(abc.ABC):
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._connections = self._waiting = 0
        self._waited = self._waiting_since = 0.0
        self.is_finished = False
        self.abandoned = False
        """The agent stopped waiting for a reply."""

    def connect(self, connection: socket.socket, listener: str) -> None:
        with self._changed:
            if self._connections >= MAX_CONNECTIONS:
                connection.close()
                return
            self._connections += 1
        threading.Thread(target=self._serve, args=(connection, listener), daemon=True).start()

    def excused_seconds(self) -> float:
        """How long the case has been kept waiting, which does not count against its timeout."""
        with self._changed:
            return self._waited + (time.monotonic() - self._waiting_since if self._waiting else 0)

    def finish(self) -> None:
        """Wait for the calls that the case left in flight: they are paid for, so they are kept."""
        with self._changed:
            self.is_finished = True
            self._changed.wait_for(lambda: not self._waiting)

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        with self._changed:
            if not self._waiting:
                self._waiting_since = time.monotonic()
            self._waiting += 1
        try:
            yield
        finally:
            with self._changed:
                self._waiting -= 1
                if not self._waiting:
                    self._waited += time.monotonic() - self._waiting_since
                self._changed.notify_all()

    @abc.abstractmethod
    def answer(self, listener: str, request: Request, stream: Stream) -> Reply:
        """If `stream` has got pieces, the result only says whether the reply is whole: by its status, 200."""

    def _serve(self, connection: socket.socket, listener: str) -> None:
        with connection, contextlib.suppress(OSError):
            Connection(connection, self, listener).serve()
        with self._changed:
            self._connections -= 1
