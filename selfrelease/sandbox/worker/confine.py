"""What a fork server does to itself before it touches the blueprint's code. None of it can be undone."""

from __future__ import annotations

import ctypes
import fcntl
import os
import resource
import socket
import struct
import sys

from . import landlock, seccomp
from .libc import call
from .wire import MAX_SCRATCH_BYTES, Message

CLONE_NEWNS, CLONE_NEWIPC, CLONE_NEWPID, CLONE_NEWNET = 0x20000, 0x8000000, 0x20000000, 0x40000000
MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_BIND = 1, 2, 4, 8, 0x1000
PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 36, 38
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
CAPABILITY_VERSION_3 = 0x20080522


def before_fork(settings: Message) -> None:
    """Called in the watchdog, whose next child is the fork server."""
    if sys.platform == "linux":
        call("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if settings["backend"] == "bubblewrap":
        call("unshare", CLONE_NEWPID)


def enter(settings: Message, folder: str) -> socket.socket:
    """Confine this process. Returns the loopback listener on which the host will serve the proxy."""
    backend = settings["backend"]
    os.setsid()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_SCRATCH_BYTES, MAX_SCRATCH_BYTES))
    if sys.platform == "linux":
        call("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if backend == "bubblewrap":
        _separate_from_other_servers(folder, settings["network"])
    listener = socket.create_server(("127.0.0.1", 0), backlog=128)
    if backend == "none":
        return listener
    call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    if backend == "landlock":
        only_port = None if settings["network"] else listener.getsockname()[1]
        landlock.restrict(settings["readable"], settings["listable"], folder, only_port)
    seccomp.install(shares_host=backend == "landlock", network=settings["network"])
    header = struct.pack("Ii", CAPABILITY_VERSION_3, 0)
    call("capset", ctypes.create_string_buffer(header), ctypes.create_string_buffer(24))
    return listener


def _separate_from_other_servers(folder: str, network: bool) -> None:
    call("unshare", CLONE_NEWNS | CLONE_NEWIPC | (0 if network else CLONE_NEWNET))
    # Read-only, because the real root may write to /proc/sys even with no capabilities.
    call("mount", b"proc", b"/proc", b"proc", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, None)
    options = f"size={MAX_SCRATCH_BYTES},nr_inodes=100000".encode()
    call("mount", b"tmpfs", folder.encode(), b"tmpfs", MS_NOSUID | MS_NODEV, options)
    call("mount", folder.encode(), b"/dev/shm", None, MS_BIND, None)
    if not network:
        with socket.socket() as handle:
            fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
