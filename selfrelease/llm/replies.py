"""Reads a provider's reply, streamed or not, from any of the APIs that the proxy serves."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from selfrelease.sandbox.worker.reasoning import parts_of, refusal_in, split_reasoning, text_of

EVENT_STREAM = "text/event-stream"

_TOO_LONG_OR_FILTERED = re.compile(
    r"(prompt|input|message|request|string|context)s? (is |was )?too.(long|large)|string_above_max_length"
    r"|context.(length|window|size)|content.(filter|policy|management)|moderation|invalid_prompt",
    re.IGNORECASE,
)
FILTERED = "The provider's content filter stopped the reply."


@dataclass(frozen=True)
class Reply:
    status: int
    content_type: str
    body: bytes

    @property
    def is_about_the_request(self) -> bool:
        """Whether a refusal plainly says that this request is too long, or was filtered."""
        return self.status == 413 or bool(_TOO_LONG_OR_FILTERED.search(str(self.error())))

    def error(self) -> dict[str, Any]:
        """The provider's own account of a refusal, with at least a message."""
        try:
            return _error_in(json.loads(self.body))
        except (ValueError, RecursionError):
            return _error_in(self.body.decode(errors="replace"))


@dataclass
class Content:
    """What a reply says, whichever API it came from."""

    text: str = ""
    """The answer, without the reasoning."""
    tool_calls: dict[object, dict[str, str]] = field(default_factory=dict)
    """Each with an id, a name and its arguments."""
    tokens: tuple[int, int] | None = None
    refusal: str = ""
    truncated: bool = False
    reasoning: str = ""
    message: dict[str, Any] = field(default_factory=dict)
    """The assistant's turn as it came, where the reply is a chat completion that was not streamed."""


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
    marked, content.text = split_reasoning(content.text)
    content.reasoning = "\n".join(filter(None, [content.reasoning, marked]))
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
        _check(event)
        if event.get("type") == "response.failed":
            raise _failure(event.get("response") or event)
        if event.get("type") in ("response.completed", "response.incomplete"):
            _read_whole(event["response"], content)
            return True
        _read_usage(event, content)
        for choice in event.get("choices") or []:
            _read_choice(choice, choice.get("delta"), content)
            finished = finished or bool(choice.get("finish_reason"))
    return finished


def _read_whole(reply: dict[str, Any], content: Content) -> None:
    _check(reply)
    _read_usage(reply, content)
    if "output" in reply:
        _read_response(reply, content)
    elif reply.get("choices"):
        choice = reply["choices"][0]
        content.message = choice.get("message") or {}
        _read_choice(choice, content.message, content)
    elif not isinstance(reply.get("data"), list):
        raise ValueError(f"the reply has no choices: {_error_in(reply)['message']}")


def _read_response(response: dict[str, Any], content: Content) -> None:
    thoughts = []
    for item in response["output"]:
        if item["type"] == "message":
            content.text += text_of(item["content"])
            content.refusal += refusal_in(item)
        elif item["type"] == "reasoning":
            parts = parts_of(item.get("content") or item.get("summary"))
            thoughts += [text_of(part.get("text")) for part in parts]
        elif item["type"] == "function_call":
            call = {"id": item["call_id"], "name": item["name"], "arguments": item["arguments"]}
            content.tool_calls[item["call_id"]] = call
    content.reasoning = "\n".join(thoughts)
    if (response.get("incomplete_details") or {}).get("reason") == "content_filter":
        content.refusal = content.refusal or FILTERED
    else:
        content.truncated = response.get("status") == "incomplete"


def _read_choice(choice: dict[str, Any], message: dict[str, Any] | None, content: Content) -> None:
    message = message or {}
    content.text += text_of(message.get("content") or choice.get("text"))
    content.reasoning += _reasoning_in(message)
    content.refusal += refusal_in(message)
    if choice.get("finish_reason") == "content_filter":
        content.refusal = content.refusal or FILTERED
    content.truncated |= choice.get("finish_reason") == "length"
    for position, part in enumerate(message.get("tool_calls") or []):
        # Some servers give every call of a whole message the index 0.
        place = position if "message" in choice else part.get("index", position)
        call = content.tool_calls.setdefault(place, {"id": "", "name": "", "arguments": ""})
        call["id"] = part.get("id") or call["id"]
        for key in ("name", "arguments"):
            call[key] += str((part.get("function") or {}).get(key) or "")


def _reasoning_in(message: dict[str, Any]) -> str:
    """The reasoning that a message holds apart from its text. Some servers fill both fields with the same."""
    thoughts = [message.get("reasoning_content") or message.get("reasoning")]
    for part in parts_of(message.get("content")):
        if part.get("type") in ("thinking", "reasoning") or part.get("thought"):
            thoughts.append(part.get("thinking") or part.get("reasoning") or part.get("text"))
    return "".join(map(text_of, thoughts))


def _check(body: Any) -> None:
    """Raises ValueError where a reply, or one event of a stream, reports an error despite its status."""
    if not isinstance(body, dict) or body.get("error") or body.get("status") == "failed":
        raise _failure(body)
    if "error" in (body.get("type"), body.get("object")):
        raise _failure(body)
    for choice in body.get("choices") or []:
        if choice.get("error"):
            raise _failure(choice)
        if choice.get("finish_reason") == "error":
            raise _failure(choice.get("native_finish_reason") or 'finish_reason is "error"')


def _failure(body: object) -> ValueError:
    return ValueError(f"the reply carries an error: {_error_in(body)['message']}")


def _error_in(body: object) -> dict[str, Any]:
    """The fields of the error in a body, with a one-line message that falls back on the body itself."""
    if isinstance(body, list) and body:
        body = body[0]
    outer = body if isinstance(body, dict) else {"message": body}
    error = next((outer[key] for key in ("error", "detail") if outer.get(key)), outer)
    if isinstance(error, list):
        error = error[0]
    details = error if isinstance(error, dict) else outer
    message = details.get("message") or error if body else ""
    words = message if isinstance(message, str) else json.dumps(message, ensure_ascii=False)
    return {**details, "message": " ".join(words.split())[:300]}


def _read_usage(reply: dict[str, Any], content: Content) -> None:
    if usage := reply.get("usage"):
        read = int(usage.get("prompt_tokens") or usage.get("input_tokens") or 0)
        written = int(usage.get("completion_tokens") or usage.get("output_tokens") or 0)
        content.tokens = (read, written)
