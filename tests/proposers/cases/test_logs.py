import csv
import io
import json

import pytest

from selfrelease.core.errors import InputError
from selfrelease.proposers.cases.logs import read_log
from tests.support.agents import prompt
from tests.support.credentials import credential
from tests.support.knowledge_base import jsonl

ASKED, SAID = "Where is my order?", "On its way."


def chat(*texts):
    turns = [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(texts)]
    return [{"role": "system", "content": "Be kind."}, *turns]


def parts(role, text):
    return [{"role": role, "parts": [{"type": "text", "content": text}]}]


def otlp(*spans):
    def span(attributes):
        listed = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
        return {"traceId": "t", "parentSpanId": "p", "startTimeUnixNano": "1", "attributes": listed}

    return [{"resourceSpans": [{"scopeSpans": [{"spans": list(map(span, spans))}]}]}]


def serialised(kind, text):
    return {
        "lc": 1,
        "type": "constructor",
        "id": ["langchain", "schema", "messages", kind],
        "kwargs": {"content": text},
    }


TOOL_USE = [
    {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
    {"role": "tool", "content": "7"},
]
ANTHROPIC_TOOL_USE = [
    {
        "role": "assistant",
        "content": [{"type": "text", "text": "Let me see."}, {"type": "tool_use", "id": "1"}],
    },
    {"role": "user", "content": [{"type": "tool_result", "content": "7"}]},
]
ANSWER = {"role": "assistant", "content": SAID}
LOGS = {
    "messages": [{"messages": [*chat(ASKED), *TOOL_USE, ANSWER]}],
    "bare lists": [chat(ASKED, SAID)],
    "request and response": [
        {"request": {"messages": chat(ASKED)}, "response": {"choices": [{"message": ANSWER}]}}
    ],
    "anthropic": [
        {
            "request": {"messages": [*chat(ASKED), *ANTHROPIC_TOOL_USE]},
            "response": ANSWER | {"type": "message"},
        }
    ],
    "responses": [
        {
            "request": {"model": "m", "input": ASKED},
            "response": {
                "output": [{"role": "assistant", "content": [{"type": "output_text", "text": SAID}]}]
            },
        }
    ],
    "otlp": otlp(
        {"http.route": "/chat"},
        {
            "gen_ai.input.messages": json.dumps(parts("user", ASKED)),
            "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": [{"type": "tool_call"}]}]),
        },
        {"gen_ai.operation.name": "execute_tool"},
        {
            "gen_ai.input.messages": json.dumps(parts("user", ASKED)),
            "gen_ai.output.messages": json.dumps(parts("assistant", SAID)),
        },
    ),
    "numbered attributes": otlp(
        {
            "gen_ai.prompt.0.role": "user",
            "gen_ai.prompt.0.content": ASKED,
            "gen_ai.completion.0.content": SAID,
        }
    ),
    "span events": [
        {
            "context": {"trace_id": "t"},
            "attributes": {},
            "events": [
                {"name": "gen_ai.user.message", "attributes": {"content": ASKED}},
                {"name": "gen_ai.choice", "attributes": {"message": json.dumps(ANSWER)}},
            ],
        }
    ],
    "langfuse traces": [
        {"id": "t", "input": json.dumps({"args": [ASKED], "kwargs": {}}), "output": json.dumps(SAID)}
    ],
    "langfuse observations": [
        {"trace_id": "t", "type": "TOOL", "parent_observation_id": "r", "input": "A17", "output": "7"},
        {
            "trace_id": "t",
            "type": "GENERATION",
            "parent_observation_id": "r",
            "input": chat(ASKED),
            "output": ANSWER,
        },
    ],
    "langfuse download": [
        {
            "trace": {"id": "t", "input": {"question": ASKED}, "output": {"answer": SAID}},
            "observations": [
                {"traceId": "t", "type": "GENERATION", "parentObservationId": "r", "input": chat("Inner")}
            ],
        }
    ],
    "langsmith model run": [
        {
            "run_type": "llm",
            "inputs": {
                "messages": [[serialised("SystemMessage", "Be kind."), serialised("HumanMessage", ASKED)]]
            },
            "outputs": {
                "generations": [
                    [{"text": SAID, "type": "ChatGeneration", "message": serialised("AIMessage", SAID)}]
                ]
            },
        }
    ],
    "langsmith plain text": [{"inputs": {"prompt": ASKED}, "outputs": {"generations": [[{"text": SAID}]]}}],
    "langsmith graph": [
        {"trace_id": "t", "run_type": "llm", "parent_run_id": "t", "inputs": {"messages": chat("Inner")}},
        {
            "trace_id": "t",
            "run_type": "chain",
            "inputs": {"messages": [["user", ASKED]]},
            "outputs": {"messages": [{"type": "human", "content": ASKED}, {"type": "ai", "content": SAID}]},
        },
    ],
}


