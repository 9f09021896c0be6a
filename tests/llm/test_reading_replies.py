import json

import pytest

from selfrelease.llm.codecs import CODECS
from selfrelease.llm.replies import EVENT_STREAM, Reply
from tests.support.scripted_model import completion, events

BUSY = {"message": "Upstream is busy", "code": 502}
content_of = CODECS["openai"].content


def whole(body, status=200):
    return Reply(status, json.dumps(body).encode())


def streamed(*chunks):
    return Reply(200, events([*chunks, "[DONE]"]).body.encode(), {"content-type": EVENT_STREAM})


def delta(finish_reason=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish_reason}]}


def text(words, kind="text"):
    return {"type": kind, "text": words}


def response(*output, **fields):
    body = {"status": "completed", "output": list(output), **fields}
    return [whole(body), streamed({"type": f"response.{body['status']}", "response": body})]


@pytest.mark.parametrize(
    "message",
    [
        {"content": "<think>Oslo?</think> Bergen"},
        {"content": "Bergen", "reasoning_content": "Oslo?"},
        {"content": "Bergen", "reasoning": "Oslo?"},
        {"content": "Bergen", "reasoning": "Oslo?", "reasoning_content": "Oslo?"},
        {"content": [{"type": "thinking", "thinking": "Oslo?"}, text("Ber"), text("gen")]},
        {"content": [{"type": "thinking", "thinking": [text("Oslo?")]}, text("Bergen")]},
        {"content": [text("Oslo?", "reasoning"), {"type": "image_url"}, text("Bergen")]},
        {"content": [text("Oslo?") | {"thought": True}, text("Bergen")]},
    ],
)
def test_the_answer_and_the_reasoning_are_kept_apart(message):
    for reply in (whole(completion(**message).body), streamed(delta(**message))):
        content = content_of(reply)
        assert (content.text, content.reasoning) == ("Bergen", "Oslo?")


def test_reasoning_may_be_spread_over_chunks_and_places():
    chunks = [delta(reasoning_content=letter) for letter in "Hm."]
    content = content_of(streamed(*chunks, *(delta(content=each) for each in "<think>Oslo?</think>Bergen")))
    assert (content.text, content.reasoning) == ("Bergen", "Hm.\nOslo?")


@pytest.mark.parametrize(
    "item", [{"summary": [text("Oslo?", "summary_text")]}, {"content": [text("Oslo?", "reasoning_text")]}]
)
def test_a_responses_reasoning_items_are_reasoning(item):
    answer = {"type": "message", "content": [text("Bergen", "output_text")]}
    for content in map(content_of, response({"type": "reasoning", **item}, answer)):
        assert (content.text, content.reasoning) == ("Bergen", "Oslo?")


@pytest.mark.parametrize(
    "body",
    [
        {"error": BUSY},
        {"error": "Upstream is busy"},
        [{"error": BUSY}],
        {"object": "error", **BUSY},
        {"type": "error", **BUSY},
        {"choices": [{"message": {"content": "Ber"}, "error": BUSY}]},
        {"choices": [{"message": {"content": "Bergen"}}, {"error": BUSY}]},
        {"choices": [{"finish_reason": "error", "native_finish_reason": "Upstream is busy"}]},
    ],
)
def test_an_error_inside_a_200_is_raised_in_the_providers_words(body):
    for reply in (whole(body), streamed(delta(content="Ber"), body)):
        with pytest.raises(ValueError, match=r"Upstream is busy$"):
            content_of(reply)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        *((each, "Upstream is busy") for each in response(status="failed", error=BUSY)),
        *((each, "failed") for each in response(status="failed")),
        (whole(completion("error", content="Ber").body), "finish_reason"),
        (streamed(delta(content="Ber"), delta("error")), "finish_reason"),
        (whole({"detail": "Upstream is busy"}), "Upstream is busy"),
        (whole({"message": "Upstream is busy", "choices": None, "data": None}), "Upstream is busy"),
        (whole([]), "error"),
    ],
)
def test_a_reply_that_failed_is_no_answer(reply, words):
    with pytest.raises(ValueError, match=words):
        content_of(reply)


@pytest.mark.parametrize(
    "reply",
    [
        whole(completion("content_filter", content=None).body),
        streamed(delta(content="Ber"), delta("content_filter")),
        whole(completion(content=[{"type": "refusal", "refusal": "No."}]).body),
        *response(status="incomplete", incomplete_details={"reason": "content_filter"}),
        *response({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}),
    ],
)
def test_a_filtered_or_declined_reply_is_a_refusal(reply):
    content = content_of(reply)
    assert content.refusal
    assert not content.truncated


@pytest.mark.parametrize(
    "body",
    [
        {"error": BUSY},
        [{"error": BUSY}],
        {"error": [BUSY]},
        {"detail": BUSY},
        BUSY,
        {"error": "Bad Gateway", **BUSY},
        {"error": "Upstream\n is busy", "code": 502},
        {"detail": "Upstream is busy", "code": 502},
    ],
)
def test_an_errors_message_and_code_are_found_in_each_shape(body):
    error = whole(body, 400).error()
    assert (error["message"], error["code"]) == ("Upstream is busy", 502)


def test_an_error_without_a_message_is_quoted():
    assert "too long" in whole({"detail": [{"msg": "too long"}]}, 422).error()["message"]
    assert Reply(502, b"<p>Down</p>").error() == {"message": "<p>Down</p>"}
    assert Reply(502, b"").error() == {"message": ""}
