"""Watches one fork server from outside it, and leaves nothing of it behind.

The fork server lives as long as the host holds the lifeline open, so even a host killed with SIGKILL
takes its cases with it.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket

from . import broker, confine, fork_server, quota, scratch
from .wire import (
    MAX_PRINTED_BYTES,
    MAX_PROCESSES,
    MAX_SCRATCH_BYTES,
    Message,
    encode,
    ended_by,
    failure,
    out_of_memory,
    printed_too_much,
    too_many_processes,
)

WATCH_SECONDS = 0.05
ROUNDS_BETWEEN_QUOTAS = 5


def guard(settings: Message, channel: socket.socket, lifeline: socket.socket) -> None:
    in_bubblewrap = settings["backend"] == "bubblewrap"
    folder = settings["scratch"] if in_bubblewrap else scratch.make_folder(settings["scratch"])
    printed = scratch.anonymous_file()
    ours, theirs = socket.socketpair()
    confine.before_fork(settings)
    pid = os.fork()
    if pid == 0:
        lifeline.close()
        ours.close()
        fork_server.serve(settings, channel, theirs, folder, printed)
        os._exit(0)
    channel.close()
    theirs.close()
    try:
        with ours:
            broker.start(ours, pid)
        verdict = _watch(settings, pid, lifeline, folder, printed)
    finally:
        _kill_all(pid)
    if not in_bubblewrap:
        scratch.remove(folder)
    with contextlib.suppress(OSError):
        lifeline.sendall(encode(verdict))


def _watch(settings: Message, pid: int, lifeline: socket.socket, folder: str, printed: int) -> Message:
    memory_mb, has_quota, rounds = settings["memory_mb"], settings["backend"] == "landlock", 0
    while not select.select([lifeline], [], [], WATCH_SECONDS)[0]:
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return failure("crash", ended_by(os.waitstatus_to_exitcode(status)) + " without an answer")
        processes = _descendants(os.getpid())
        if len(processes) > MAX_PROCESSES:
            return too_many_processes()
        if (
            _resident_mb(processes, "statm") > memory_mb
            and _resident_mb(processes, "smaps_rollup") > memory_mb
        ):
            return out_of_memory(memory_mb)
        if os.fstat(printed).st_size > MAX_PRINTED_BYTES:
            return printed_too_much()
        rounds += 1
        if has_quota and rounds % ROUNDS_BETWEEN_QUOTAS == 0 and quota.exceeded(folder, processes):
            return failure("output", f"passed the limit on temporary files ({MAX_SCRATCH_BYTES >> 20} MB)")
    return failure("crash", "was stopped")


def _kill_all(pid: int) -> None:
    """The fork server leads a process group. Whatever left the group falls to us as it is orphaned."""
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            for child in _children(os.getpid()):
                os.kill(child, signal.SIGKILL)
            os.wait()


def _children(pid: int) -> list[int]:
    found: list[int] = []
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with open(f"/proc/{pid}/task/{thread}/children", "rb") as listing:
                found += map(int, listing.read().split())
    return found


def _descendants(pid: int) -> list[int]:
    found = _children(pid)
    for child in found:
        if len(found) > MAX_PROCESSES:
            break
        found += _children(child)
    return found


def _resident_mb(processes: list[int], source: str) -> float:
    """statm is cheap but counts the pages that forks share once for each; smaps_rollup is exact."""
    kilobytes = 0
    for pid in processes:
        try:
            with open(f"/proc/{pid}/{source}", "rb") as file:
                words = file.read().split()
            if source == "statm":
                kilobytes += int(words[1]) * os.sysconf("SC_PAGE_SIZE") // 1024
            else:
                kilobytes += int(words[words.index(b"Pss:") + 1])
        except PermissionError:  # a process can hide the exact figure, and then the cheap one stands
            return float("inf")
        except (OSError, ValueError, IndexError):  # it has just ended
            continue
    return kilobytes / 1024
