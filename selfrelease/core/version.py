"""A version: everything about one side of a comparison that can change what it answers."""

from dataclasses import dataclass
from functools import cached_property

from selfrelease.core.keys import key_of


@dataclass(frozen=True)
class Version:
    tree: str
    """A hash of the files that the sandbox holds."""
    runtime: str
    """A hash of the sandbox's kind, the interpreter and the installed packages."""
    model: str | None
    settings: str
    """A hash of the limits, the import roots, the model's endpoint and any files that are missing here."""

    @property
    def agent(self) -> str:
        """A hash of what is the same on every machine: the files and the model."""
        return key_of(self.tree, self.model)[:16]

    @cached_property
    def id(self) -> str:
        return key_of(self.tree, self.runtime, self.model, self.settings)[:16]
