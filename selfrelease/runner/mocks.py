"""What a mock in evals/scorers.py is given, and the HTTP reply that its result stands for."""

import json
from urllib.parse import parse_qsl, urlsplit

from selfrelease.core.errors import OutageError
from selfrelease.core.trial import Trial
from selfrelease.llm.replies import Reply
from selfrelease.llm.request import Request
from selfrelease.sandbox.worker.wire import Message


class MockError(OutageError):
    """A mock gave no reply, so the trial says nothing about the agent."""


def job_for(request: Request) -> Message:
    given = {
        "method": request.method,
        "path": urlsplit(request.url).path,
        "query": dict(parse_qsl(request.query, keep_blank_values=True)),
        "headers": request.headers,
        "json": request.body or None,
        "text": request.content.decode(errors="replace"),
    }
    return {"args": [given]}


def reply_of(name: str, ran: Trial) -> Reply:
    match ran.output:
        case [int(status), str(text)] if 200 <= status < 600:
            return Reply(status, text.encode(errors="replace"), {"content-type": "text/plain; charset=utf-8"})
        case [int(status), body] if 200 <= status < 600:
            return Reply(status, json.dumps(body).encode())
    problem = ran.fault or (
        ran.failure.message if ran.failure else "it must return a body, or (status, body)"
    )
    raise MockError(f"The mock {name} in evals/scorers.py failed: {problem}")
