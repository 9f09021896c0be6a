"""The watchdog's thread that answers the system calls which Landlock cannot judge."""

from __future__ import annotations

import _thread
import ctypes
import errno
import json
import os
import socket
from collections.abc import Collection

from . import notifications, seccomp
from .connections import Address, connect
from .notifications import Notification


def hand_over(watchdog: socket.socket, listener: int, allowed: Collection[Address]) -> None:
    """Called in the fork server, which must not keep the means to answer its own calls."""
    socket.send_fds(watchdog, [json.dumps(list(allowed)).encode()], [listener])
    os.close(listener)


def start(fork_server: socket.socket, group: int) -> None:
    """Called in the watchdog. It starts nothing if the fork server hands nothing over."""
    message, descriptors, _, _ = socket.recv_fds(fork_server, 1 << 16, 1)
    if descriptors:
        allowed = {(host, port) for host, port in json.loads(message)}
        # A thread, so that no caller can delay the limits. Importing `threading` would slow each fork.
        _thread.start_new_thread(_serve, (descriptors[0], allowed, group))


def _serve(listener: int, allowed: Collection[Address], group: int) -> None:
    try:
        for call in notifications.receive(listener):
            try:
                if call.number in seccomp.CONNECT:
                    call.answer(connect(call, allowed))
                else:
                    _answer_signal(call, group)
            except OSError as problem:
                call.answer(problem.errno or errno.EIO)
            except OverflowError:  # not a pointer
                call.answer(errno.EFAULT)
    finally:
        os.close(listener)  # calls then fail, where they would wait for ever


def _answer_signal(call: Notification, group: int) -> None:
    """Allow a signal within the fork server's process group, which none of its processes can leave."""
    target = ctypes.c_int(call.arguments[0]).value
    if target in (0, -group) or (target > 0 and os.getpgid(target) == group):
        call.proceed()
    else:
        call.answer(errno.EPERM if target > 0 else errno.ESRCH)
