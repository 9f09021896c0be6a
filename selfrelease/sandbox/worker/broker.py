"""The watchdog's thread that makes a fork server's connections, since Landlock cannot check an address.

Landlock refuses every connection, and the filter passes each connect() to the broker. The broker reads the
address once, connects a socket of its own and puts that in the place of the caller's. So nothing that the
caller changes later, and no option that it set on its socket, can lead elsewhere. Taking the caller's socket
would need pidfd_getfd, which Docker forbids by default.
"""

from __future__ import annotations

import _thread
import errno
import json
import os
import socket
import struct
from collections.abc import Collection

from . import notifications
from .notifications import Notification

Address = tuple[str, int]

V4_MAPPED = bytes(10) + b"\xff\xff"
LONGEST_ADDRESS = 28


def hand_over(watchdog: socket.socket, listener: int, allowed: Collection[Address]) -> None:
    """Called in the fork server, which must not keep the means to answer its own calls."""
    socket.send_fds(watchdog, [json.dumps(list(allowed)).encode()], [listener])
    os.close(listener)


def start(fork_server: socket.socket) -> None:
    """Called in the watchdog. It starts nothing if the fork server hands nothing over."""
    message, descriptors, _, _ = socket.recv_fds(fork_server, 1 << 16, 1)
    if descriptors:
        allowed = {(host, port) for host, port in json.loads(message)}
        # A thread, so that no caller can delay the limits. Importing `threading` would slow each fork.
        _thread.start_new_thread(_serve, (descriptors[0], allowed))


def _serve(listener: int, allowed: Collection[Address]) -> None:
    try:
        for call in notifications.receive(listener):
            try:
                error = _connect(call, allowed)
            except OSError as problem:
                error = problem.errno or errno.EIO
            except OverflowError:  # not a pointer
                error = errno.EFAULT
            call.answer(error)
    finally:
        os.close(listener)  # calls then fail, where they would wait for ever


def _connect(call: Notification, allowed: Collection[Address]) -> int:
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
