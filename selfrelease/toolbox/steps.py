"""What a dispatcher can decide, and what it decides on."""

from dataclasses import dataclass, field
from typing import Any

from selfrelease.core.text import as_json, clip
from selfrelease.extend.requirement import Requirement
from selfrelease.extend.resources import Resources
from selfrelease.llm.prompts import Messages
from selfrelease.toolbox.released import Toolbox, ToolCall
from selfrelease.toolbox.user_input import UserInput

MAX_RESULT_CHARACTERS = 4000


@dataclass(frozen=True)
class Use:
    tool: str
    arguments: dict[str, Any]
    turn: dict[str, Any] = field(default_factory=dict, compare=False)
    """The model's message that asked for it, where that was a function call."""


@dataclass(frozen=True)
class Say:
    text: str


Step = Use | Requirement | Say


@dataclass
class Situation:
    request: str
    earlier: Messages
    """The turns of the chat before this request."""
    toolbox: Toolbox
    offered: list[str]
    resources: Resources
    """What a new tool could build on."""
    user_input: UserInput
    """What a new tool's requirement must not quote."""
    calls: list[ToolCall] = field(default_factory=list)
    turns: list[dict[str, Any]] = field(default_factory=list)
    """For each of the calls, the model's message that asked for it."""
    grown: str | None = None
    """A tool that was made for this request, and has not been called yet."""


def outcome_of(call: ToolCall) -> str:
    return clip(f"Error: {call.error}" if call.error else as_json(call.result), MAX_RESULT_CHARACTERS)
