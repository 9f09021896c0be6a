"""The hash by which two requests are the same to a service, so that one's reply can stand for the other's."""

import hashlib
import json
import re

from selfrelease.core.keys import key_of
from selfrelease.llm.request import Request
from selfrelease.proxy.placeholders import without_token

_ABOUT_THE_CLIENT = (
    r"user-agent|x-stainless-.*|x-goog-api-client|.*(client|sdk)-version|.*(request|correlation|trace)[-_]id"
    r"|.*idempotency-key|trace(parent|state)|.*-trace|baggage|b3|x-b3-.*|x-datadog-.*|x-server-timeout"
)
_NOT_FOR_A_SERVICE = re.compile(_ABOUT_THE_CLIENT)
_NOT_FOR_A_MODEL = re.compile(rf"{_ABOUT_THE_CLIENT}|.*[-_]id|accept|content-type")
"""To another service, an id may say whose data is meant."""


def request_key(request: Request, *, is_to_a_model: bool) -> str:
    """The order of the body's keys counts, since a model reads a schema in that order."""
    ignored = _NOT_FOR_A_MODEL if is_to_a_model else _NOT_FOR_A_SERVICE
    headers = {
        name: without_token(text) for name, text in request.headers.items() if not ignored.fullmatch(name)
    }
    body = json.dumps(request.body) if is_to_a_model else hashlib.sha256(request.content).hexdigest()
    return key_of(request.method, request.url, without_token(request.query), headers, body)
