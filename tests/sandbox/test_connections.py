"""Without the network, a case reaches the proxy, in every ordinary way, and nothing else."""

import shutil
import socket
import textwrap
from pathlib import Path

import pytest

from selfrelease.core.errors import OutageError
from tests.support.machine import lacking

AGENT = """
    import asyncio, os, signal, socket, subprocess, sys
    from concurrent.futures import ThreadPoolExecutor
    PORT = int(os.environ["OPENAI_BASE_URL"].rpartition(":")[2].partition("/")[0])

    def port():
        return PORT

    def blocking(host="127.0.0.1"):
        with socket.create_connection((host, PORT)) as connection:
            assert os.get_blocking(connection.fileno()) and not connection.get_inheritable()
            return connection.recv(9).decode()

    def with_timeout():
        with socket.create_connection(("127.0.0.1", PORT), 60) as connection:
            assert not os.get_blocking(connection.fileno())
            return connection.recv(9).decode()

    def by_name():
        return blocking("localhost")

    def mapped():
        return blocking("::ffff:127.0.0.1")

    async def with_asyncio():
        reader, _ = await asyncio.open_connection("localhost", PORT)
        return (await reader.read()).decode()

    def in_threads():
        with ThreadPoolExecutor(8) as pool:
            return "".join(set(pool.map(blocking, ["127.0.0.1"] * 32)))

    def amid_signals():
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
        return "".join({blocking() for _ in range(300)})

    def in_a_subprocess():
        code = "import agent; print(agent.blocking(), end='')"
        return subprocess.check_output([sys.executable, "-c", code], text=True)

    def in_node():
        code = f"net.connect({PORT}, 'localhost').pipe(process.stdout)"
        return subprocess.check_output(["node", "-e", code], text=True)

    def knock(host):
        socket.create_connection((host, PORT)).close()

    def hoard():
        kept = b"x" * 150_000_000
        while kept:
            blocking()

    def answer(name, *arguments):
        return globals()[name](*arguments)
"""
CALLABLE = {"kind": "callable", "module": "agent", "name": "answer"}


# A container's manager that listens to a filter of its own, which allows every call.
ANOTHER_LISTENER = """
    allow = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
    libc.prctl(38, 1, 0, 0, 0)
    number = {"x86_64": 317, "aarch64": 277}[os.uname().machine]
    libc.syscall(number, 1, 8, struct.pack("HP", 1, ctypes.addressof(allow)))
"""
# No capabilities and not dumpable, which closes a child's memory as Yama's stricter settings do.
UNREADABLE_MEMORY = """
    libc.capset(struct.pack("Ii", 0x20080522, 0), bytes(24))
    libc.prctl(4, 0, 0, 0, 0)
"""


class Greeter:
    """Stands where the proxy does."""

    def connect(self, connection, token):
        with connection:
            connection.sendall(b"proxy")

    def excused_seconds(self):
        return 0


def call(running, *arguments):
    [result] = running.run_many(CALLABLE, [{"args": arguments}], 60, lambda _: Greeter())
    return result


def test_each_kind_of_client_reaches_the_proxy(start, sandbox):
    running = start({"agent.py": AGENT}, backend=sandbox[1])
    ways = ["blocking", "with_timeout", "by_name", "mapped", "with_asyncio", "in_threads", "amid_signals"]
    for way in [*ways, "in_a_subprocess"]:
        result = call(running, way)
        assert (way, result.failure, result.output) == (way, None, "proxy")


def test_node_reaches_the_proxy(start, sandbox):
    node = shutil.which("node") or lacking("node is not installed")
    running = start({"agent.py": AGENT}, backend=sandbox[1], programs=(Path(node),))
    assert call(running, "in_node").output == "proxy"


@pytest.mark.parametrize("host", ["127.0.0.2", "::ffff:127.0.0.2", "::1"])
def test_the_port_of_the_proxy_is_closed_on_other_addresses(start, sandbox, host):
    running = start({"agent.py": AGENT}, backend=sandbox[1])
    address = (host.removeprefix("::ffff:"), call(running, "port").output)
    with socket.create_server(address, family=socket.AF_INET6 if host == "::1" else socket.AF_INET) as other:
        other.setblocking(False)
        failure = call(running, "knock", host).failure
        with pytest.raises(BlockingIOError):
            other.accept()
    assert failure.types[0] == "ConnectionRefusedError"


def test_a_refused_connection_is_blamed_on_the_sandbox(empty, sandbox):
    with socket.create_server(("127.0.0.1", 0)) as service:
        connect = f"socket.create_connection({service.getsockname()})"
        source = f"import socket\ndef fetch(n):\n    return n or {connect}\n"
        # One case in ten, since any error that most cases share would hold the gate.
        cases = [{"id": n, "function": "fetch", "args": [n], "expected": n} for n in range(10)]
        empty.commit({"functions/fetch.py": source, "evals/cases/a.jsonl": cases})
        done = empty.gate(empty.candidate({"functions/fetch.py": source + "# again"}), *sandbox)
    assert "blind" in done.verdict


def test_the_limits_hold_while_a_case_keeps_connecting(start, sandbox):
    running = start({"agent.py": AGENT}, backend=sandbox[1], memory_mb=100)
    assert call(running, "hoard").failure.kind == "memory"


@pytest.mark.parametrize("sandbox", ["landlock"], indirect=True)
@pytest.mark.parametrize(
    ("set_up", "words"),
    [
        (ANOTHER_LISTENER, "seccomp's user notifications"),
        (UNREADABLE_MEMORY, "ptrace_scope"),
    ],
    ids=["another-listener", "unreadable-memory"],
)
def test_landlock_does_not_start_where_it_cannot_check_addresses(start, sandbox, environment, set_up, words):
    python, packages = environment
    prelude = "import ctypes, os, struct\nlibc = ctypes.CDLL(None)\n"
    (packages / "machine.py").write_text(prelude + textwrap.dedent(set_up))
    (packages / "machine.pth").write_text("import machine")
    with pytest.raises(OutageError, match=f"The landlock sandbox did not start.*{words}"):
        start({}, python=python, backend="landlock")
