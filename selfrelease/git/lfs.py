"""Git LFS pointers and the local store of their objects, read without the git-lfs program."""

import hashlib
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import EXECUTABLE, FILE, Snapshot

POINTER_SIZES = range(100, 1024)

_VERSION = re.compile(
    rb"^version (https://(git-lfs|hawser)\.github\.com/spec/v1|http://git-media\.io/v/2)\r?$", re.MULTILINE
)
_OID = re.compile(rb"^oid sha256:([0-9a-f]{64})\r?$", re.MULTILINE)
_KEY = re.compile(rb"(version|oid|size|ext-\d-\w+) ")


class Pointer(NamedTuple):
    oid: str
    has_extension: bool
    """Whether a program of the user's turns the stored object into the file."""


def pointers_in(snapshot: Snapshot) -> dict[str, Pointer]:
    """The pointers by path. They are known by their content, which no .gitattributes can hide."""
    small = [
        path
        for path, entry in snapshot.entries.items()
        if entry.mode in (FILE, EXECUTABLE) and entry.size in POINTER_SIZES
    ]
    return {path: found for path, text in snapshot.read_many(small).items() if (found := _pointer(text))}


def _pointer(content: bytes) -> Pointer | None:
    text = content.strip()
    if not (_KEY.match(text) and _VERSION.search(text) and (oid := _OID.search(text))):
        return None
    lines = [line for line in text.splitlines() if line]
    if not all(map(_KEY.match, lines)):
        return None
    return Pointer(oid[1].decode(), any(line.startswith(b"ext-") for line in lines))


class Store:
    """The LFS objects that a clone has fetched. An object counts only if it has its pointer's hash."""

    def __init__(self, repository: Repository) -> None:
        storage = repository.optional_text("config", "--type=path", "--get", "lfs.storage")
        self._folder = repository.git_dir / (storage or "lfs") / "objects"

    def file_of(self, pointer: Pointer) -> Path:
        return self._folder / pointer.oid[:2] / pointer.oid[2:4] / pointer.oid

    def has(self, pointer: Pointer) -> bool:
        file = self.file_of(pointer)
        try:
            status = file.stat()
            return _hash_of(file, status.st_size, status.st_ctime_ns) == pointer.oid
        except OSError:
            return False


@lru_cache(maxsize=16_384)
def _hash_of(file: Path, *_version: int) -> str:
    """A file's hash, remembered since both sides of a gate share most objects."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
