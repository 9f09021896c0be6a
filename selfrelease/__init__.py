"""A release gate for LLM agents. The names below and the command line are the public interface."""

import importlib
from typing import TYPE_CHECKING

from selfrelease.core.errors import (
    AgentError,
    BudgetError,
    InputError,
    NoCandidateError,
    OutageError,
    SelfreleaseError,
    ToolError,
)

if TYPE_CHECKING:
    from selfrelease.api import Decision, KnowledgeBase
    from selfrelease.deploy.agent import Agent, AgentResult
    from selfrelease.toolbox.conversation import Answer
    from selfrelease.toolbox.released import ToolCall

__all__ = [
    "Agent", "AgentError", "AgentResult", "Answer", "BudgetError", "Decision", "InputError", "KnowledgeBase",
    "NoCandidateError", "OutageError", "SelfreleaseError", "ToolCall", "ToolError",
]  # fmt: skip

_MODULES = {
    "Agent": "deploy.agent",
    "AgentResult": "deploy.agent",
    "KnowledgeBase": "api",
    "Decision": "api",
    "Answer": "toolbox.conversation",
    "ToolCall": "toolbox.released",
}


def __getattr__(name: str) -> object:
    """On first use, so that `selfrelease --help` does not pay for them."""
    if name not in _MODULES:
        raise AttributeError(f"module 'selfrelease' has no attribute {name!r}")
    return getattr(importlib.import_module(f"selfrelease.{_MODULES[name]}"), name)
