"""release.json: which release a folder holds, and what it was tested with."""

import hashlib
import os
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from selfrelease.core.errors import InputError

MANIFEST = "release.json"


class Settings(BaseModel):
    parameters: dict[str, Any] = {}
    base_url: str | None = None
    api_key_env: str | None = None
    environment: dict[str, str] = {}


class ToolLimits(BaseModel):
    """How the built-in agent's tools are run."""

    import_roots: list[str]
    workdir: str
    timeout: float
    memory_mb: int
    network: bool
    variables: list[str]
    """The names of those that are passed in."""


class BuiltInAgent(BaseModel):
    system: str
    examples: list[dict[str, Any]]
    tools: list[dict[str, Any]]
    limits: ToolLimits


class Manifest(BaseModel):
    schema_version: int = 1
    release: str
    commit: str
    model: str | None
    settings: Settings
    agent: BuiltInAgent | None
    """None for an agent with code of its own."""
    files: dict[str, str]
    """Each one's SHA-256, by its path. That of a link is of its target's name."""
    left_out: list[str] = []
    """The committed `.env` files that hold a credential."""
    checksum: str = ""
    """Of all the above, so that an edit by hand shows without a clone to compare with."""

    def sealed(self) -> Self:
        return self.model_copy(
            update={"checksum": hash_of(self.model_dump_json(exclude={"checksum"}).encode())}
        )

    @classmethod
    def read(cls, folder: Path) -> Self:
        fix = "Give a folder that `selfrelease export` wrote."
        try:
            return cls.model_validate_json((folder / MANIFEST).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{folder} has no {MANIFEST}", fix) from None
        except ValidationError:
            raise InputError(f"{folder / MANIFEST} does not describe a release", fix) from None

    def changed_in(self, folder: Path) -> list[str]:
        """Its files that the folder lacks, or has with other content."""
        changed = [path for path, digest in self.files.items() if _hash_on_disk(folder / path) != digest]
        return [*changed, *[MANIFEST] * (self != self.sealed())]


def hash_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _hash_on_disk(path: Path) -> str | None:
    if path.is_symlink():
        return hash_of(os.fsencode(os.readlink(path)))
    return hash_of(path.read_bytes()) if path.is_file() else None
