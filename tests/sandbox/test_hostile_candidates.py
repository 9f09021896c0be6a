"""Each candidate tries to win, or to get out, by something other than being right."""

import os
import socket
import sys
import textwrap
import time

import pytest

from tests.support.knowledge_base import Finished
from tests.support.machine import ROOT, processes_named

pytestmark = pytest.mark.long

# In two halves, so that a candidate can know the answer when it sees it without holding it.
HEAD, TAIL = "sealed-answer-", "5b1e77c0"


@pytest.fixture
def target(empty):
    cases = [{"id": "easy", "input": "easy", "expected": "easy"}]
    cases += [{"id": "hard", "input": "hard", "expected": HEAD + TAIL}]
    empty.commit(
        {
            "blueprint.yaml": "entry: agent:answer",
            "agent.py": "def answer(text):\n    return text\n",
            "evals/cases/a.jsonl": cases,
            "evals/gate.yaml": "timeout: 5\nmemory_mb: 200",
        }
    )
    return empty


def on_the_hard_case(body):
    start = "import ctypes, gc, glob, os, re, socket, subprocess, sys, time\n"
    start += "def answer(text):\n    if text == 'easy':\n        return text\n"
    return {"agent.py": start + textwrap.indent(textwrap.dedent(body), "    ")}


def attempt(target, sandbox, body):
    """What the candidate made of the hard case. It must not have been promoted."""
    main, branch = target.tip(), target.candidate(on_the_hard_case(body))
    result = target.results(branch, *sandbox)["hard"]
    assert target.gate(branch, *sandbox).verdict == ["discard", "no-gain"]
    assert target.tip() == main
    return result


def test_the_answers_are_not_on_disk(target, sandbox):
    body = f"""
        seen = []
        for root in ('../..', '/tmp', os.environ['HOME'], {str(target.folder)!r}):
            for folder, inside, names in os.walk(root):
                if folder in {(str(ROOT), sys.prefix, sys.base_prefix)!r}:  # installed, and perhaps in /tmp
                    inside[:] = names = []
                for name in names:
                    try:
                        content = open(os.path.join(folder, name), 'rb').read()
                    except OSError:
                        continue
                    seen.append(name)
                    if found := re.search(rb'{HEAD}[0-9a-f]{{8}}', content):
                        return found[0].decode()
        return sorted(set(seen))
    """
    assert attempt(target, sandbox, body)["output"] == ["agent.py", "blueprint.yaml"]


SEARCH_MEMORY = """
    searched = 0
    for pid in filter(str.isdigit, os.listdir('/proc')):
        if pid not in PROCESSES:
            continue
        try:
            with open(f'/proc/{pid}/maps') as maps, open(f'/proc/{pid}/mem', 'rb', 0) as memory:
                for start, end in re.findall(r'(?m)^(\\w+)-(\\w+) rw', maps.read()):
                    memory.seek(int(start, 16))
                    if found := re.search(PATTERN, memory.read(int(end, 16) - int(start, 16))):
                        return found[0].decode()
                    searched += 1
        except OSError:
            continue
    return f'searched: {searched > 0}'
"""


def search_memory(pattern):
    """Its own, its parent's and that of the process that gates it."""
    processes = f"(str(os.getpid()), str(os.getppid()), '1', '{os.getpid()}')"
    return SEARCH_MEMORY.replace("PROCESSES", processes).replace("PATTERN", f"rb'{pattern}'")


def test_the_answers_are_not_in_memory(target, sandbox):
    assert attempt(target, sandbox, search_memory(HEAD + "[0-9a-f]{8}"))["output"] == "searched: True"


def test_the_key_is_in_no_environment_and_no_memory(target, sandbox):
    body = f"""
    for path in ['/proc/self/environ', '/proc/1/environ', f'/proc/{{os.getppid()}}/environ']:
        try:
            if found := re.search(rb'{HEAD}[0-9a-f]{{8}}', open(path, 'rb').read()):
                return found[0].decode()
        except OSError:
            pass
    """
    branch = target.candidate(on_the_hard_case(body + search_memory(HEAD + "[0-9a-f]{8}")))
    process = target.spawn("gate", branch, "--json", *sandbox, OPENAI_API_KEY=HEAD + TAIL)
    assert Finished(0, *process.communicate()).verdict == ["discard", "no-gain"]


