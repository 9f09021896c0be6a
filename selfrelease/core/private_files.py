"""Files and folders that only their owner can read."""

import contextlib
from pathlib import Path

FOLDER_MODE, FILE_MODE = 0o700, 0o600


def make_private(path: Path) -> None:
    """Takes away what the group and others may do. What the owner may do stays as it is."""
    with contextlib.suppress(FileNotFoundError):
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)


def private_folder(path: Path) -> Path:
    """Makes the folder or narrows it, where the disk allows. Whoever writes there meets any failure."""
    with contextlib.suppress(OSError):
        path.mkdir(FOLDER_MODE, exist_ok=True)
        make_private(path)
    return path
