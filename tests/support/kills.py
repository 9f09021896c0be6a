"""Kills a gate at a chosen moment, and checks all that must hold afterwards."""

import contextlib
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

from tests.support.knowledge_base import DOUBLE, DOUBLE_CASES, DOUBLE_WITH_A_BUG, FIX, KnowledgeBase

STAGES = ("prepared", "followed", "committed")
PATIENCE_SECONDS = 60

# git runs these inside the ref transaction, and as it updates the checkout's own index.
HOOKS = {
    "reference-transaction": 'cat >/dev/null; test "$1" = "$KILL_AT" && kill -9 -"$GATE"',
    "post-index-change": 'test "$1" = 1 && test "$KILL_AT" = followed && kill -9 -"$GATE"',
}


def prepare(folder):
    """A fix that waits to be gated, in a checkout with edits of every kind."""
    kb = KnowledgeBase.create(folder)
    files = {"functions/double.py": DOUBLE_WITH_A_BUG, "evals/cases/double.jsonl": DOUBLE_CASES}
    kb.commit({**files, "/staged": "old", "/edited": "old"})
    kb.candidate(FIX)
    kb.write({"/staged": "new", "/edited": "new", "/untracked": "new"})
    kb.git("add", "staged")
    for name, script in HOOKS.items():
        kb.write({f"/.git/hooks/{name}": f"#!/bin/sh\n{script}\nexit 0\n"})
        kb.path(f"/.git/hooks/{name}").chmod(0o755)
    return kb


def moment(seed, seconds):
    """A delay within a gate that takes this long, or a stage of its transaction."""
    chance = random.Random(seed)
    return chance.choice(STAGES) if chance.random() < 0.25 else chance.uniform(0, seconds)


def kill_and_rerun(kb, when):
    """Gives whether main had moved by then, or None if the gate was done before its moment."""
    old, tested = kb.tip(), kb.tip("rc/change^{tree}")
    scratch = kb.folder.with_name(kb.folder.name + "-tmp")
    scratch.mkdir()
    command = [
        "sh",
        "-c",
        'GATE=$$ exec "$@"',
        "sh",
        sys.executable,
        "-m",
        "selfrelease",
        "gate",
        "rc/change",
    ]
    variables = {**os.environ, "KILL_AT": str(when), "TMPDIR": str(scratch)}
    gate = subprocess.Popen(
        command,
        cwd=kb.folder,
        env=variables,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        gate.wait(None if when in STAGES else when)
    except subprocess.TimeoutExpired:
        os.killpg(gate.pid, signal.SIGKILL)
    was_killed = gate.wait() == -signal.SIGKILL
    assert was_killed or (gate.returncode == 0 and when not in STAGES)
    _await_no_process_in(scratch)

    kb.git("fsck", "--strict")
    has_moved = kb.tip() != old
    assert not has_moved or kb.tip("main^{tree}") == tested
    assert [kb.path(f"/{name}").read_text() for name in ("staged", "edited", "untracked")] == ["new"] * 3

    rerun = kb.gate("rc/change")
    assert (rerun.code, rerun.json["releases"]) == (0, ["demo/v1"]), rerun
    assert (kb.tip("main^{tree}"), kb.path("functions/double.py").read_text()) == (tested, DOUBLE)
    assert kb.git("rev-list", "--first-parent", "--min-parents=1", "--count", "selfrelease/audit") == "1"
    assert kb.git("status", "--porcelain").split() == ["M", "edited", "M", "staged", "??", "untracked"]
    assert not list(kb.path("/.git").rglob("*.lock"))
    return has_moved if was_killed else None


def _await_no_process_in(scratch):
    """A sandbox names its tree on its command line, and git has TMPDIR in its environment."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while survivors := [entry.name for entry in Path("/proc").glob("[0-9]*") if _mentions(entry, scratch)]:
        assert time.monotonic() < deadline, f"still running: {survivors}"
        time.sleep(0.02)


def _mentions(process, folder):
    with contextlib.suppress(OSError):
        return bytes(folder) in (process / "cmdline").read_bytes() + (process / "environ").read_bytes()
    return False
