"""System calls that the filter suspends until the watchdog answers them. See seccomp_unotify(2)."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import struct
from collections.abc import Iterator

RECEIVE, SEND, ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
REPLACE_DESCRIPTOR, CONTINUE = 1, 1
NOTIFICATION = struct.Struct("QI4xi12x6Q")


class Notification:
    """One suspended call."""

    def __init__(self, listener: int, raw: bytes) -> None:
        self._listener = listener
        self._id, self._thread, self.number, *self.arguments = NOTIFICATION.unpack(raw)

    def read(self, address: int, size: int) -> bytes:
        """A copy of the caller's memory, which its other threads may change at any time."""
        memory = os.open(f"/proc/{self._thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        finally:
            os.close(memory)

    def flags_of(self, descriptor: int) -> int:
        """The O_ flags of one of the caller's descriptors."""
        with open(f"/proc/{self._thread}/fdinfo/{descriptor}", "rb", buffering=0) as file:
            words = file.read(256).split()
        return int(words[words.index(b"flags:") + 1], 8)

    def replace(self, descriptor: int, ours: int, flags: int) -> None:
        """Make one of the caller's descriptors a copy of ours, as dup3 would."""
        request = struct.pack("QIIII", self._id, REPLACE_DESCRIPTOR, ours, descriptor, flags)
        fcntl.ioctl(self._listener, ADD_DESCRIPTOR, request)

    def answer(self, error: int) -> None:
        """End the call with this errno, or with success for 0."""
        self._send(error, 0)

    def proceed(self) -> None:
        """Let the kernel make the call. This is safe only after a check that read none of its memory."""
        self._send(0, CONTINUE)

    def _send(self, error: int, flags: int) -> None:
        with contextlib.suppress(FileNotFoundError):  # the caller was killed
            fcntl.ioctl(self._listener, SEND, struct.pack("QqiI", self._id, 0, -error, flags))


def receive(listener: int) -> Iterator[Notification]:
    """Each suspended call, until no process is left under the filter."""
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    while poll.poll()[0][1] & (select.POLLIN | select.POLLERR):
        try:
            raw = fcntl.ioctl(listener, RECEIVE, bytes(NOTIFICATION.size))
        except (FileNotFoundError, InterruptedError):  # a signal has withdrawn the call
            continue
        yield Notification(listener, raw)
