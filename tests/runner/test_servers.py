"""Agents that are servers, and the back ends that each side starts from its own tree."""

import json
import socket

import pytest

from tests.support.agents import cases, code
from tests.support.machine import lacking, sandbox_problem

SERVER = """
import http.server, json, sys
calls = []
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        calls.append(body := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        status, reply = %s
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
CALLS = """answer = lambda n: json.load(urllib.request.urlopen("http://localhost:%d", b'"token"'))"""


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(params=["bubblewrap", "landlock", "none"])
def anywhere(request):
    if problem := sandbox_problem(request.param):
        lacking(problem)
    return "--sandbox", request.param


def with_back_end(kb, port, reply="200, 'ok'", count=1, settings=""):
    companions = {"orders": {"command": ["python", "backend.py", str(port)], "port": port}}
    spec = json.dumps({"entry": "agent:answer", "workdir": ".", "companions": companions})
    files = {**code(CALLS % port), "blueprint.yaml": spec, "/backend.py": SERVER % reply}
    kb.commit({**files, **cases(count), "evals/gate.yaml": f"include: [backend.py]\n{settings}"})


def test_a_server_gets_the_input_as_a_post(empty, anywhere):
    spec = "server: {command: 'python app.py {port}', path: /chat, input: message, output: reply}"
    empty.commit(
        {"blueprint.yaml": spec, "app.py": SERVER % "200, {'reply': [self.path, calls]}", **cases(2)}
    )
    outputs = [each["output"] for each in empty.results(*anywhere).values()]
    assert outputs == [["/chat", [{"message": n}]] for n in range(2)]


def test_a_servers_error_fails_the_case(empty):
    empty.commit(
        {
            "blueprint.yaml": "server: {command: 'python app.py {port}'}",
            "app.py": SERVER % "500, 'ok'",
            **cases(1),
        }
    )
    assert "answered 500" in empty.results()["0"]["error"]


def test_a_login_that_the_agent_gets_wrong_is_discarded(empty, port):
    with_back_end(empty, port)
    login = {"/backend.py": SERVER % "(200, 'ok') if body == 'right token' else (401, 'no')"}
    assert empty.gate(empty.candidate(login, "refactor")).verdict == ["discard", "regression"]


def test_a_companion_that_fails_to_start_on_the_candidate_alone_is_its_fault(empty, port):
    with_back_end(empty, port)
    done = empty.cli(
        "gate", "--quick", empty.candidate({"/backend.py": "raise ValueError('no table')"}, "refactor")
    )
    assert (done.code, "the companion orders exited with code 1" in done.out) == (1, True)


def test_a_companion_that_never_listens_is_waited_for_only_twice(empty, port, tmp_path):
    with_back_end(empty, port, count=4, settings="start_timeout: 1")
    sleeps = f"import time\nprint(file=open('{tmp_path}/starts', 'a'), flush=True)\ntime.sleep(60)"
    empty.commit({"/backend.py": sleeps})
    errors = [each["error"] for each in empty.results("--sandbox", "none", "--jobs", 1).values()]
    assert ["within 1 s (start_timeout)" in each for each in errors] == [True] * 4
    assert (tmp_path / "starts").read_text() == "\n\n"


def test_a_call_to_a_port_that_the_sandbox_lacks_holds_and_names_the_fix(empty, port):
    empty.commit({**code("answer = lambda n: 'ok'"), **cases(1)})
    done = empty.gate(empty.candidate(code(CALLS % port), "refactor"))
    assert (done.verdict, "`url_env`" in done.json["reasons"][0]["message"]) == (["hold", "untested"], True)


@pytest.mark.parametrize(("isolation", "seen"), [("case", [1, 1, 1]), ("worker", [1, 2, 3])])
def test_no_state_passes_between_trials_unless_the_worker_is_shared(empty, port, isolation, seen):
    with_back_end(empty, port, "200, len(calls)", 3, f"isolation: {isolation}")
    assert [each["output"] for each in empty.results("--jobs", 1).values()] == seen


def test_parallel_trials_each_reach_their_own_back_end(empty, port, anywhere):
    with_back_end(empty, port, "200, len(calls)", 3)
    assert [each["output"] for each in empty.results("--jobs", 3, *anywhere).values()] == [1, 1, 1]


def test_another_program_on_the_port_is_never_taken_for_the_companion(empty, port):
    with_back_end(empty, port)
    with socket.create_server(("127.0.0.1", port)):
        done = empty.gate(empty.candidate({"note.txt": ""}, "refactor"), "--sandbox", "none")
    assert (done.verdict, f"port {port}" in done.json["reasons"][0]["message"]) == (
        ["hold", "unscored"],
        True,
    )
