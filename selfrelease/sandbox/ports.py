"""Lets one trial at a time use a fixed port, where sandboxes share the machine's network."""

import contextlib
import socket
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from selfrelease.core.errors import OutageError
from selfrelease.core.file_lock import locked


@contextlib.contextmanager
def taken(ports: Iterable[int]) -> Iterator[None]:
    with contextlib.ExitStack() as locks:
        for port in sorted(set(ports)):
            locks.enter_context(locked(Path(tempfile.gettempdir(), f"selfrelease-port-{port}")))
            if any(_is_listening(host, port) for host in ("127.0.0.1", "::1")):
                raise OutageError(
                    f"A companion needs port {port}, and another program on this machine is listening there",
                    "Stop that program. Only bubblewrap with no network gives a trial ports of its own.",
                )
        yield


def _is_listening(host: str, port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection((host, port), timeout=1):
        return True
    return False
