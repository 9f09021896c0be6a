"""Loads one subject, then runs each case in a fork of itself.

From the import on, the blueprint's code can do as it likes with this process. The host trusts it
with nothing but inputs, and the watchdog enforces the limits.
"""

from __future__ import annotations

import contextlib
import gc
import os
import socket
import stat
import sys
import time
from typing import Callable

from . import confine, randomness, scratch, subjects
from .answers import answer
from .wire import MAX_PRINTED_BYTES, MAX_RESULT_BYTES, Channel, Message, encode, ended_by, failure

PRINTED_TAIL_BYTES = 64_000
WARM_UP_CALLS = 20
"""Python rewrites bytecode as it warms up. Done here once, no fork has to copy those pages."""


def out_of_memory(memory_mb: int) -> Message:
    return failure("memory", f"used more than {memory_mb} MB of memory (memory_mb)")


def printed_too_much() -> Message:
    return failure("output", f"printed more than {MAX_PRINTED_BYTES >> 20} MB")


def serve(settings: Message, connection: socket.socket, folder: str, printed: int) -> None:
    channel = Channel(connection)
    request = channel.receive()
    if request is None:
        return
    with confine.enter(settings, folder) as listener:
        port = listener.getsockname()[1]
        socket.send_fds(connection, [b"!"], [listener.fileno()])
    connection.set_inheritable(False)
    os.environ.update(
        HOME=folder,
        TMPDIR=folder,
        OPENAI_BASE_URL=f"http://127.0.0.1:{port}/v1",
        OPENAI_API_KEY=request["token"],
        PYTHONPATH=os.pathsep.join(settings["import_roots"]),
    )
    if "tempfile" in sys.modules:
        sys.modules["tempfile"].tempdir = None  # type: ignore[attr-defined]
    os.chdir(settings["import_roots"][0])
    os.dup2(printed, 1)
    os.dup2(printed, 2)
    subjects.load(
        request["subject"], settings["import_roots"], _ForkServer(settings, channel, folder, printed).run
    )


class _ForkServer:
    def __init__(self, settings: Message, channel: Channel, folder: str, printed: int) -> None:
        self._channel, self._folder, self._printed = channel, folder, printed
        self._memory_mb = settings["memory_mb"]
        self._reuse = settings["isolation"] == "worker"
        self._result = scratch.anonymous_file()
        self._open_before_import = _open_files()
        randomness.reseed()
        self._randomness = randomness.ImportWatch(settings["import_roots"])

    def run(self, handle: Callable[[Message], object]) -> None:
        used_randomness = self._randomness.finish()
        forkable = not self._reuse and not used_randomness and self._import_left_nothing()
        _flush()
        scratch.take(self._printed, 0)
        for _ in range(WARM_UP_CALLS):
            answer(dict, {})
        gc.freeze()
        self._channel.connection.sendall(b"{}\n")
        for jobs in iter(self._channel.receive, None):
            for job in jobs:
                if not self._run_one(handle, job, forkable):
                    self._channel.connection.recv(1)  # a fork server that exits would seem to have crashed
                    return

    def _run_one(self, handle: Callable[[Message], object], job: Message, forkable: bool) -> bool:
        """Says whether the fork server is still fit for another job."""
        started = time.monotonic_ns()
        result = self._in_fork(handle, job) if forkable else answer(handle, job)
        microseconds = (time.monotonic_ns() - started) // 1000
        if not forkable:
            _flush()
        size, tail = scratch.take(self._printed, PRINTED_TAIL_BYTES + 1)
        if size > PRINTED_TAIL_BYTES:  # part of a line could be part of a secret
            tail = tail.partition(b"\n")[2]
        if size > MAX_PRINTED_BYTES:
            result = encode(printed_too_much())
        clean = self._reuse or (forkable and not _has_children() and scratch.wipe(self._folder))
        rest = b"}\n"
        if tail or not clean:
            rest = b"," + encode({"printed": tail.decode(errors="replace"), "retire": not clean})[1:]
        self._channel.connection.sendall(
            b'{"result":%s,"seconds":%de-6%s' % (result.rstrip(), microseconds, rest)
        )
        return clean

    def _import_left_nothing(self) -> bool:
        """Threads do not survive a fork, and open files would carry state from case to case."""
        return (
            len(sys._current_frames()) == 1
            and _open_files() <= self._open_before_import
            and not os.listdir(self._folder)
            and not _has_children()
        )

    def _in_fork(self, handle: Callable[[Message], object], job: Message) -> bytes:
        pid = os.fork()
        if pid == 0:
            try:
                os.close(self._channel.connection.fileno())
                randomness.reseed()
                case_pid = os.getpid()
                result = answer(handle, job)
                _flush()
                if os.getpid() == case_pid:
                    os.write(self._result, result)
            finally:
                os._exit(0)
        _, status, usage = os.wait4(pid, 0)
        _, result = scratch.take(self._result, MAX_RESULT_BYTES)
        if sys.platform == "linux" and usage.ru_maxrss > self._memory_mb * 1024:
            return encode(out_of_memory(self._memory_mb))
        code = os.waitstatus_to_exitcode(status)
        return result or encode(failure("crash", ended_by(code) + " without an answer"))


def _flush() -> None:
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except Exception:  # the blueprint may have closed or replaced them
        pass


def _has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def _open_files() -> set[tuple[int, int]]:
    found = set()
    for name in os.listdir("/dev/fd"):
        with contextlib.suppress(OSError):  # the listing's own descriptor is closed by now
            details = os.fstat(int(name))
            if not stat.S_ISCHR(details.st_mode):
                found.add((details.st_dev, details.st_ino))
    return found
