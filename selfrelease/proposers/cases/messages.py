"""Chat messages, however a provider, LangChain or OpenTelemetry has logged them."""

import contextlib
import json
from typing import Any, NamedTuple

ROLES = {
    **dict.fromkeys(("user", "human", "humanmessage", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "aimessage", "aimessagechunk", "model", "gpt", "bot"), "assistant"),
    **dict.fromkeys(("system", "systemmessage", "developer", "reasoning"), "system"),
    **dict.fromkeys(("tool", "toolmessage", "function", "function_call", "function_call_output"), "tool"),
}
CHATS = ("messages", "conversation", "conversations", "contents")
REPLIES = ("choices", "candidates", "generations")
WRAPPERS = ("message", "kwargs", "body", "output", "input", "content")
TEXT_PARTS = ("text", "input_text", "output_text")
TOOL_PARTS = (
    "tool_use",
    "tool_call",
    "tool_result",
    "tool_call_response",
    "functionCall",
    "functionResponse",
)


class Turn(NamedTuple):
    role: str
    """user, assistant, system or tool. A call of a tool counts as the tool's, since it is no answer."""
    text: str
    has_media: bool = False


def parsed(value: Any) -> Any:
    """Exports often hold JSON as text, sometimes twice over."""
    with contextlib.suppress(ValueError, RecursionError):
        while isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
            value = json.loads(value)
    return value


def turns_in(value: Any, *, is_reply: bool = False) -> list[Turn]:
    """There are none in a value that holds no chat. In a reply, a plain text is the assistant's."""
    if isinstance(value, list):
        is_pair = (
            len(value) == 2 and all(isinstance(each, str) for each in value) and value[0].lower() in ROLES
        )
        return (
            [Turn(ROLES[value[0].lower()], value[1])]
            if is_pair
            else [t for each in value for t in turns_in(each, is_reply=is_reply)]
        )
    if not isinstance(value, dict):
        return []
    if role := _role_of(value):
        return [_turn(role, value["kwargs"] if isinstance(value.get("kwargs"), dict) else value)]
    found = (turns_in(value.get(key), is_reply=key in REPLIES) for key in (*CHATS, *REPLIES, *WRAPPERS))
    return next(filter(None, found), [_turn("assistant", value)] if is_reply else [])


def _role_of(message: dict[str, Any]) -> str | None:
    class_name = message["id"][-1] if isinstance(message.get("id"), list) and message["id"] else None
    names = (message.get("role"), message.get("type"), message.get("from"), class_name)
    return next(
        (ROLES[name.lower()] for name in names if isinstance(name, str) and name.lower() in ROLES), None
    )


def _turn(role: str, message: dict[str, Any]) -> Turn:
    content = next((message[key] for key in ("content", "parts", "value", "text") if message.get(key)), "")
    texts, has_media, uses_tools = [], False, bool(message.get("tool_calls"))
    for part in content if isinstance(content, list) else [content]:
        kind = (part.get("type") or next(iter(part), None)) if isinstance(part, dict) else "text"
        if kind in TEXT_PARTS:
            texts.append(
                str(part.get("text") or part.get("content") or "") if isinstance(part, dict) else str(part)
            )
        elif kind in TOOL_PARTS:
            uses_tools = True
        else:
            has_media = True
    return Turn("tool" if uses_tools else role, "\n".join(texts), has_media)
