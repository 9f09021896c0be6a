"""What a sandbox holds, and what it allows."""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path

import certifi

from selfrelease.sandbox.backends import Backend
from selfrelease.sandbox.interpreter import Interpreter
from selfrelease.sandbox.worker.wire import Message

LAUNCH_ENVIRONMENT = {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "LANG": "C.UTF-8"}
CERTIFICATE_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE"),
    "HTTPLIB2_CA_CERTS",
)


def public_certificates() -> bytes:
    return Path(ssl.get_default_verify_paths().cafile or certifi.where()).read_bytes()


@dataclass(frozen=True)
class VirtualEnvironment:
    """Packages for an interpreter that has none. A candidate may have chosen them, so the host runs none."""

    folder: Path
    is_trusted: bool
    """They are main's, so they may be preloaded before the sandbox is closed."""

    @property
    def programs(self) -> Path:
        return self.folder / ("Scripts" if os.name == "nt" else "bin")


@dataclass(frozen=True)
class SandboxSpec:
    backend: Backend
    interpreter: Interpreter
    tree: Path
    import_roots: tuple[str, ...] = (".",)
    """From the tree's root."""
    workdir: str | None = None
    """By default, the first import root."""
    venv: VirtualEnvironment | None = None
    programs: tuple[Path, ...] = ()
    program_folders: tuple[str, ...] = ()
    """More for PATH, from the tree's root."""
    readable: tuple[Path, ...] = ()
    writable: Path | None = None
    hidden: tuple[Path, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    listeners: dict[str, dict[str, str]] = field(default_factory=lambda: {"": {}})
    """The ports that lead to the host's proxy, at least one. In their variables, `{port}` is filled in."""
    certificates: bytes = b""
    """The PEM bundle that clients are to trust, if not the system's."""
    preload: tuple[str, ...] = ()
    memory_mb: int = 2048
    isolation: str = "case"
    network: bool = False
    idle_servers: int = 1

    @property
    def shares_ports(self) -> bool:
        return self.backend != "bubblewrap" or self.network

    def worker_settings(self, tree: Path, certificates: Path, system_path: str) -> Message:
        """What a worker of any backend is told. The paths are as it sees them."""
        folders = [
            *([self.venv.programs] if self.venv else []),
            *(tree / folder for folder in self.program_folders),
            *(path.parent for path in (self.interpreter.executable, *self.programs)),
        ]
        import_roots = [str(tree / root) for root in self.import_roots]
        return {
            "backend": self.backend,
            "library_paths": [str(path) for path in self.interpreter.library_paths],
            "venv": self.venv and str(self.venv.folder),
            "import_roots": import_roots,
            "workdir": str(tree / self.workdir) if self.workdir else import_roots[0],
            "environment": {
                "PATH": os.pathsep.join([*map(str, folders), system_path]),
                "PYTHONDONTWRITEBYTECODE": "1",
                **dict.fromkeys(CERTIFICATE_VARIABLES if self.certificates else (), str(certificates)),
                **self.environment,
            },
            "listeners": list(self.listeners.values()),
            "memory_mb": self.memory_mb,
            "isolation": self.isolation,
        }
