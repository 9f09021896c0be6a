"""An install: the files that it reads, and the commands that build an environment from them."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

from selfrelease.blueprint.dependency_files import Tool
from selfrelease.core.keys import key_of
from selfrelease.git.snapshot import Contents

PROJECT, VENV = "project", "venv"
"""The folders of a built environment: a copy of what the install read, and for Python the packages."""


class UnresolvableError(Exception):
    """The dependency files are at fault, so no machine could install them."""


@dataclass(frozen=True)
class OwnPackage:
    """A Python package of the repository. It is never installed: each side imports it from its own tree."""

    name: str
    version: str
    import_root: str
    scripts: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Install:
    tool: Tool
    folder: str
    """Where it runs, from the repository's root."""
    inputs: Contents
    """All of the repository that it can read."""
    arguments: tuple[str, ...]
    own_packages: tuple[OwnPackage, ...] = ()
    python: str | None = None
    """The versions that it takes, as a specifier such as `>=3.12`."""

    @cached_property
    def key(self) -> str:
        files = {
            path: (mode, hashlib.sha256(content).hexdigest()) for path, (mode, content) in self.inputs.items()
        }
        return key_of(self.tool, self.folder, files, self.arguments, repr(self.own_packages))
