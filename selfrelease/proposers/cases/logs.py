"""A production log, as the requests in it that have one turn, each with the answer that it got."""

import codecs
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, NamedTuple

from selfrelease.blueprint.documents import check_size, decode
from selfrelease.blueprint.json_files import json_records, json_value
from selfrelease.blueprint.tables import TABLES, Header, table_rows
from selfrelease.core.errors import InputError
from selfrelease.proposers.cases.messages import turns_in
from selfrelease.proposers.cases.spans import INPUTS, MODEL_CALLS, NO_REQUESTS, OUTPUTS, Span, spans_in

SEVERAL_TURNS, NOT_TEXT, NO_INPUT = "of several turns", "with an image or a file", "with no input"


class Exchange(NamedTuple):
    input: Any
    answer: Any
    """None if none was logged."""


@dataclass
class Log:
    exchanges: list[Exchange] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    """By why."""
    broken_lines: list[int] = field(default_factory=list)


def read_log(name: str, content: bytes, *, wants_text: bool) -> Log:
    """With `wants_text`, an input such as {"question": "…"} gives way to its one value."""
    log, spans = Log(), []
    for line, record in _records(name, content, log.broken_lines):
        try:
            found = list(spans_in(record))
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
            log.broken_lines.append(line)
            continue
        spans += found
        log.skipped[NO_INPUT] += not found
    traces, named = defaultdict(list), {span.trace for span in spans}
    for number, span in enumerate(spans):
        traces[span.trace or (span.id if span.id and span.id in named else number)].append(span)
    sessions = Counter(
        session for each in traces.values() for session in {span.session for span in each} if session
    )
    for steps in traces.values():
        is_a_later_turn = any(sessions[span.session] > 1 for span in steps)
        exchange = SEVERAL_TURNS if is_a_later_turn else _of_a_trace(steps, wants_text)
        if isinstance(exchange, Exchange):
            log.exchanges.append(exchange)
        else:
            log.skipped[exchange] += 1
    log.broken_lines.sort()
    return log


def _records(name: str, content: bytes, broken: list[int]) -> Iterator[tuple[int, Any]]:
    check_size(name, len(content))
    if PurePath(name).suffix.lower() in TABLES:
        header = Header(
            lambda names: any(each in INPUTS for each in names), "a column named `input`", "Add one."
        )
        yield from table_rows(name, decode(name, content), header)
        return
    try:
        whole = list(json_records(name, decode(name, content)))
    except InputError as error:
        problem = error
    else:
        is_one_chat = whole and all(isinstance(each, dict) and "role" in each for _, each in whole)
        yield from [(1, [each for _, each in whole])] if is_one_chat else whole
        return
    rows = []
    for number, line in enumerate(content.removeprefix(codecs.BOM_UTF8).split(b"\n"), 1):
        try:
            rows += (
                [(number, json_value(name, decode(name, line.strip().rstrip(b","))))]
                if line.strip(b" \t\r[]")
                else []
            )
        except InputError:
            broken.append(number)
    # Single lines of a JSON document that is spread over many say nothing by themselves.
    if not any(isinstance(each, dict | list) and each for _, each in rows) or content.lstrip().startswith(
        b"[\n  {\n"
    ):
        raise problem
    yield from rows


def _of_a_trace(spans: Sequence[Span], wants_text: bool) -> Exchange | str:
    """The request is that of its root, or else of its first model call. Gives why, if it has none."""
    wanted = (each for each in spans if each.input not in (None, {}, []) and each.kind not in NO_REQUESTS)
    steps = sorted(
        (each for each in wanted if each.is_root or each.kind in (*MODEL_CALLS, "invoke_agent")),
        key=lambda each: (not each.is_root, each.start),
    )
    if not steps:
        return NO_INPUT
    first, *later = (_of_a_span(each, wants_text) for each in steps)
    if isinstance(first, str) or not later or (steps[0].is_root and first.answer is not None):
        return first
    # A last call about another input may have written the answer, or only checked it.
    last = later[-1]
    return last if isinstance(last, Exchange) and last.input == first.input else Exchange(first.input, None)


def _of_a_span(span: Span, wants_text: bool) -> Exchange | str:
    sent, received = (
        [each for each in turns_in(side) if each.role != "system"] for side in (span.input, span.output)
    )
    if not (asked := [each for each in sent if each.role == "user"]):
        given = None if turns_in(span.input) else _unwrapped(span.input, wants_text)
        if given is None or not str(given).strip():
            return NO_INPUT
    elif len(asked) > 1 or sent[0].role != "user" or sum(each.role == "user" for each in received) > 1:
        return SEVERAL_TURNS
    elif asked[0].has_media:
        return NOT_TEXT
    elif not (given := asked[0].text).strip():
        return NO_INPUT
    is_error = isinstance(span.output, dict) and span.output.get("error")
    if span.output is not None and not (received or is_error):
        return Exchange(given, _unwrapped(span.output, wants_text=True))
    last = [*sent, *received][-1] if sent or received else None
    return Exchange(given, last.text if last and last.role == "assistant" and last.text.strip() else None)


def _unwrapped(value: Any, wants_text: bool) -> Any:
    if isinstance(value, dict) and value.keys() == {"args", "kwargs"}:  # as Langfuse's decorator logs a call
        arguments = [*value["args"], *value["kwargs"].values()] if isinstance(value["kwargs"], dict) else []
        return arguments[0] if len(arguments) == 1 else value
    if not (isinstance(value, dict) and wants_text):
        return value
    named = [
        each
        for key, each in value.items()
        if len(value) == 1 or (key in (*INPUTS, *OUTPUTS) and "model" in value)
    ]
    return named[0] if len(named) == 1 and isinstance(named[0], str) else value
