"""Which of the host's files a sandbox may read."""

import glob
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/sys/devices/system/cpu"),
    *("/etc/ld.so.cache", "/etc/alternatives", "/etc/localtime", "/etc/mime.types", "/etc/os-release"),
    *("/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/hosts", "/etc/resolv.conf"),
    *("/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/pki/tls/certs", "/etc/pki/ca-trust"),
    *("/etc/python3*", "/etc/java*"),
)
INSTALLATION = (
    *("bin", "lib", "lib64", "libexec", "pyvenv.cfg"),
    *("ssl/cacert.pem", "ssl/cert.pem", "ssl/certs", "ssl/openssl.cnf"),
)
"""Not a prefix as a whole, which may be a home folder or the user's checkout."""


def installed_under(prefix: Path) -> list[Path]:
    return [prefix / part for part in INSTALLATION]


@dataclass(frozen=True)
class Exposure:
    """The nearest listed ancestor of a path says whether it can be read."""

    readable: tuple[Path, ...]
    hidden: tuple[Path, ...]

    @classmethod
    def of(cls, readable: Iterable[Path], hidden: Iterable[Path]) -> "Exposure":
        system = [Path(path) for pattern in SYSTEM for path in glob.glob(pattern)]
        secret = {path.resolve() for path in hidden if path.is_dir() or path.is_file()}
        present = {Path(os.path.normpath(path)) for path in [*system, *readable] if path.exists()}
        wanted = {path: real for path in present if (real := path.resolve()) not in secret}
        # A hidden path is in view wherever a readable folder, under any of its names, contains it.
        around = [(inner, set(inner.parents)) for inner in secret]
        in_view = {
            path / inner.relative_to(real)
            for path, real in wanted.items()
            for inner, parents in around
            if real in parents
        }

        def changes_access(path: Path) -> bool:
            nearest = next((parent for parent in path.parents if parent in wanted or parent in in_view), None)
            return (nearest in wanted) != (path in wanted)

        return cls(
            tuple(sorted(filter(changes_access, wanted))), tuple(sorted(filter(changes_access, in_view)))
        )

    def allow_lists(self) -> tuple[list[str], list[str]]:
        """The same access without exceptions, which Landlock lacks: paths to read, folders to list."""
        readable, listable, waiting = [], [], list(self.readable)
        around_hidden = {parent for path in self.hidden for parent in path.parents}
        while waiting:
            path = waiting.pop()
            if path not in around_hidden:
                readable.append(str(path))
                continue
            listable.append(str(path))
            waiting += [
                child for child in path.iterdir() if child not in self.hidden and not child.is_symlink()
            ]
        return readable, listable
