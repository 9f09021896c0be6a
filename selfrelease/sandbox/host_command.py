"""Runs a user's own command as that user, with the home folder and the network, but some folders hidden.

As a program, it applies Landlock to itself, and then becomes the command.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from selfrelease.core.text import counted
from selfrelease.sandbox.backends import Backend
from selfrelease.sandbox.exposure import Exposure
from selfrelease.sandbox.worker.wire import ended_by

OUTPUT_TAIL_BYTES = 1 << 20


def run_on_host(
    line: str,
    folder: Path,
    variables: Mapping[str, str],
    backend: Backend,
    hidden: Iterable[Path],
    seconds: int,
) -> tuple[str | None, str]:
    """Gives how it failed, if it did, and the end of its output. No process of its group outlives it."""
    secret = sorted({path.resolve() for path in hidden if path.is_dir()})
    # Programs are often installed in the checkout, and the command may be one of them.
    on_path = (Path(each).resolve() for each in variables.get("PATH", "").split(os.pathsep) if each)
    homes = [each.parent for each in on_path if each.name == ".bin" or (each.parent / "pyvenv.cfg").exists()]
    installed = {
        each for each in [Path(sys.prefix).resolve(), *homes] if not set(secret).isdisjoint(each.parents)
    }
    hiding = _hiding(backend, secret, sorted(installed - set(secret)))
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            [*hiding, "/bin/sh", "-c", line] if hiding else line,
            shell=not hiding,
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=hasattr(os, "setsid"),
        )
        try:
            ending = ended_by(status) if (status := process.wait(seconds)) else None
        except subprocess.TimeoutExpired:
            ending = f"was stopped after {counted(seconds, 'second')} (--proposer-timeout)"
        finally:
            _kill_group(process.pid)
            process.wait()
        is_cut = output.seek(max(output.seek(0, os.SEEK_END) - OUTPUT_TAIL_BYTES, 0)) > 0
        if is_cut:  # part of a line could be part of a secret
            output.readline()
        return ending, output.read().decode(errors="replace")


def _kill_group(leader: int) -> None:
    if hasattr(os, "killpg"):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(leader, signal.SIGKILL)
        return
    import psutil

    with contextlib.suppress(psutil.Error):
        for process in [*psutil.Process(leader).children(recursive=True), psutil.Process(leader)]:
            process.kill()


def _hiding(backend: Backend, secret: Sequence[Path], installed: Sequence[Path]) -> list[str]:
    """The words that go before the command."""
    if backend == "none":
        return []
    if backend == "landlock":
        usable, listable = Exposure((Path("/"),), tuple(secret)).allow_lists()
        return [
            sys.executable,
            "-P",
            "-m",
            __name__,
            json.dumps([usable, listable, list(map(str, installed))]),
        ]
    mounts = [
        word
        for path in sorted([*secret, *installed])
        for word in (("--tmpfs", str(path)) if path in secret else ("--ro-bind", str(path), str(path)))
    ]
    # With processes of its own, since /proc leads into the folders of ours.
    isolation = ("--unshare-user", "--unshare-pid", "--die-with-parent", "--cap-drop", "ALL")
    return [
        shutil.which("bwrap") or "bwrap",
        *isolation,
        "--dev-bind",
        "/",
        "/",
        "--proc",
        "/proc",
        *mounts,
        "--",
    ]


if __name__ == "__main__":
    from selfrelease.sandbox.worker import landlock

    landlock.restrict_files(*json.loads(sys.argv[1]))
    os.execv(sys.argv[2], sys.argv[2:])
