"""Temporary files, without importing tempfile, whose at-fork hooks would run for every case."""

from __future__ import annotations

import contextlib
import os
import sys

MFD_CLOEXEC = 1


def make_folder(parent: str) -> str:
    folder = os.path.join(parent, os.urandom(6).hex())
    os.mkdir(folder, 0o700)
    return folder


def anonymous_file() -> int:
    if sys.platform == "linux":  # where there may be no folder to write in, and conda's `os` lacks this call
        from .libc import call

        with contextlib.suppress(AttributeError):  # so does glibc before 2.27
            return call("memfd_create", b"selfrelease", MFD_CLOEXEC)
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def take(descriptor: int, limit: int) -> tuple[int, bytes]:
    """Empty a file. Gives the size that it had, and its last `limit` bytes."""
    size = os.lseek(descriptor, 0, os.SEEK_END)
    if size == 0:
        return 0, b""
    os.lseek(descriptor, max(size - limit, 0), os.SEEK_SET)
    tail = os.read(descriptor, min(size, limit))
    os.ftruncate(descriptor, 0)
    os.lseek(descriptor, 0, os.SEEK_SET)
    return size, tail


def remove(path: str) -> None:
    import shutil

    shutil.rmtree(path, ignore_errors=True)


def wipe(folder: str) -> bool:
    """Empty a folder, and say whether that worked."""
    try:
        if not os.listdir(folder):
            return True
        for entry in list(os.scandir(folder)):
            (remove if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)
        return not os.listdir(folder)
    except (OSError, RecursionError):
        return False