def read(text, name="log.jsonl"):
    return read_log(name, text if isinstance(text, bytes) else text.encode(), wants_text=True)


@pytest.mark.parametrize("records", LOGS.values(), ids=LOGS)
def test_each_format_gives_the_request_and_its_answer_however_it_is_saved(records):
    lines = jsonl(records * 2)
    for text in (lines, "\ufeff" + lines.replace("\n", "\r\n\r\n"), json.dumps(records, indent=2)):
        log = read(text)
        assert (set(log.exchanges), log.broken_lines, +log.skipped) == ({(ASKED, SAID)}, [], {})


def test_what_is_no_answer_is_no_baseline():
    asks = [json.dumps(parts("user", text)) for text in (ASKED, "Is this polite?")]
    calls = otlp(*({"gen_ai.input.messages": each, "gen_ai.completion": "billing"} for each in asks))
    failed = {"request": {"messages": chat(ASKED)}, "response": {"error": {"message": "Slow down"}}}
    assert read(jsonl([*calls, failed, [1]])).exchanges == [(ASKED, None)] * 2


def test_a_log_that_the_agent_can_read_is_refused(empty):
    empty.commit({**prompt("Be kind."), "log.jsonl": LOGS["messages"]})
    assert "copied_from" in empty.cli("cases", "add", "blueprints/demo/log.jsonl").complaint


def test_a_table_from_langfuse():
    table = io.StringIO()
    csv.writer(table, delimiter=";").writerows(
        [["ID", "Input", "Output"], ["t", json.dumps(chat(ASKED)), SAID]]
    )
    assert read(table.getvalue(), "traces.CSV").exchanges == [(ASKED, SAID)]


def test_conversations_and_images_are_counted_and_skipped():
    image = [{"role": "user", "content": [{"type": "text", "text": "This?"}, {"type": "image_url"}]}]
    session = [{"id": each, "sessionId": "s", "input": each} for each in ("Refund?", "Yes please")]
    log = read(
        jsonl([{"messages": chat("a", "b", "c", "d")}, {"messages": image}, {"level": "info"}, *session])
    )
    assert log.exchanges == []
    assert log.skipped == {"of several turns": 3, "with an image or a file": 1, "with no input": 1}


@pytest.mark.parametrize(
    "text", ["Not a log.", json.dumps(LOGS["messages"], indent=2)[:-9], b"\xff\xfe{\0}\0"]
)
def test_a_file_that_is_no_log_is_named(text):
    with pytest.raises(InputError, match=r"log\.jsonl:\d"):
        read(text)


def test_a_log_becomes_a_candidate_whose_answers_are_only_baselines(empty, model, tmp_path):
    sealed = {"evals/holdout/a.jsonl": [{"input": "Sealed", "expected": "x"}]}
    empty.commit({**prompt("Be kind."), **sealed})
    good = [chat(ASKED), chat(ASKED, SAID), chat(" where is my ORDER?"), chat("Sealed"), chat(credential())]
    lines = jsonl({"messages": each} for each in good).encode()
    (tmp_path / "log.jsonl").write_bytes(b'{"messages": [\n' + lines + b'"\xff"\n{"attributes": [1]}\n')
    done = empty.cli("cases", "add", tmp_path / "log.jsonl")
    assert "3 broken lines: 1, 7, 8" in done.err
    assert "Skipped: 3 duplicate, 1 with a credential." in done.err

    def script(request):
        if "You review" not in request.system:
            return "Tomorrow."
        assert SAID in request.last and "may be wrong" in request.last and "Reference" not in request.last
        return {"description": "Fine.", "passed": True, "symptom": "none"}

    model.script = script
    assert empty.gate(done.out.strip()).verdict == ["promote"]
    [file] = empty.path("evals/cases").iterdir()
    assert json.loads(file.read_text()) == {
        "input": ASKED,
        "scorer": "critic",
        "recorded_answer": SAID,
        "tags": ["recorded"],
    }
    assert empty.cli("cases", "add", tmp_path / "log.jsonl").code == 1
