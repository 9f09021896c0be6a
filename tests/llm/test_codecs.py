import json

import pytest

from selfrelease.llm.codecs import codec_for
from selfrelease.llm.replies import Reply
from selfrelease.llm.request import Request
from tests.support import scripted_model
from tests.support.providers import THOUGHT, Use, event, spelt

CALL = {"name": "find", "arguments": '{"id": 7}'}
GEMINI = "/v1beta/models/m:generateContent"
CONVERSATIONS = {
    "/v1/chat/completions": {
        "messages": [
            {"role": "system", "content": "Help."},
            {"role": "user", "content": "Where?"},
            {"role": "assistant", "tool_calls": [{"id": "1", "function": CALL}]},
            {"role": "tool", "tool_call_id": "1", "content": '{"in": "Oslo"}'},
        ]
    },
    "/openai/deployments/m/responses": {
        "model": "the deployment counts",
        "instructions": "Help.",
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Where?"}]},
            {"type": "reasoning"},
            {"type": "function_call", "call_id": "1", **CALL},
            {"type": "function_call_output", "call_id": "1", "output": '{"in": "Oslo"}'},
        ],
    },
    "/v1/messages": {
        "system": [{"type": "text", "text": "Help."}],
        "messages": [
            {"role": "user", "content": "Where?"},
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "1", "name": "find", "input": {"id": 7}}],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "1", "content": '{"in": "Oslo"}'}],
            },
        ],
    },
    GEMINI: {
        "system_instruction": {"parts": [{"text": "Help."}]},
        "contents": [
            {"role": "user", "parts": [{"text": "Where?"}]},
            {"role": "model", "parts": [{"functionCall": {"name": "find", "args": {"id": 7}}}]},
            {"role": "user", "parts": [{"function_response": {"name": "find", "response": {"in": "Oslo"}}}]},
        ],
    },
    "/v1beta/interactions": {
        "system_instruction": "Help.",
        "input": [
            {"type": "user_input", "content": [{"type": "text", "text": "Where?"}]},
            {"type": "function_call", "id": "1", "name": "find", "arguments": {"id": 7}},
            {"type": "function_result", "call_id": "1", "result": {"in": "Oslo"}},
        ],
    },
}
each_api = pytest.mark.parametrize("path", CONVERSATIONS)


def request_to(path):
    return Request(f"https://provider.invalid{path}").with_body({"model": "m", **CONVERSATIONS[path]})


def reply_from(path, said, stream):
    raw = spelt(scripted_model.Request(path, {}, {"stream": stream}), said)
    if stream:
        return Reply(200, raw.body.encode(), {"content-type": "text/event-stream"})
    return Reply(200, json.dumps(raw.body).encode())


@each_api
def test_a_conversation_is_read_into_the_same_turns(path):
    request = request_to(path)
    codec = codec_for(request)
    assert codec.model(request) == "m"
    assert [turn[:2] for turn in codec.turns(request.body)] == [
        ("system", "Help."),
        ("user", "Where?"),
        ("tool call", 'find({"id": 7})'),
        ("tool result", '{"in": "Oslo"}'),
    ]


@each_api
@pytest.mark.parametrize("stream", [False, True])
def test_text_tool_calls_reasoning_and_all_tokens_are_read(path, stream):
    read = codec_for(request_to(path)).content
    text, use = (read(reply_from(path, said, stream)) for said in ("Oslo", Use("find", {"id": 7})))
    assert (text.text, text.reasoning, text.tokens, text.tool_calls) == ("Oslo", THOUGHT, (10, 5), {})
    assert [each | {"id": ""} for each in use.tool_calls.values()] == [{"id": "", **CALL}]


@each_api
def test_a_stream_that_stops_or_reports_an_error_is_no_reply(path):
    read, whole = codec_for(request_to(path)).content, reply_from(path, "Oslo", stream=True)
    start = whole.body.partition(b"\r\n\r\n")[0] + b"\n\n" if "responses" not in path else b""
    overloaded = event({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
    for body, words in ((start, "ended early"), (start + overloaded.encode(), "Overloaded")):
        with pytest.raises(ValueError, match=words):
            read(Reply(200, body, whole.headers))


@each_api
def test_a_cap_is_put_where_the_api_reads_it(path):
    request = request_to(path)
    codec = codec_for(request)
    assert (codec.output_cap(request), codec.output_cap(codec.capped(request, 9))) == (None, 9)
    assert codec_for(codec.smallest(request)) is codec


@pytest.mark.parametrize(
    ("path", "body", "refused", "truncated"),
    [
        ("/v1/messages", {"content": [], "stop_reason": "refusal"}, True, False),
        ("/v1/messages", {"content": [], "stop_reason": "max_tokens"}, False, True),
        (GEMINI, {"promptFeedback": {"blockReason": "SAFETY"}}, True, False),
        (GEMINI, {"candidates": [{"finishReason": "RECITATION"}]}, True, False),
        (GEMINI, [{"candidates": [{"finishReason": "MAX_TOKENS"}]}], False, True),
        ("/v1beta/interactions", {"status": "incomplete"}, False, True),
    ],
)
def test_a_filtered_reply_is_told_from_one_that_is_cut_short(path, body, refused, truncated):
    content = codec_for(request_to(path)).content(Reply(200, json.dumps(body).encode()))
    assert (bool(content.refusal), content.truncated) == (refused, truncated)


def test_thinking_that_only_the_total_shows_is_counted():
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115}
    body = {"choices": [{"message": {"content": "Oslo"}}], "usage": usage}
    codec = codec_for(request_to("/v1/chat/completions"))
    assert codec.content(Reply(200, json.dumps(body).encode())).tokens == (10, 105)


def test_geminis_delay_and_daily_quota_are_in_the_body():
    def refusal(quota):
        details = [{"violations": [{"quotaId": quota}]}, {"@type": "RetryInfo", "retryDelay": "34.5s"}]
        return Reply(429, json.dumps([{"error": {"message": "Quota", "details": details}}]).encode())

    minute, day = refusal("GenerateRequestsPerMinutePerProject"), refusal("GenerateRequestsPerDayPerProject")
    assert (minute.retry_after, minute.says_quota_is_spent, day.says_quota_is_spent) == (34.5, False, True)


def test_a_services_own_path_that_looks_like_a_models_is_not_read_as_one():
    assert (
        codec_for(Request("https://sms.invalid/v1/messages").with_body({"to": "+47", "text": "Hi"})) is None
    )
