"""What a Python scorer's third argument holds, as JSON values."""

from collections.abc import Iterator
from typing import Any

from selfrelease.blueprint.cases import Case
from selfrelease.core.trace import Trace
from selfrelease.core.trial import Trial
from selfrelease.scoring.tool_calls import ToolUse, arguments_of


def facts_of(case: Case, trial: Trial) -> dict[str, Any]:
    calls = sum(call.is_to_a_model for call in trial.trace)
    return {
        "tool_calls": list(_answered_calls(trial.trace)),
        "unseen": "; ".join(ToolUse.of(trial.trace).unseen.values()),
        "messages": [*_asked(case), {"role": "assistant", "content": trial.output}],
        "usage": {"tokens": trial.tokens, "calls": calls, "seconds": trial.seconds},
    }


def _asked(case: Case) -> list[Any]:
    """An input that is already a conversation stays one."""
    given = case.fields.get("input", case.describe_input())
    if given and isinstance(given, list) and all(isinstance(each, dict) and "role" in each for each in given):
        return given
    return [{"role": "user", "content": given}]


def _answered_calls(trace: Trace) -> Iterator[dict[str, Any]]:
    """A call's result is None unless the next request to a model answers every call of its reply."""
    chats = [call for call in trace if call.is_chat]
    for place, call in enumerate(chats, 1):
        results = chats[place].tool_results if place < len(chats) else ()
        for number, each in enumerate(call.tool_calls):
            result = results[number] if len(results) == len(call.tool_calls) else None
            yield {"name": each.name, "arguments": arguments_of(each), "result": result}
