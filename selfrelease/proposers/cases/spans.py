"""The steps that a log's records describe: chat logs, OpenTelemetry GenAI spans, Langfuse and LangSmith."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from selfrelease.proposers.cases.messages import CHATS, parsed, turns_in

COLLECTIONS = (
    "resourcespans",
    "scopespans",
    "spans",
    "data",
    "runs",
    "childruns",
    "traces",
    "trace",
    "observations",
)
INPUTS = ("input", "inputs", "request", *CHATS, "prompt", "question", "query")
OUTPUTS = ("output", "outputs", "response", "choices", "completion", "answer")
MODEL_CALLS = ("generation", "llm", "chat", "generate_content", "text_completion")
NO_REQUESTS = ("tool", "execute_tool", "retriever", "retrieval", "embedding", "embeddings", "event")

_NUMBERED = re.compile(r"gen_ai\.(prompt|completion)\.(\d+)\.(\w+).*")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(\w+)\.message")


class Span(NamedTuple):
    id: str
    trace: str
    session: str
    is_root: bool
    kind: str
    start: str
    input: Any
    output: Any


def spans_in(record: Any) -> Iterator[Span]:
    if isinstance(record, list) and turns_in(record):
        yield Span("", "", "", True, "", "", record, None)
    elif isinstance(record, dict):
        fields = {re.sub(r"[\W_]", "", key.lower()): value for key, value in record.items() if value != ""}
        if "attributes" in fields:
            yield _of_opentelemetry(fields)
        elif fields.keys() & INPUTS or "traceid" in fields:
            yield _of_a_row(fields)
        for inner in map(fields.get, COLLECTIONS):
            for each in inner if isinstance(inner, list) else [inner]:
                yield from spans_in(each) if isinstance(each, dict) else ()


def _of_a_row(fields: dict[str, Any]) -> Span:
    # To LangSmith, a session is a whole project.
    thread = (
        _inside(fields, "extra", "metadata", "thread_id") if "runtype" in fields else fields.get("sessionid")
    )
    has_failed = fields.get("error") or str(fields.get("level")).lower() == "error"
    return Span(
        str(fields.get("id") or ""),
        str(fields.get("traceid") or ""),
        str(thread or fields.get("conversationid") or ""),
        not (fields.get("parentobservationid") or fields.get("parentrunid")),
        str(fields.get("runtype") or fields.get("type") or "").lower(),
        str(fields.get("starttime") or fields.get("timestamp") or ""),
        _first(fields, INPUTS),
        None if has_failed else _first(fields, OUTPUTS),
    )


def _of_opentelemetry(span: dict[str, Any]) -> Span:
    attributes, sent, received = _attributes(span["attributes"]), [], []
    for event in span.get("events") or ():
        details, name = _attributes(event.get("attributes")), str(event.get("name"))
        if role := _MESSAGE_EVENT.fullmatch(name):
            sent.append({"role": role[1], **details})
        elif name == "gen_ai.choice":
            message = parsed(details.get("message"))
            received.append(
                {"role": "assistant", **(message if isinstance(message, dict) else {"content": message})}
            )
        else:
            attributes |= details
    numbered: dict[str, dict[int, dict[str, Any]]] = {
        "prompt": defaultdict(dict),
        "completion": defaultdict(dict),
    }
    for key, value in attributes.items():
        if found := _NUMBERED.fullmatch(key):
            numbered[found[1]][int(found[2])][found[3]] = value
    sent += [each for _, each in sorted(numbered["prompt"].items())]
    received += [{"role": "assistant", **each} for _, each in sorted(numbered["completion"].items())]
    return Span(
        "",
        str(span.get("traceid") or _inside(span, "context", "trace_id") or ""),
        str(attributes.get("gen_ai.conversation.id") or ""),
        not (span.get("parentspanid") or span.get("parentid")),
        str(attributes.get("gen_ai.operation.name") or "chat"),
        str(span.get("starttimeunixnano") or span.get("starttime") or ""),
        _first(attributes, ("gen_ai.input.messages", "gen_ai.prompt")) or sent or None,
        _first(attributes, ("gen_ai.output.messages", "gen_ai.completion")) or received or None,
    )


def _attributes(logged: Any) -> dict[str, Any]:
    """OTLP has a list of keys, each with a value that names its type. Other exporters have a mapping."""
    if isinstance(logged, list):
        return {each["key"]: _any_value(each.get("value") or {}) for each in logged}
    return dict(logged or {})


def _any_value(typed: dict[str, Any]) -> Any:
    if "arrayValue" in typed:
        return list(map(_any_value, typed["arrayValue"].get("values", ())))
    if "kvlistValue" in typed:
        return _attributes(typed["kvlistValue"].get("values"))
    return next(iter(typed.values()), None)


def _first(fields: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((parsed(fields[name]) for name in names if fields.get(name) is not None), None)


def _inside(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value := parsed(value), dict) else None
    return value
