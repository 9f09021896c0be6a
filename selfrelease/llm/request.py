"""An HTTP request to a model provider or another service."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

MAX_DEPTH = 100


@dataclass(frozen=True)
class Request:
    """It never holds a real key. That is added as it is sent."""

    url: str
    """Without the query."""
    content: bytes = b""
    query: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    """With their names in lower case."""
    method: str = "POST"

    def with_body(self, body: dict[str, Any]) -> "Request":
        return replace(self, content=json.dumps(body).encode())

    @cached_property
    def body(self) -> dict[str, Any]:
        """Its content as a JSON object. It is empty for any other content, and for one nested too deep."""
        try:
            body = json.loads(self.content)
            json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
        except (ValueError, RecursionError):
            return {}
        return body if isinstance(body, dict) and _is_within(body, MAX_DEPTH) else {}


def _is_within(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    items = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(_is_within(item, levels - 1) for item in items)
