"""The ways to isolate a worker, and the command that starts it under each."""

import os
import shutil
from pathlib import Path
from typing import Literal

from selfrelease.core.errors import OutageError
from selfrelease.sandbox.exposure import Exposure

Backend = Literal["bubblewrap", "landlock", "none"]

WORKER = Path(__file__).resolve().parent / "worker"
TREE_IN_BUBBLEWRAP = Path("/kb")
"""The same on both sides, so that a path in a prompt or an output is no difference."""
WORKER_IN_BUBBLEWRAP = Path("/.selfrelease")

# Under a name that no blueprint uses, and without putting our own folders on the import path.
_BOOTSTRAP = """
import sys
del sys.path[0]
package = sys.modules["_selfrelease"] = type(sys)("_selfrelease")
package.__path__ = [sys.argv.pop()]
from _selfrelease.supervisor import main
main(int(sys.argv.pop()))
"""


def tree_inside(backend: Backend, tree: Path) -> Path:
    return TREE_IN_BUBBLEWRAP if backend == "bubblewrap" else tree


def scratch_inside(backend: Backend, scratch: str, exposure: Exposure) -> str:
    """Where a fork server writes. Under bubblewrap it mounts its own, which must not cover an interpreter."""
    if backend != "bubblewrap":
        return scratch
    return "/scratch" if any(path.is_relative_to("/tmp") for path in exposure.readable) else "/tmp"


def launch_command(
    backend: Backend, python: Path, control: int, tree: Path, exposure: Exposure, *, network: bool
) -> list[str]:
    # Not `python -I`, which would ignore PYTHONHASHSEED.
    worker = [str(python), "-B", "-c", _BOOTSTRAP, str(control)]
    if backend != "bubblewrap":
        return [*worker, str(WORKER)]
    bwrap = shutil.which("bwrap")
    if bwrap is None:
        raise OutageError("bwrap is not installed")
    mounts = []
    for path in sorted([*exposure.readable, *exposure.hidden]):
        if path not in exposure.hidden:
            mounts += ["--ro-bind", str(path), str(path)]
        else:
            mounts += ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
    for path in [*filter(Path.is_dir, exposure.hidden), Path("/dev"), Path("/")]:
        mounts += ["--remount-ro", str(path)]
    return [
        *(bwrap, "--unshare-all", "--unshare-user", "--uid", "0", "--gid", "0", "--as-pid-1"),
        *(["--share-net"] if network else []),
        # The supervisor needs these to give each fork server namespaces of its own. Fork servers drop them.
        *("--cap-drop", "ALL", "--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_NET_ADMIN"),
        *("--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev", "--dir", "/tmp", "--dir", "/scratch"),
        *(
            "--ro-bind",
            str(tree),
            str(TREE_IN_BUBBLEWRAP),
            "--ro-bind",
            str(WORKER),
            str(WORKER_IN_BUBBLEWRAP),
        ),
        *mounts,
        *("--chdir", "/", "--", *worker, str(WORKER_IN_BUBBLEWRAP)),
    ]
