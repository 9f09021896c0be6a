"""A trial's trace as the steps of one conversation, whole and in order."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from selfrelease.core.text import as_json, as_text
from selfrelease.core.trace import Trace
from selfrelease.sandbox.worker.reasoning import text_of


def steps_of(trace: Trace) -> list[str]:
    """Each request repeats the conversation so far, so only what it adds becomes a step."""
    steps: list[str] = []
    so_far: list[str] = []
    for call in trace:
        sent = list(_sent(call.request))
        got = [f"assistant: {call.reply}"] if call.reply else []
        got += [f"tool call: {each.name}({each.arguments})" for each in call.tool_calls]
        steps += sent[shared_start([so_far, sent]) :]
        steps += [f"reasoning: {call.reasoning}"] if call.reasoning else []
        steps += [f"model error: {call.refusal.status} {call.refusal.message}"] if call.refusal else got
        so_far = [*sent, *got]
    return steps


def shared_start(sequences: Sequence[Sequence[str]]) -> int:
    """How many steps they all begin with."""
    return len(list(takewhile(lambda steps: len(set(steps)) == 1, zip(*sequences, strict=False))))


def _sent(request: Any) -> Iterator[str]:
    fields = request if isinstance(request, dict) else {"input": request}
    if fields.get("tools"):
        yield f"tools offered: {as_json(fields['tools'])}"
    if fields.get("instructions"):
        yield f"system: {as_text(fields['instructions'])}"
    turns = fields.get("messages") or fields.get("input") or fields.get("prompt") or []
    for turn in turns if isinstance(turns, list) else [turns]:
        match turn:
            case {"role": role}:
                if (text := text_of(turn.get("content"))) or role != "assistant":
                    yield f"{'tool result' if role == 'tool' else role}: {text}"
                yield from map(_tool_call, turn.get("tool_calls") or ())
            case {"type": "function_call"}:
                yield _tool_call({"function": turn})
            case {"type": "function_call_output", "output": output}:
                yield f"tool result: {as_text(output)}"
            case {"type": "reasoning"}:
                continue
            case _:
                yield f"user: {as_text(turn)}"


def _tool_call(call: Any) -> str:
    match call:
        case {"function": {"name": name, "arguments": arguments}}:
            return f"tool call: {name}({as_text(arguments)})"
    return f"tool call: {as_text(call)}"
