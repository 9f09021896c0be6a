"""Runs an install in the sandbox. It has the network and its own folder, and no key, case or shared cache."""

import contextlib
import os
import re
import shutil
import tempfile
from pathlib import Path

from uv import find_uv_bin

from selfrelease.core.errors import OutageError
from selfrelease.core.text import clip
from selfrelease.environments.install import PROJECT, VENV, Install, UnresolvableError
from selfrelease.git.snapshot import write_contents
from selfrelease.sandbox.backends import Backend
from selfrelease.sandbox.interpreter import Interpreter
from selfrelease.sandbox.sandbox import Sandbox
from selfrelease.sandbox.spec import SandboxSpec, public_certificates

INSTALL_SECONDS = 1800
INSTALL_MEMORY_MB = 8192
MAX_PROBLEM_CHARACTERS = 600
ADDRESSES = (
    *(
        "UV_DEFAULT_INDEX",
        "UV_INDEX",
        "UV_INDEX_URL",
        "UV_EXTRA_INDEX_URL",
        "PIP_INDEX_URL",
        "PIP_EXTRA_INDEX_URL",
    ),
    *("NPM_CONFIG_REGISTRY", "npm_config_registry"),
    *("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"),
)
"""The shell's variables that say where packages come from."""
PATIENCE = ("UV_HTTP_TIMEOUT", "UV_HTTP_RETRIES", "NPM_CONFIG_FETCH_RETRIES", "NPM_CONFIG_FETCH_TIMEOUT")
BOUNDARY = '[project]\nname = "boundary"\nversion = "0"\n[tool.uv]\n'
"""uv looks for a workspace and for settings in the folders above, where it would find the checkout's."""

_DOWNLOAD_FAILED = re.compile(
    r"Failed to fetch|Request failed|error sending request|could not be queried|authentication credentials"
)
_UNRESOLVABLE = re.compile(
    r"No solution found|needs to be updated|Failed to parse|Couldn't parse|Unexpected '.*', expected"
    r"|Hash mismatch|Distribution not found|parsing included file|No `pyproject.toml`|wheel is invalid"
    r"|code (EUSAGE|ETARGET|ERESOLVE|EINTEGRITY|EJSONPARSE|ENOENT)"
)


def runtime_of(install: Install, python: Interpreter) -> object:
    """What the built packages are bound to."""
    if install.tool != "npm":
        return str(python.executable), python.build
    node = _node_program("node").resolve()
    return str(node), node.stat().st_mtime_ns


def build(
    install: Install, folder: Path, python: Interpreter, backend: Backend, hidden: tuple[Path, ...]
) -> None:
    for path in (folder / PROJECT / install.folder, folder / "tmp"):
        path.mkdir(parents=True)
    write_contents(install.inputs, folder / PROJECT)
    (folder / "pyproject.toml").write_text(BOUNDARY)
    if install.tool == "npm":
        programs = [_node_program("npm"), _node_program("node")]
        commands = [[str(programs[0]), *install.arguments]]
    else:
        programs = [Path(find_uv_bin())]
        commands = [
            [
                str(programs[0]),
                "venv",
                "--no-project",
                "--python",
                str(python.executable),
                str(folder / VENV),
            ],
            [str(programs[0]), *install.arguments, "--python", str(folder / VENV)],
        ]
    job = {
        "commands": commands,
        "folder": str(folder / PROJECT / install.folder),
        "variables": _variables(install, folder),
        "venv": None if install.tool == "npm" else str(folder / VENV),
        "own_packages": [vars(each) for each in install.own_packages],
    }
    with tempfile.TemporaryDirectory(prefix="selfrelease-") as nothing:
        spec = SandboxSpec(
            backend,
            python,
            Path(nothing),
            programs=tuple(programs),
            writable=folder,
            hidden=hidden,
            certificates=_certificates(),
            memory_mb=INSTALL_MEMORY_MB,
            network=True,
        )
        with contextlib.closing(Sandbox(spec)) as sandbox:
            result = sandbox.run({"kind": "install"}, job, INSTALL_SECONDS)
    shutil.rmtree(folder / "tmp", ignore_errors=True)
    if result.failure:
        raise _error_for(install, result.printed, result.failure.message)
    if (folder / VENV).is_symlink() or (folder / PROJECT).is_symlink():
        raise UnresolvableError("the install replaced its own folder by a link")
    if backend == "landlock":
        _mark_programs(folder)


def _node_program(name: str) -> Path:
    if found := shutil.which(name):
        return Path(found)
    raise OutageError(
        f"package-lock.json needs {name}, which is not installed",
        "Run `sudo apt-get install nodejs npm`, `brew install node` or `winget install OpenJS.NodeJS`.",
    )


def _variables(install: Install, folder: Path) -> dict[str, str]:
    scratch = str(folder / "tmp")
    variables = {
        name: _without_login(os.environ[name]) for name in (*ADDRESSES, *PATIENCE) if name in os.environ
    }
    for ours, pips in (("UV_INDEX_URL", "PIP_INDEX_URL"), ("UV_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL")):
        if install.tool == "pip" and pips in variables:
            variables.setdefault(ours, variables[pips])
    return variables | {
        **dict.fromkeys(("HOME", "TMPDIR", "UV_CACHE_DIR", "NPM_CONFIG_CACHE"), scratch),
        "UV_PROJECT_ENVIRONMENT": str(folder / VENV),
        "UV_COMPILE_BYTECODE": "1",  # a case cannot write, so it would compile every import anew
        "UV_PYTHON_DOWNLOADS": "never",
        "NO_COLOR": "1",
    }


def _without_login(addresses: str) -> str:
    return re.sub(r"(^|(?<=//))[^/\s]*@", "", addresses)


def _certificates() -> bytes:
    """Those of a company's own network, which uv and npm would not trust by themselves."""
    files = (os.environ.get(name) for name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"))
    named = [Path(file).read_bytes() for file in dict.fromkeys(files) if file and os.path.isfile(file)]
    return b"\n".join([*named, public_certificates()])


def _error_for(install: Install, printed: str, ending: str) -> Exception:
    """Only what is plainly the files' fault is held against them."""
    start = re.search(r"^\s*(error\b|npm (error|ERR!)|\N{MULTIPLICATION SIGN})", printed, re.MULTILINE)
    words = clip(" ".join(printed[start.start() if start else 0 :].split()) or ending, MAX_PROBLEM_CHARACTERS)
    text = " ".join(printed.replace("\N{BOX DRAWINGS LIGHT VERTICAL}", " ").split())
    if _UNRESOLVABLE.search(text) and not _DOWNLOAD_FAILED.search(text):
        return UnresolvableError(words)
    return OutageError(
        f"The packages could not be installed: {words}", "Run the same command again when that is mended."
    )


def _mark_programs(folder: Path) -> None:
    """The Landlock sandbox lets no file's mode be changed, so the install could not make them executable."""
    for parent, _, names in os.walk(folder):
        for path in (
            Path(parent, name) for name in names if not name.endswith((".pyc", ".json", ".ts", ".map"))
        ):
            if not path.is_symlink() and path.is_file():
                with contextlib.suppress(OSError), path.open("rb") as file:
                    if file.read(4).startswith((b"#!", b"\x7fELF")):
                        path.chmod(0o755)
