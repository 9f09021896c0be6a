"""Decides which of a checkout's uncommitted files enter a commit that we make.

Git keeps a file for ever, so an untracked one is taken only if its kind says that it is no secret.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from selfrelease.blueprint import layout
from selfrelease.blueprint.case_files import CASE_SUFFIXES, YAML
from selfrelease.blueprint.credential_check import CredentialCheck
from selfrelease.core.text import some_of
from selfrelease.git.objects import with_files_on_disk
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import Snapshot
from selfrelease.git.status import Status

FILES_NAMED = 20
LITTER = {"__pycache__", "node_modules", ".venv", "venv", ".pytest_cache", ".mypy_cache", ".DS_Store"}
SOURCE_SUFFIXES = {
    *(".py", ".pyi", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".sh", ".rb", ".go"),
    *(".rs", ".java", ".kt", ".cs", ".php", ".c", ".h", ".cpp", ".hpp", ".swift", ".lua"),
}
TEMPLATE_SUFFIXES = {".prompt", ".prompty", ".j2", ".jinja", ".jinja2", ".mustache", ".hbs"}
PROSE_SUFFIXES = {".md", ".txt"}

_ENV_FILE = re.compile(r"(\.env(rc)?([._-].*)?|.*\.env)(?<!example)(?<!sample)(?<!template)")
_NAMED_AS_A_PROMPT = re.compile(r"(.*[._-])?(prompts?|instructions?|system|persona)([._-]v?\d+)?")
_NAMED_AS_A_SECRET = re.compile(
    r"((.*[._-])?(secrets?|credentials?|creds|passwords?|(api|access|private)[_-]?(key|token)s?)"
    r"|local_settings|settings_local)\..*|(.*[._-])?(set)?env\.sh|(keys?|tokens?)\.(txt|ya?ml)"
)
_DESCRIBES_A_TOOL = re.compile(rb'"(parameters|input_?schema|description)"\s*:', re.IGNORECASE)


@dataclass(frozen=True)
class Selection:
    snapshot: Snapshot
    """The commit's files, with the chosen ones as they are on disk."""
    taken: list[str]
    new: list[str]
    """The untracked files among those taken."""
    left_out: list[str]
    """Untracked files of other kinds."""
    env_files: list[str]
    outside: list[str]
    """The uncommitted files that do not belong."""

    def remarks(self) -> list[str]:
        """What a person should know of it."""
        remarks = [f"Took these untracked files: {some_of(self.new, FILES_NAMED)}."] if self.new else []
        return remarks + self.omissions()

    def omissions(self) -> list[str]:
        omissions = []
        if self.left_out:
            omissions.append(
                f"Left out, as untracked files that may be private: {some_of(self.left_out, FILES_NAMED)}. "
                "To take one, run `git add` on it first."
            )
        if self.env_files:
            omissions.append(f"Left out, as a .env file is never taken: {some_of(self.env_files)}.")
        return omissions


def select_files(
    repository: Repository,
    head: str | None,
    belongs: Callable[[str], bool],
    check: CredentialCheck,
    named: Collection[str] = (),
) -> Selection:
    """Raises CredentialError before it writes any object. `named` are paths from the command line."""
    status, folder = Status.of(repository), repository.folder
    untracked = {path for path in status.untracked if not LITTER.intersection(path.split("/"))}
    paths = sorted(status.changed | untracked)
    ours = [path for path in paths if belongs(path)]
    env_files = [path for path in ours if is_env_file(path) and path not in status.removed]
    wanted = (path for path in ours if path in untracked and path not in env_files)
    new = [path for path in wanted if path in named or _is_usual(folder, path)]
    taken = sorted({*ours}.intersection(status.changed).difference(env_files).union(new))
    removed = status.removed.intersection(taken).difference(new)  # `git rm --cached` leaves it on disk
    from_disk = [path for path in taken if path not in removed]

    before = Snapshot.of(repository, head) if head else None
    contents = {path: b"" if path in removed else _content_of(folder / path) for path in taken}
    check.require_none(contents, before)
    return Selection(
        with_files_on_disk(repository, head, from_disk).where(lambda path: path not in removed),
        taken=from_disk,
        new=new,
        left_out=sorted({*ours}.difference(taken, env_files)),
        env_files=env_files,
        outside=sorted({*paths}.difference(ours)),
    )


def is_env_file(path: str) -> bool:
    return bool(_ENV_FILE.fullmatch(PurePosixPath(path).name.lower()))


def _content_of(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() and not file.is_symlink() else b""


def _is_usual(checkout: Path, path: str) -> bool:
    """Whether it is source code, a prompt, a tool descriptor, a dependency file or one of our own files."""
    file = PurePosixPath(path.lower())
    inner, folders = (layout.locate(path) or ("", ""))[1], set(file.parts[:-1])
    if any(part.startswith(".") for part in file.parts) and file.name != ".python-version":
        return False
    if path == layout.CONFIG or inner in (
        layout.SPEC,
        layout.GATE_SETTINGS,
        layout.EXAMPLE_TURNS,
        layout.SEALED_IDS,
    ):
        return True
    if layout.is_intent(path):
        return True
    if inner.startswith((f"{layout.CASES}/", f"{layout.HOLDOUT}/")):
        return file.suffix in CASE_SUFFIXES
    if _NAMED_AS_A_SECRET.fullmatch(file.name) and not inner.startswith((layout.FUNCTIONS, layout.TOOLS)):
        return False
    if file.suffix in SOURCE_SUFFIXES or layout.is_dependency_file(path):
        return True
    if file.suffix == ".json" and (layout.TOOLS in folders or "tool" in file.stem):
        return bool(_DESCRIBES_A_TOOL.search(_content_of(checkout / path)))
    is_named_so = bool(folders & {"prompt", "prompts"} or _NAMED_AS_A_PROMPT.fullmatch(file.stem))
    is_text = file.suffix in PROSE_SUFFIXES or (file.suffix in YAML and "prompt" in path.lower())
    return file.suffix in TEMPLATE_SUFFIXES or (is_text and is_named_so)
