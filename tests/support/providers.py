"""One scripted reply, spelt as each provider's API spells it. Each reads 10 tokens, and writes 5."""

import json
from dataclasses import dataclass

from tests.support.scripted_model import USAGE, Raw

KEY_AND_ADDRESS = {
    "openai": ("OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"),
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", ""),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", ""),
    "azure": ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT", ""),
}
THOUGHT = "Let me see."


@dataclass
class Use:
    """A reply that calls a tool."""

    name: str
    arguments: dict


def variables_for(provider, server, key):
    key_variable, url_variable, path = KEY_AND_ADDRESS[provider]
    return {key_variable: key, url_variable: server.origin + path}


def spelt(request, reply):
    """`reply` is text or a Use."""
    path = request.path.partition("?")[0]
    ways = {
        "/messages": _anthropic,
        "Content": _gemini,
        "/interactions": _interaction,
        "/responses": _response,
    }
    spell = next((way for ending, way in ways.items() if path.endswith(ending)), _chat)
    whole, events = spell(reply)
    if not (request.body.get("stream") or ":stream" in path):
        return Raw(200, whole)
    return Raw(200, "".join(map(event, events)), {"Content-Type": "text/event-stream"})


def event(data):
    name = data.get("type") or data.get("event_type")
    return (f"event: {name}\r\n" if name else "") + f"data: {json.dumps(data)}\r\n\r\n"


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _chat(reply):
    message, reason = {"role": "assistant", "content": reply, "reasoning_content": THOUGHT}, "stop"
    if isinstance(reply, Use):
        function = {"name": reply.name, "arguments": json.dumps(reply.arguments)}
        calls = [{"index": 0, "id": "call_1", "type": "function", "function": function}]
        message, reason = {**message, "content": None, "tool_calls": calls}, "tool_calls"
    head = {"id": "c", "object": "chat.completion", "model": "m", "created": 1}
    return {**head, "choices": [{"index": 0, "message": message, "finish_reason": reason}], "usage": USAGE}, [
        {**head, "choices": [], "prompt_filter_results": []},  # as Azure begins
        {**head, "choices": [{"index": 0, "delta": message, "finish_reason": reason}]},
        {**head, "choices": [], "usage": USAGE},
    ]


def _response(reply):
    item = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": reply, "annotations": []}],
    }
    if isinstance(reply, Use):
        item = {
            "type": "function_call",
            "call_id": "call_1",
            "name": reply.name,
            "arguments": json.dumps(reply.arguments),
        }
    thought = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": THOUGHT}]}
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    usage |= {
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 3},
    }
    output = [thought, {"id": "item_1", "status": "completed", **item}]
    whole = {"id": "resp_1", "object": "response", "status": "completed", "output": output, "usage": usage}
    return whole, [{"type": "response.completed", "response": whole}]


def _anthropic(reply):
    if isinstance(reply, Use):
        block = {"type": "tool_use", "id": "toolu_1", "name": reply.name, "input": reply.arguments}
        start, reason = {**block, "input": {}}, "tool_use"
        deltas = [
            {"type": "input_json_delta", "partial_json": each}
            for each in _halves(json.dumps(reply.arguments))
        ]
    else:
        block, start, reason = {"type": "text", "text": reply}, {"type": "text", "text": ""}, "end_turn"
        deltas = [{"type": "text_delta", "text": each} for each in _halves(reply)]
    thought = {"type": "thinking", "thinking": THOUGHT, "signature": "signed"}
    usage = {
        "input_tokens": 4,
        "cache_read_input_tokens": 5,
        "cache_creation_input_tokens": 1,
        "output_tokens": 5,
    }
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m"}
    return {**head, "content": [thought, block], "stop_reason": reason, "usage": usage}, [
        {"type": "message_start", "message": {**head, "content": [], "usage": {**usage, "output_tokens": 1}}},
        {"type": "ping"},
        {"type": "content_block_start", "index": 0, "content_block": {**thought, "thinking": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": THOUGHT}},
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": start},
        *({"type": "content_block_delta", "index": 1, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 1},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]


def _gemini(reply):
    def chunk(parts, **more):
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, **more}],
            "usageMetadata": usage,
        }

    usage = {
        "promptTokenCount": 10,
        "candidatesTokenCount": 2,
        "thoughtsTokenCount": 3,
        "totalTokenCount": 15,
    }
    thought, part = {"text": THOUGHT, "thought": True}, {"text": reply}
    if isinstance(reply, Use):
        part = {"functionCall": {"name": reply.name, "args": reply.arguments}, "thoughtSignature": "c2lnbmVk"}
    return chunk([thought, part], finishReason="STOP"), [chunk([thought]), chunk([part], finishReason="STOP")]


def _interaction(reply):
    if isinstance(reply, Use):
        step = {"type": "function_call", "id": "call_1", "name": reply.name, "arguments": reply.arguments}
        start, status = {**step, "arguments": {}}, "requires_action"
        deltas = [
            {"type": "arguments_delta", "arguments": each} for each in _halves(json.dumps(reply.arguments))
        ]
    else:
        step = {"type": "model_output", "content": [{"type": "text", "text": reply}]}
        start, status = {"type": "model_output"}, "completed"
        deltas = [{"type": "text", "text": each} for each in _halves(reply)]
    summary = {"type": "text", "text": THOUGHT}
    usage = {
        "total_input_tokens": 10,
        "total_output_tokens": 2,
        "total_thought_tokens": 3,
        "total_tokens": 15,
    }
    head = {"id": "interaction_1", "status": status, "usage": usage}
    return {**head, "steps": [{"type": "thought", "summary": [summary]}, step]}, [
        {"event_type": "step.start", "index": 0, "step": {"type": "thought"}},
        {"event_type": "step.delta", "index": 0, "delta": {"type": "thought_summary", "content": summary}},
        {"event_type": "step.start", "index": 1, "step": start},
        *({"event_type": "step.delta", "index": 1, "delta": delta} for delta in deltas),
        {"event_type": "interaction.completed", "interaction": head},
    ]
