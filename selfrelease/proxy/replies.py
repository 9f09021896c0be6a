"""The replies that the proxy gives by itself."""

import json

from selfrelease.llm.replies import Reply

INTERCEPT, TUNNEL = Reply(200), Reply(202)
"""The answers to a CONNECT: read what is sent to that host, or pass it on unread."""


def error_reply(status: int, message: str) -> Reply:
    error = {"error": {"message": message, "type": "selfrelease_proxy", "code": status}}
    return Reply(status, json.dumps(error).encode())
