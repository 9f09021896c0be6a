"""Loads one subject, then runs each case in a fork of itself.

From the import on, the blueprint's code can do as it likes with this process. The host trusts it
with nothing but inputs, and the watchdog enforces the limits.
"""

from __future__ import annotations

import contextlib
import gc
import itertools
import os
import socket
import stat
import sys
from collections.abc import Iterable
from os import SEEK_END
from time import monotonic_ns

from . import confine, randomness, scratch, subjects
from .answers import answer
from .wire import MAX_PRINTED_BYTES, MAX_RESULT_BYTES, Channel, Message, encode, ended_by, failure

PRINTED_TAIL_BYTES = 64_000
REPORT = b'{"result":%s,"seconds":%de-9%s'
RU_MAXRSS = 2
WARM_UP_CALLS = 20
"""Python rewrites bytecode as it warms up. Done here once, no fork has to copy those pages."""


def out_of_memory(memory_mb: int) -> Message:
    return failure("memory", f"used more than {memory_mb} MB of memory (memory_mb)")


def printed_too_much() -> Message:
    return failure("output", f"printed more than {MAX_PRINTED_BYTES >> 20} MB")


def serve(
    settings: Message, connection: socket.socket, watchdog: socket.socket, folder: str, printed: int
) -> None:
    channel = Channel(connection)
    request = channel.receive()
    if request is None:
        return
    with watchdog, confine.enter(settings, folder, watchdog) as listener:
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

    def run(self, handle: subjects.Handler) -> None:
        used_randomness = self._randomness.finish()
        forkable = not self._reuse and not used_randomness and self._import_left_nothing()
        stand_in = subjects.stand_in()
        for _ in range(WARM_UP_CALLS):
            _answer_and_flush(stand_in, {"args": [""]})
        scratch.take(self._printed, 0)
        gc.freeze()
        self._channel.connection.sendall(b"{}\n")
        jobs = itertools.chain.from_iterable(iter(self._channel.receive, None))
        (self._run_in_forks if forkable else self._run_here)(handle, jobs)
        self._channel.connection.recv(1)  # a fork server that exits would seem to have crashed

    def _run_here(self, handle: subjects.Handler, jobs: Iterable[Message]) -> None:
        for job in jobs:
            started = monotonic_ns()
            result = _answer_and_flush(handle, job)
            self._report(result, monotonic_ns() - started, retire=not self._reuse)
            if not self._reuse:
                return

    def _run_in_forks(self, handle: subjects.Handler, jobs: Iterable[Message]) -> None:
        """It uses locals and calls little, since each page that it writes to is a fault in every case."""
        connection, folder = self._channel.connection, self._folder
        results, printed = self._result, self._printed
        fork, wait4, close, getpid, leave = os.fork, os.wait4, os.close, os.getpid, os._exit
        lseek, pread, pwrite, ftruncate = os.lseek, os.pread, os.pwrite, os.ftruncate
        channel, send, now, reseed = connection.fileno(), connection.sendall, monotonic_ns, randomness.reseed
        most_kilobytes = self._memory_mb * 1024 if sys.platform == "linux" else sys.maxsize
        for job in jobs:
            started = now()
            pid = fork()
            if pid == 0:
                try:
                    close(channel)
                    pid = getpid()
                    reseed()
                    result = _answer_and_flush(handle, job)
                    if getpid() == pid:  # and not a fork of the case's own
                        pwrite(results, result, 0)
                finally:
                    leave(0)
            _, status, usage = wait4(pid, 0)
            nanoseconds = now() - started
            size = lseek(results, 0, SEEK_END)
            result = pread(results, size if size < MAX_RESULT_BYTES else MAX_RESULT_BYTES, 0)
            ftruncate(results, 0)
            if usage[RU_MAXRSS] > most_kilobytes:
                result = encode(out_of_memory(self._memory_mb))
            elif not result:
                ending = ended_by(os.waitstatus_to_exitcode(status))
                result = encode(failure("crash", f"{ending} without an answer"))
            retire = _has_children() or not scratch.wipe(folder)
            if retire or lseek(printed, 0, SEEK_END):
                self._report(result, nanoseconds, retire=retire)
            else:
                send(REPORT % (result.rstrip(), nanoseconds, b"}\n"))
            if retire:
                return

    def _report(self, result: bytes, nanoseconds: int, *, retire: bool) -> None:
        size, tail = scratch.take(self._printed, PRINTED_TAIL_BYTES + 1)
        if size > PRINTED_TAIL_BYTES:  # part of a line could be part of a secret
            tail = tail.partition(b"\n")[2]
        if size > MAX_PRINTED_BYTES:
            result = encode(printed_too_much())
        rest = b"}\n"
        if tail or retire:
            rest = b"," + encode({"printed": tail.decode(errors="replace"), "retire": retire})[1:]
        self._channel.connection.sendall(REPORT % (result.rstrip(), nanoseconds, rest))

    def _import_left_nothing(self) -> bool:
        """Threads do not survive a fork, and open files would carry state from case to case."""
        return (
            len(sys._current_frames()) == 1
            and _open_files() <= self._open_before_import
            and not os.listdir(self._folder)
            and not _has_children()
        )


def _answer_and_flush(handle: subjects.Handler, job: Message) -> bytes:
    result = answer(handle, job)
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except Exception:  # the blueprint may have closed or replaced them
        pass
    return result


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
