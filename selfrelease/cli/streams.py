"""Standard streams that never fail, so that losing the output cannot change what a command does."""

import contextlib
import io
import os
import select
import sys
from typing import Any, TextIO

STDIN, STDOUT, STDERR = range(3)


def guard_streams() -> None:
    """Replaces the process's streams. Call it before any file or socket is opened."""
    for descriptor in (STDIN, STDOUT, STDERR):
        try:
            os.fstat(descriptor)
        except OSError:  # the next file that we opened would get its number, and our output with it
            _point_at_nothing(descriptor)
    sys.stdin = sys.stdin or os.fdopen(STDIN, closefd=False)
    sys.stdout, sys.stderr = _forgiving(STDOUT, sys.stdout), _forgiving(STDERR, sys.stderr)


class _ForgivingFile(io.FileIO):
    """A descriptor that drops all output from its first failed write on."""

    def write(self, data: Any, /) -> int:
        try:
            while (written := super().write(data)) is None:  # a full pipe that its maker left non-blocking
                select.select([], [self], [])
            return written
        except OSError as error:
            _point_at_nothing(self.fileno())
            if not isinstance(error, ConnectionError):  # a reader that has left wants no more
                with contextlib.suppress(OSError):
                    os.write(STDERR, f"warning: The output was cut short: {error.strerror}.\n".encode())
            return len(data)


def _forgiving(descriptor: int, original: TextIO | None) -> TextIO:
    file = io.BufferedWriter(_ForgivingFile(descriptor, "w", closefd=False))
    encoding = original.encoding if original else "utf-8"
    return io.TextIOWrapper(file, encoding, errors="backslashreplace", line_buffering=True)


def _point_at_nothing(descriptor: int) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    if null != descriptor:
        os.dup2(null, descriptor)
        os.close(null)
    os.set_inheritable(descriptor, True)
