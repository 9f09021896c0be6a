"""A trial's trace as the steps of one conversation, whole and in order."""

from collections.abc import Sequence
from itertools import takewhile

from selfrelease.core.text import as_text
from selfrelease.core.trace import Call, Trace
from selfrelease.llm.codecs import CODECS


def steps_of(trace: Trace) -> list[str]:
    """Each request repeats the conversation so far, so only what it adds becomes a step."""
    steps: list[str] = []
    so_far: list[str] = []
    for call in trace:
        if not call.is_chat:
            steps += [] if call.is_to_a_model else _service_steps(call)
            continue
        sent = [f"{turn.role}: {turn.text}" for turn in CODECS[call.api].turns(call.request)]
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


def _service_steps(call: Call) -> list[str]:
    reply = f"{call.refusal.status} {call.refusal.message}" if call.refusal else call.reply
    return [f"service call: {call.path} {as_text(call.request or '')}".rstrip(), f"service reply: {reply}"]
