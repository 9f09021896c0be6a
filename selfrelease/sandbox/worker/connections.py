"""Makes a fork server's connections for it, since Landlock cannot check an address.

Landlock refuses every connection, and the filter passes each connect() to the broker. The broker reads the
address once, connects a socket of its own and puts that in the place of the caller's. So nothing that the
caller changes later, and no option that it set on its socket, can lead elsewhere. Taking the caller's socket
would need pidfd_getfd, which Docker forbids by default.
"""

from __future__ import annotations

import errno
import os
import socket
import struct
from collections.abc import Collection

from .notifications import Notification

Address = tuple[str, int]

V4_MAPPED = bytes(10) + b"\xff\xff"
LONGEST_ADDRESS = 28


def connect(call: Notification, allowed: Collection[Address]) -> int:
    """Carry out a connect(), and give its errno."""
    descriptor, pointer, size = call.arguments[:3]
    descriptor &= 0xFFFFFFFF
    family, (host, port) = _parse(call.read(pointer, min(size, LONGEST_ADDRESS)))
    if (host, port) not in allowed:
        return errno.ECONNREFUSED  # as under bubblewrap; clients then try a name's next address
    flags = call.flags_of(descriptor)
    address = (host if family == socket.AF_INET else f"::ffff:{host}", port)
    with socket.socket(family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as ours:
        ours.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # the caller may have asked for it
        error = ours.connect_ex(address)
        if error == errno.EINPROGRESS:  # on loopback the outcome is known by now, unless the backlog is full
            error = ours.connect_ex(address)
        if error not in (0, errno.EALREADY):
            return error
        blocking = not flags & os.O_NONBLOCK
        ours.setblocking(blocking)
        call.replace(descriptor, ours.fileno(), flags & os.O_CLOEXEC)
    # A blocking socket waits for the handshake in its first read or write.
    return errno.EINPROGRESS if error and not blocking else 0


def _parse(raw: bytes) -> tuple[int, Address]:
    """The family of a sockaddr, and its IPv4 address and port. The host is empty for any other address."""
    raw = raw.ljust(LONGEST_ADDRESS, b"\0")
    [family], [port] = struct.unpack_from("H", raw), struct.unpack_from("!H", raw, 2)
    if family == socket.AF_INET:
        return family, (socket.inet_ntoa(raw[4:8]), port)
    if family == socket.AF_INET6 and raw[8:20] == V4_MAPPED:
        return family, (socket.inet_ntoa(raw[20:24]), port)
    return family, ("", port)
