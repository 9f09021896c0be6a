"""What a fork server does to itself before it touches the blueprint's code. None of it can be undone."""

from __future__ import annotations

import ctypes
import fcntl
import os
import resource
import signal
import socket
import struct
import sys
from typing import Any, Callable

from . import broker, landlock, seccomp
from .libc import PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS, call
from .wire import MAX_SCRATCH_BYTES, MAX_SCRATCH_FILES, Message

CLONE_NEWNS, CLONE_NEWIPC, CLONE_NEWPID, CLONE_NEWNET = 0x20000, 0x8000000, 0x20000000, 0x40000000
MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_BIND = 1, 2, 4, 8, 0x1000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
CAPABILITY_VERSION_3 = 0x20080522


def before_fork(settings: Message) -> None:
    """Called in the watchdog, whose next child is the fork server."""
    call("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if settings["backend"] == "bubblewrap":
        call("unshare", CLONE_NEWPID)


def separate(settings: Message, folder: str) -> None:
    """Parts this process from other fork servers. It may then open its listeners."""
    os.setsid()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if not settings["writable"]:
        resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_SCRATCH_BYTES, MAX_SCRATCH_BYTES))
    call("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if settings["backend"] == "bubblewrap":
        _separate_from_other_servers(folder, settings["network"])


def restrict(
    settings: Message, folder: str, watchdog: socket.socket, listeners: list[socket.socket], own: list[int]
) -> None:
    """Leaves this process the proxy's listeners to connect to, and its `own` ports to listen on as well."""
    shares_host, network = settings["backend"] == "landlock", settings["network"]
    call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    if shares_host:
        writable = [folder, *filter(None, [settings["writable"]])]
        landlock.restrict(settings["readable"], settings["listable"], writable, own, network=network)
    check_signals = shares_host and not landlock.scopes_signals()
    suspended = seccomp.install(
        shares_host=shares_host, network=network, check_signals=check_signals, listens=bool(own)
    )
    header = struct.pack("Ii", CAPABILITY_VERSION_3, 0)
    call("capset", ctypes.create_string_buffer(header), ctypes.create_string_buffer(24))
    if suspended is not None:
        broker.hand_over(
            watchdog,
            suspended,
            [*(each.getsockname() for each in listeners), *(("127.0.0.1", port) for port in own)],
        )
    if shares_host and not network:
        _try_the_broker(listeners[0])
        for name in ("connect", "connect_ex"):
            setattr(socket.socket, name, _uninterrupted(getattr(socket.socket, name)))


def _try_the_broker(listener: socket.socket) -> None:
    """Better to refuse to start than to fail each model call."""
    try:
        with socket.socket() as probe:
            probe.connect(listener.getsockname())
            listener.accept()[0].close()
    except OSError as error:
        raise OSError(
            "it must read the memory of its own processes to check their connections, which "
            f"kernel.yama.ptrace_scope above 1 forbids: {error.strerror}"
        ) from None


def _uninterrupted(connect: Callable[[socket.socket, Any], object]) -> Callable[[socket.socket, Any], object]:
    """`connect`, with signals held back until the broker has answered.

    A signal withdraws a call that the broker has not yet seen, and Python would take it to be under way.
    """
    signals = [int(number) for number in signal.valid_signals()]

    def held(self: socket.socket, address: Any) -> object:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, signals)
            return connect(self, address)
        finally:
            # Not the `signal` module's wrapper, which would make an enum of each signal that was blocked.
            sys.modules["_signal"].pthread_sigmask(signal.SIG_SETMASK, before)

    return held


def _separate_from_other_servers(folder: str, network: bool) -> None:
    call("unshare", CLONE_NEWNS | CLONE_NEWIPC | (0 if network else CLONE_NEWNET))
    # Read-only, because the real root may write to /proc/sys even with no capabilities.
    call("mount", b"proc", b"/proc", b"proc", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, None)
    options = f"size={MAX_SCRATCH_BYTES},nr_inodes={MAX_SCRATCH_FILES}".encode()
    call("mount", b"tmpfs", folder.encode(), b"tmpfs", MS_NOSUID | MS_NODEV, options)
    call("mount", folder.encode(), b"/dev/shm", None, MS_BIND, None)
    if not network:
        with socket.socket() as handle:
            fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
