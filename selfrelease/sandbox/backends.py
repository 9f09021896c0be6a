"""The ways to isolate a worker, and the commands that start it."""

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
CERTIFICATES_IN_BUBBLEWRAP = Path("/.certificates.pem")

# Under a name that no blueprint uses, and without putting our own folders on the import path.
_BOOTSTRAP = """
import sys
del sys.path[0]
package = sys.modules["_selfrelease"] = type(sys)("_selfrelease")
package.__path__ = [sys.argv.pop()]
from _selfrelease.{} import main
main(int(sys.argv.pop()))
"""


def worker_command(backend: Backend, python: Path, channel: int) -> list[str]:
    """`channel` leads to the host. It is a descriptor, or for the portable worker a port."""
    bootstrap = _BOOTSTRAP.format("portable" if backend == "none" else "supervisor")
    worker = WORKER_IN_BUBBLEWRAP if backend == "bubblewrap" else WORKER
    return [str(python), "-B", "-c", bootstrap, str(channel), str(worker)]  # -I would ignore PYTHONHASHSEED


def scratch_in_bubblewrap(exposure: Exposure) -> str:
    """Where a fork server mounts its own temporary folder, which must not cover an interpreter."""
    return "/scratch" if any(path.is_relative_to("/tmp") for path in exposure.readable) else "/tmp"


def bubblewrap_command(
    worker: list[str],
    tree: Path,
    certificates: Path,
    exposure: Exposure,
    writable: Path | None,
    *,
    network: bool,
) -> list[str]:
    bwrap = shutil.which("bwrap")
    if bwrap is None:
        raise OutageError("bwrap is not installed")
    ours = {TREE_IN_BUBBLEWRAP: tree, WORKER_IN_BUBBLEWRAP: WORKER, CERTIFICATES_IN_BUBBLEWRAP: certificates}
    mounts = [word for inside, path in ours.items() for word in ("--ro-bind", str(path), str(inside))]
    for path in sorted([*exposure.readable, *exposure.hidden]):
        if path not in exposure.hidden:
            mounts += ["--ro-bind", str(path), str(path)]
        else:
            mounts += ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
    mounts += ["--bind", str(writable), str(writable)] if writable else []
    for path in [*filter(Path.is_dir, exposure.hidden), Path("/dev"), Path("/")]:
        mounts += ["--remount-ro", str(path)]
    return [
        *(bwrap, "--unshare-all", "--unshare-user", "--uid", "0", "--gid", "0", "--as-pid-1"),
        *(["--share-net"] if network else []),
        # The supervisor needs these to give each fork server namespaces of its own. Fork servers drop them.
        *("--cap-drop", "ALL", "--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_NET_ADMIN"),
        *("--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev", "--dir", "/tmp", "--dir", "/scratch"),
        *mounts,
        *("--chdir", "/", "--", *worker),
    ]
