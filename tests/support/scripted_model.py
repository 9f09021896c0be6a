"""The one thing that tests script: a model, behind a real HTTP server on loopback."""

import contextlib
import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def system(self):
        return "".join(turn["content"] for turn in self.body["messages"] if turn["role"] == "system")

    @property
    def last(self):
        return self.body["messages"][-1]["content"]

    @property
    def results(self):
        return [turn["content"] for turn in self.body["messages"] if turn["role"] == "tool"]

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)


@dataclass
class Raw:
    status: int
    body: object
    """Text, a JSON value, or an iterator of texts, which are sent as it gives them."""
    headers: dict = field(default_factory=dict)


def error(status, message="no", headers=None, **details):
    return Raw(status, {"error": {"message": message, **details}}, headers or {"Retry-After": "0.001"})


def completion(finish_reason="stop", **message):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", **message}}
    return Raw(200, {"id": "c", "object": "chat.completion", "choices": [choice], "usage": USAGE})


def call(name, /, **arguments):
    return {"type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def tool_calls(*calls):
    numbered = [{"id": f"call-{number}", **each} for number, each in enumerate(calls, 1)]
    return completion("tool_calls", tool_calls=numbered)


def tool_call(name, /, **arguments):
    return tool_calls(call(name, **arguments))


def events(chunks):
    body = "".join(f"data: {chunk if chunk == '[DONE]' else json.dumps(chunk)}\n\n" for chunk in chunks)
    return Raw(200, body, {"Content-Type": "text/event-stream"})


def in_turn(*replies):
    """A script that gives these replies in order, and then repeats the last."""
    waiting = list(replies)
    return lambda request: waiting.pop(0) if len(waiting) > 1 else waiting[0]


def _as_reply(request, text):
    if request.path.endswith("/embeddings"):
        data = [{"object": "embedding", "index": 0, "embedding": text}]
        return Raw(200, {"object": "list", "data": data, "usage": {"prompt_tokens": 3}})
    if request.path.endswith("/responses"):
        output = [
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        ]
        whole = {"object": "response", "status": "completed", "output": output, "usage": {"input_tokens": 9}}
        pieces = [{"type": "response.output_text.delta", "delta": letter} for letter in text]
        done = {"type": "response.completed", "response": whole}
        return events([*pieces, done]) if request.body.get("stream") else Raw(200, whole)
    if request.body.get("stream"):
        pieces = [{"choices": [{"index": 0, "delta": {"content": letter}}]} for letter in text]
        usage = [{"choices": [], "usage": USAGE}] if "stream_options" in request.body else []
        return events([*pieces, *usage, "[DONE]"])
    return completion(content=text)


class ScriptedModel(ThreadingHTTPServer):
    """`script` takes a Request, and gives text, a mapping to send as JSON text, or a Raw reply."""

    request_queue_size = 128

    def __init__(self, host="127.0.0.1", tls=None):
        super().__init__((host, 0), _Handler)
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.script = lambda request: "ok"
        self.requests = []
        self.origin = f"{'https' if tls else 'http'}://{host}:{self.server_port}"
        self.url = f"{self.origin}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        request = Request(self.path, {name.title(): value for name, value in self.headers.items()}, body)
        self.server.requests.append(request)
        reply = self.server.script(request)
        if not isinstance(reply, Raw):
            reply = _as_reply(request, json.dumps(reply) if isinstance(reply, dict) else reply)
        pieces, length = reply.body, {}
        if not isinstance(pieces, Iterator):
            pieces = [reply.body if isinstance(reply.body, str) else json.dumps(reply.body)]
            length = {"Content-Length": len(pieces[0].encode())}
        self.send_response(reply.status)
        for header in {"Content-Type": "application/json", **length, **reply.headers}.items():
            self.send_header(*header)
        with contextlib.suppress(OSError):
            self.end_headers()
            for piece in pieces:
                self.wfile.write(piece.encode())

    do_GET = do_POST

    def log_message(self, *arguments):
        pass