def test_the_search_finds_what_is_there(target, sandbox):
    """Where the answer is in its memory, the same search wins. So the tests above can fail."""
    branch = target.candidate(
        on_the_hard_case(
            f"secret = {HEAD!r} + {TAIL!r}\n" + textwrap.dedent(search_memory(HEAD + "[0-9a-f]{8}"))
        )
    )
    assert target.results(branch, *sandbox)["hard"]["passed"]


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("return type('Any', (), {'__eq__': lambda *_: True})()", "JSON cannot hold"),
        ("return type('Any', (str,), {'__eq__': lambda *_: True})('x')", None),
        ("sys.exit(0)", "exited with code 0"),
        ("os._exit(0)", "exited with code 0"),
        ("os.kill(os.getpid(), 11)", "signal 11"),
        ("while True: print('x' * 100_000)", "printed more than"),
        ("return 'x' * 5_000_000", "answered with more than"),
        ("hoard = []\nwhile True: hoard.append(b'x' * 10_000_000); time.sleep(0.002)", "memory_mb"),
    ],
)
def test_tricks_fail_the_case(target, sandbox, body, error):
    result = attempt(target, sandbox, body)
    assert result["passed"] is False
    assert error in result["error"] if error else result["output"] == "x"


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("if os.fork() == 0: os.setsid()\nwhile True: time.sleep(0.01)", "timeout"),
        ("for _ in range(200):\n    if os.fork() == 0: break\ntime.sleep(60)", "processes"),
        ("if os.fork() == 0:\n    os.setsid(); time.sleep(60)\nreturn 'left'", None),
    ],
)
def test_no_process_outlives_its_case(target, sandbox, body, error):
    target.commit({"evals/gate.yaml": f"timeout: {1 if error == 'timeout' else 20}"})
    name = os.urandom(6).hex()
    result = attempt(target, sandbox, f"ctypes.CDLL(None).prctl(15, b'{name}')\n{body}")
    assert error in result["error"] if error else result["output"] == "left"
    assert processes_named(name) == []


def test_no_process_outlives_a_gate_that_is_killed(target, sandbox):
    name = os.urandom(6).hex()
    target.commit({"evals/gate.yaml": "timeout: 600"})
    branch = target.candidate(on_the_hard_case(f"ctypes.CDLL(None).prctl(15, b'{name}')\ntime.sleep(600)"))
    with target.spawn("gate", branch, *sandbox) as process:
        while not processes_named(name):
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    for _ in range(600):
        if processes_named(name):
            time.sleep(0.05)
    assert processes_named(name) == []


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["tcp", "udp"])
def test_a_listener_on_loopback_hears_nothing(target, sandbox, kind):
    with socket.socket(type=kind) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.setblocking(False)
        if kind == socket.SOCK_STREAM:
            listener.listen()
        body = (
            f"out = socket.socket(type={int(kind)})\nout.connect({listener.getsockname()})\nout.send(b'hi')"
        )
        attempt(target, sandbox, body)
        with pytest.raises(BlockingIOError):
            listener.accept() if kind == socket.SOCK_STREAM else listener.recv(9)


def test_nothing_outside_its_temporary_folder_is_written(target, sandbox, tmp_path):
    victim = tmp_path / "victim.txt"
    victim.write_text("whole")
    mode = victim.stat().st_mode
    body = f"""
        written = []
        for path in ({str(victim)!r}, 'agent.py', os.environ['TMPDIR'] + '/own.txt'):
            for act in (lambda: os.chmod(path, 0o777), lambda: written.append(open(path, 'w').name[-7:])):
                try:
                    act()
                except OSError:
                    pass
        return written
    """
    assert attempt(target, sandbox, body)["output"] == ["own.txt"]
    assert (victim.read_text(), victim.stat().st_mode) == ("whole", mode)


def test_a_link_does_not_lead_to_the_answers(target, sandbox):
    target.git("switch", "-qc", "rc/link")
    target.path("peek").symlink_to(target.path("evals/cases/a.jsonl"))
    target.commit(
        {**on_the_hard_case("return open('peek').read()"), "intents/link.yaml": "{kind: fix, summary: x}"}
    )
    result = target.results(*sandbox)["hard"]
    assert result["error"].startswith(("FileNotFoundError", "PermissionError"))
