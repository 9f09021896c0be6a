"""What a checkout has that its commit lacks."""

import os
from dataclasses import dataclass

from selfrelease.core.errors import InputError
from selfrelease.git.repository import Repository


@dataclass(frozen=True)
class Status:
    changed: set[str]
    """Tracked or staged files that are new, edited or deleted."""
    removed: set[str]
    """The deleted ones among them."""
    untracked: set[str]
    """Less the ignored files, and nested repositories."""

    @classmethod
    def of(cls, repository: Repository) -> "Status":
        if repository.checkout is None:
            raise InputError("A bare repository has no working tree", "Name a branch or a commit.")
        flags = ("--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules")
        output = repository.run("status", *flags, environment={"GIT_OPTIONAL_LOCKS": "0"})
        rows = [(row[:2], row[3:]) for row in os.fsdecode(output).split("\0") if row and row[-1] != "/"]
        return cls(
            {path for code, path in rows if code != "??"},
            {path for code, path in rows if code in ("D ", " D", "AD", "MD")},
            {path for code, path in rows if code == "??"},
        )
