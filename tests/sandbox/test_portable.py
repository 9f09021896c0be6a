"""`--sandbox none` where Unix's facilities are missing, as on Windows. Elsewhere they are taken away."""

import json
import subprocess
import sys
import sysconfig
import time

import psutil
import pytest

from selfrelease.cli.main import COMMANDS
from tests.support.agents import agent
from tests.support.knowledge_base import FIX
from tests.support.machine import ROOT

# Some libraries are loaded first, as they have other ways on Windows that this build of them lacks.
WITHOUT_UNIX = """
import os, psutil, random, select, socket, subprocess, sys, threading
for module, names in {
    os: "fork setsid killpg wait4 pread pwrite environb",
    select: "poll epoll kqueue",
    socket: "AF_UNIX send_fds recv_fds socketpair",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios"]))
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """A Python with this one's packages."""
    if sys.platform == "win32":
        return sys.executable
    folder = tmp_path_factory.mktemp("portable")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "without_unix.py").write_text(WITHOUT_UNIX)
    (packages / "portable.pth").write_text(f"{sysconfig.get_path('purelib')}\n{ROOT}\nimport without_unix\n")
    return folder / "bin/python"


def test_every_command_starts(python):
    script = f"""
from selfrelease.cli.main import selfrelease
for name in {list(COMMANDS)}:
    selfrelease([name, "--help"], standalone_mode=False)
import fcntl
"""
    done = subprocess.run([python, "-c", script], capture_output=True, text=True)
    assert (done.stdout.count("Usage:"), "ModuleNotFoundError" in done.stderr) == (len(COMMANDS), True), (
        done.stderr
    )


def test_a_gate_runs_cases_tests_and_model_calls_and_releases(python, kb, model):
    agent(kb, "answer = lambda n: 'forks' if hasattr(os, 'fork') else ask(n)")
    kb.commit(
        {"evals/tests/test_a.py": "from functions.double import double\ndef test_it(): assert double(1) == 2"}
    )
    flags = ("--quick", "--json", "--sandbox", "none")
    command = [python, "-m", "selfrelease", "-C", kb.folder, "gate", kb.candidate(FIX), *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    verdict = json.loads(done.stdout or pytest.fail(done.stderr))
    assert (verdict["releases"], verdict["blueprints"]["demo"]["stable_pass"]) == (["demo/v1"], 4)


@pytest.mark.parametrize(
    ("source", "settings", "error"),
    [
        ("import time; answer = lambda n: time.sleep(60)", "timeout: 1", "no answer within 1 s"),
        ("answer = lambda n: os._exit(7)", "", "exited with code 7"),
        ("import time; answer = lambda n: [b'x' * (200 << 20), time.sleep(60)]", "memory_mb: 100", "100 MB"),
    ],
)
def test_the_limits_hold(empty, source, settings, error):
    agent(empty, source, settings=settings)
    assert error in empty.results("--sandbox", "none")["0"]["error"]


def test_no_process_outlives_its_case_or_a_killed_command(empty, tmp_path):
    source = f"""
        import subprocess, sys, time
        def answer(n):
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
            with open({str(tmp_path)!r} + f"/{{child.pid}}.pid", "w"):
                time.sleep(60 * n)
    """
    agent(empty, source, count=2)
    command = empty.spawn("run", "--sandbox", "none", "--jobs", "1")
    wait_until(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
    command.kill()
    command.communicate()
    children = {int(path.stem) for path in tmp_path.glob("*.pid")}
    wait_until(
        lambda: children.isdisjoint(
            each.pid for each in psutil.process_iter(["status"]) if each.info["status"] != "zombie"
        )
    )


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
