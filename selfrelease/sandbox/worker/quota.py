"""Measures temporary files under Landlock, where no file system of their own limits them."""

from __future__ import annotations

import contextlib
import itertools
import os
import stat
from collections.abc import Iterator

from .wire import MAX_SCRATCH_BYTES, MAX_SCRATCH_FILES


def exceeded(folder: str, processes: list[int]) -> bool:
    """Whether the folder's files, with those that the processes hold open under no name, pass the limits."""
    seen, size = set(), 0
    try:
        for count, details in enumerate(itertools.chain(_named(folder), _unnamed(processes))):
            if (identity := (details.st_dev, details.st_ino)) not in seen:
                seen.add(identity)
                size += 512 * details.st_blocks
            if size > MAX_SCRATCH_BYTES or count > MAX_SCRATCH_FILES:
                return True
    except OSError:  # a folder that cannot be listed could hold anything
        return True
    return False


def _named(folder: str) -> Iterator[os.stat_result]:
    waiting = [folder]
    while waiting:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):
                    yield entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)


def _unnamed(processes: list[int]) -> Iterator[os.stat_result]:
    for pid in processes:
        # A process that is ending refuses the listing.
        with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    details = entry.stat()
                    if stat.S_ISREG(details.st_mode) and details.st_nlink == 0:
                        yield details
