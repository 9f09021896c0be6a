"""The record of a case's model calls."""

import json
from typing import Any

from pydantic import BaseModel

from selfrelease.core.text import clip
from selfrelease.llm.replies import Content


class ToolCall(BaseModel, frozen=True):
    id: str
    name: str
    arguments: str


class Call(BaseModel, frozen=True):
    request: str = ""
    """Quotes the blueprint's prompts, so the critic must never see it. Nor `refusal`, which may too."""
    tool_results: tuple[str, ...] = ()
    reply: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    status: int = 200
    refusal: str = ""
    tokens: int = 0

    @classmethod
    def of(cls, request: dict[str, Any], content: Content, earlier: list["Call"]) -> "Call":
        return cls(
            request=clip(json.dumps(request, ensure_ascii=False)),
            tool_results=_new_tool_results(request, earlier),
            reply=clip(content.text or content.refusal),
            tool_calls=tuple(
                ToolCall(**{key: clip(str(value)) for key, value in call.items()})
                for call in content.tool_calls.values()
            ),
            tokens=sum(content.tokens or ()),
        )


def _new_tool_results(request: dict[str, Any], earlier: list[Call]) -> tuple[str, ...]:
    """Only answers to calls that the model just made: any others are part of a prompt."""
    asked = [tool_call.id for call in earlier[-1:] for tool_call in call.tool_calls]
    turns = request.get("messages") or request.get("input")
    results = {
        str(turn.get("tool_call_id") or turn.get("call_id")): turn.get("content", turn.get("output"))
        for turn in (turns if asked and isinstance(turns, list) else [])
        if isinstance(turn, dict)
        and (turn.get("role") == "tool" or turn.get("type") == "function_call_output")
    }
    return tuple(clip(str(results[call_id])) for call_id in asked if call_id in results)
