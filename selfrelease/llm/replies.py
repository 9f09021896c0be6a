"""Reads a provider's reply, streamed or not, from any of the APIs that the broker serves."""

import json
from dataclasses import dataclass, field
from typing import Any

EVENT_STREAM = "text/event-stream"


@dataclass(frozen=True)
class Reply:
    status: int
    content_type: str
    body: bytes

    def to_bytes(self) -> bytes:
        return self.content_type.encode() + b"\n" + self.body

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Reply":
        content_type, _, body = stored.partition(b"\n")
        return cls(200, content_type.decode(), body)

    def error(self) -> dict[str, Any]:
        """The provider's own account of a refusal, with at least a message."""
        try:
            error = json.loads(self.body)["error"]
        except (ValueError, LookupError, TypeError):
            error = self.body.decode(errors="replace")
        details = error if isinstance(error, dict) else {"message": error}
        return {**details, "message": " ".join(str(details.get("message", "")).split())[:300]}


@dataclass
class Content:
    text: str = ""
    tool_calls: dict[object, dict[str, str]] = field(default_factory=dict)
    """Each with an id, a name and its arguments."""
    tokens: tuple[int, int] | None = None
    refusal: str = ""
    truncated: bool = False


def content_of(reply: Reply) -> Content:
    """Raises ValueError for what only looks like a reply: a web page, an error, half a stream."""
    content = Content()
    try:
        if not reply.content_type.startswith(EVENT_STREAM):
            _read_whole(json.loads(reply.body), content)
        elif not _read_stream(reply.body, content):
            raise ValueError("the stream ended early")
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"the reply has an unknown shape ({error!r})") from None
    return content


def lacks_usage(path: str, request: dict[str, Any]) -> bool:
    """A stream reports its tokens only if asked to, so we ask on the client's behalf."""
    return path.endswith("/completions") and bool(request.get("stream")) and "stream_options" not in request


def without_usage_chunk(reply: Reply) -> Reply:
    """A chunk with no choices breaks clients that did not ask for one."""
    events = reply.body.replace(b"\r\n", b"\n").split(b"\n\n")
    kept = [
        event
        for event in events
        if not (
            event.startswith(b"data:") and b'"usage"' in event and not json.loads(event[5:]).get("choices")
        )
    ]
    return Reply(reply.status, reply.content_type, b"\n\n".join(kept))


def _read_stream(body: bytes, content: Content) -> bool:
    finished = False
    for data in (line[5:].strip() for line in body.splitlines() if line.startswith(b"data:")):
        if data == b"[DONE]":
            return True
        event = json.loads(data)
        if event.get("error") or event.get("type") in ("error", "response.failed"):
            raise ValueError("the stream carries an error")
        if event.get("type") in ("response.completed", "response.incomplete"):
            _read_whole(event["response"], content)
            return True
        _read_usage(event, content)
        for choice in event.get("choices") or []:
            _read_choice(choice, choice.get("delta"), content)
            finished = finished or bool(choice.get("finish_reason"))
    return finished


def _read_whole(reply: dict[str, Any], content: Content) -> None:
    if reply.get("error"):
        raise ValueError("the reply carries an error")
    _read_usage(reply, content)
    if "output" in reply:
        content.truncated = reply.get("status") == "incomplete"
        for item in reply["output"]:
            if item["type"] == "message":
                content.text += "".join(part.get("text", "") for part in item["content"])
            elif item["type"] == "function_call":
                call = {"id": item["call_id"], "name": item["name"], "arguments": item["arguments"]}
                content.tool_calls[item["call_id"]] = call
    elif "data" not in reply:
        choice = reply["choices"][0]
        _read_choice(choice, choice.get("message"), content)


def _read_choice(choice: dict[str, Any], message: dict[str, Any] | None, content: Content) -> None:
    message = message or {}
    text = message.get("content") or choice.get("text") or ""
    content.text += text if isinstance(text, str) else json.dumps(text)
    content.refusal += message.get("refusal") or ""
    content.truncated |= choice.get("finish_reason") == "length"
    for position, part in enumerate(message.get("tool_calls") or []):
        call = content.tool_calls.setdefault(
            part.get("index", position), {"id": "", "name": "", "arguments": ""}
        )
        call["id"] = part.get("id") or call["id"]
        for key in ("name", "arguments"):
            call[key] += str((part.get("function") or {}).get(key) or "")


def _read_usage(reply: dict[str, Any], content: Content) -> None:
    if usage := reply.get("usage"):
        read = int(usage.get("prompt_tokens") or usage.get("input_tokens") or 0)
        written = int(usage.get("completion_tokens") or usage.get("output_tokens") or 0)
        content.tokens = (read, written)
