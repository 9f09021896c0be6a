"""A case can signal its own processes, and no others."""

import subprocess

import pytest

AGENT = """
    import fcntl, os, signal, subprocess, threading

    def own():
        heard = []
        signal.signal(signal.SIGUSR1, lambda *_: heard.append(1))
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)
        with subprocess.Popen(["sleep", "600"]) as child:
            child.terminate()
        return [len(heard), child.returncode]

    def by_owner(pid):
        reader, writer = os.pipe()
        fcntl.fcntl(reader, fcntl.F_SETOWN, pid)
        fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
        os.write(writer, b"!")

    def answer(pid):
        for send in (
            lambda: os.kill(pid, signal.SIGTERM),
            lambda: os.killpg(pid, signal.SIGTERM),
            lambda: signal.pidfd_send_signal(os.pidfd_open(pid), signal.SIGTERM),
            lambda: by_owner(pid),
        ):
            try:
                send()
            except (OSError, AttributeError):  # some builds of Python have no pidfds
                pass
        return own()
"""
CALLABLE = {"kind": "callable", "module": "agent", "name": "answer"}
# Has the worker see the Landlock of Linux 6.7, which knows nothing of signals.
OLDER_KERNEL = """
import ctypes

class Libc(ctypes.CDLL):
    def syscall(self, *arguments):
        result = self["syscall"](*arguments)
        return min(result, 4) if arguments[0].value == 444 and arguments[1] is None else result

ctypes.CDLL = Libc
"""


@pytest.mark.parametrize(
    ("sandbox", "older", "network"),
    [
        ("bubblewrap", False, False),
        ("landlock", False, False),
        ("landlock", True, False),
        ("landlock", True, True),
    ],
    indirect=["sandbox"],
)
def test_signals_stay_in_the_sandbox(start, sandbox, environment, older, network):
    python, packages = environment
    if older:
        (packages / "machine.py").write_text(OLDER_KERNEL)
        (packages / "machine.pth").write_text("import machine")
    running = start({"agent.py": AGENT}, python=python, backend=sandbox[1], network=network)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as other:
        result = running.run(CALLABLE, {"args": [other.pid]}, 60)
    assert (result.output, other.returncode) == ([1, -15], 0)
