"""`--proposer COMMAND`: a coding agent, or any other program, edits a copy of the repository."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from selfrelease.blueprint import layout
from selfrelease.blueprint.yaml_files import load_yaml
from selfrelease.core.errors import InputError, NoCandidateError
from selfrelease.core.text import clip, some_of
from selfrelease.decision.policy import Intent
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import EXECUTABLE, FILE, SYMLINK, Contents, write_contents
from selfrelease.llm.prompts import render
from selfrelease.proposers.protocol import Evidence, Proposal
from selfrelease.proposers.workspace import Workspace, judges
from selfrelease.release.proposal import keep_transcript
from selfrelease.report.text import one_line
from selfrelease.runner.live_data import printable
from selfrelease.runner.runtime import backend_of
from selfrelease.sandbox.host_command import run_on_host

TIMEOUT_SECONDS = 3600
_LEAD_TO_THE_CHECKOUT = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "OLDPWD")
_IDENTITY = {
    f"GIT_{who}_{what}": "selfrelease" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
}


@dataclass(frozen=True)
class Command:
    line: str
    """For `sh -c`."""
    seconds: int = TIMEOUT_SECONDS

    def __post_init__(self) -> None:
        if not self.line.strip():
            raise InputError("--proposer is empty", "Give the command in quotes, or leave the option out.")

    def propose(self, evidence: Evidence) -> Proposal:
        workspace, session = evidence.workspace, evidence.workspace.session
        given = workspace.visibility.other_files() | workspace.files
        with tempfile.TemporaryDirectory(prefix="selfrelease-", ignore_cleanup_errors=True) as name:
            folder = Path(name).resolve()
            copy = folder / "repository"
            _prepare(copy, given, session.project.main_branch)
            ending, output = self._run(evidence, folder, copy)
            edits = _edits_in(copy, given, Repository.create(folder / "listing", "main"))
        files = (
            f"--- {path} ---\n{file[1].decode(errors='replace')}" for path, file in edits.items() if file
        )
        log = keep_transcript(session, "proposer", "\n\n".join([output, *files]))
        try:
            if ending:
                last = printable(workspace.main, one_line(clip(session.scrubber.mask(output)[-300:])))
                raise ValueError(f"It {ending}." + (f" Its output ends: {last}" if last else ""))
            return _proposal(evidence, edits)
        except ValueError as error:
            raise NoCandidateError(
                f"The proposer made no candidate. {error}", f"Its output and its edits are in {log}."
            ) from None

    def _run(self, evidence: Evidence, folder: Path, copy: Path) -> tuple[str | None, str]:
        workspace, session = evidence.workspace, evidence.workspace.session
        [brief] = render(
            __package__, "command", evidence=evidence, main=workspace.main, scope=workspace.scope
        )
        (folder / "brief.md").write_text(session.scrubber.mask(brief["content"]) + "\n", errors="replace")
        (folder / "tmp").mkdir()
        variables = {name: value for name, value in os.environ.items() if name not in _LEAD_TO_THE_CHECKOUT}
        places = {
            "PWD": "repository",
            "SELFRELEASE_BRIEF": "brief.md",
            "SELFRELEASE_CACHE": "cache",
            "TMPDIR": "tmp",
        }
        variables |= {name: str(folder / place) for name, place in places.items()}
        session.progress.say("Running the proposer")
        backend = backend_of(session, workspace.main)
        return run_on_host(self.line, copy, variables, backend, session.private_folders, self.seconds)


def _prepare(copy: Path, files: Contents, branch: str) -> None:
    """One commit is all its history, so that no earlier version of a case can be dug up."""
    repository = Repository.create(copy, branch, _IDENTITY)
    write_contents(files, copy)
    repository.run("add", "--all", "--force")
    tree = repository.text("write-tree")
    repository.run("update-ref", "HEAD", repository.text("commit-tree", "--no-gpg-sign", "-m", "Start", tree))


def _edits_in(copy: Path, given: Contents, lister: Repository) -> dict[str, tuple[str, bytes] | None]:
    """Each file that differs, or None for one that is gone. What the copy's .git says by now is ignored."""
    flags = ("-z", "--others", "--exclude-standard", "--exclude=__pycache__")
    listing = lister.run(f"--work-tree={copy}", "ls-files", *flags) if copy.is_dir() else b""
    found = {path: _file_at(copy / path) for path in {*given, *os.fsdecode(listing).split("\0")[:-1]}}
    return {path: file for path, file in sorted(found.items()) if file != given.get(path)}


def _file_at(path: Path) -> tuple[str, bytes] | None:
    if path.parent.resolve() != path.parent:  # a folder has become a link, perhaps to one that is hidden
        return None
    if path.is_symlink():
        return SYMLINK, os.fsencode(path.readlink())
    return (
        (EXECUTABLE if path.stat().st_mode & 0o100 else FILE, path.read_bytes()) if path.is_file() else None
    )


def _proposal(evidence: Evidence, edits: Mapping[str, tuple[str, bytes] | None]) -> Proposal:
    workspace, main = evidence.workspace, evidence.workspace.main
    intents = {path: file[1] for path, file in edits.items() if file and layout.is_intent(path)}
    if refused := [path for path in edits if judges(path) and path not in intents]:
        raise ValueError(f"It edited what judges the blueprint, which is refused: {some_of(refused, 5)}.")
    left_out = [path for path in edits if path not in intents and workspace.is_foreign(path)]
    for path, file in sorted(edits.items(), key=lambda edit: edit[1] is not None):  # deletions make room
        if path in intents or path in left_out:
            continue
        if file is None:
            workspace.remove(path)
        else:
            workspace.write(path, file[1], file[0])
    if left_out:
        workspace.session.progress.say(f"Left out, as no part of {main.name}: {some_of(left_out, 5)}.")
    intent = _declared(workspace, intents) if intents else evidence.intent
    return Proposal(workspace.finished(), intent)


def _declared(workspace: Workspace, intents: Mapping[str, bytes]) -> Intent:
    if len(intents) > 1:
        raise ValueError(f"It wrote more than one intent: {some_of(intents)}.")
    [(path, content)] = intents.items()
    try:
        workspace.session.credentials.require_none(intents)
        intent = load_yaml(path, content).as_(Intent)
    except InputError as error:
        raise ValueError(str(error)) from None
    workspace.screen.check(content.decode(errors="replace"))
    return intent
