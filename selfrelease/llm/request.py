"""A request to a model provider."""

import json
from dataclasses import dataclass, field
from typing import Any

from selfrelease.core.keys import key_of

_GREETING = "Reply with one word."
_SMALLEST_BODIES: dict[str, dict[str, Any]] = {
    "/chat/completions": {"messages": [{"role": "user", "content": _GREETING}]},
    "/responses": {"input": _GREETING},
    "/embeddings": {"input": _GREETING},
    "/completions": {"prompt": _GREETING},
}
PATHS = tuple(_SMALLEST_BODIES)


@dataclass(frozen=True)
class Request:
    """It holds all that can change the answer, and no credential."""

    path: str
    body: dict[str, Any]
    query: str = ""
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def smallest(cls, model: str, path: str = PATHS[0]) -> "Request":
        """One that any working model answers."""
        return cls(path, {"model": model, **_SMALLEST_BODIES[path]})

    @property
    def model(self) -> str:
        return str(self.body.get("model"))

    @property
    def key(self) -> str:
        """The order of the body's keys counts, since a model reads a schema in that order."""
        return key_of(self.path, self.query, self.headers, json.dumps(self.body))
