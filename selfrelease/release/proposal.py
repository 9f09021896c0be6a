"""Makes a candidate branch, without moving main or touching the checkout."""

import hashlib
import itertools
import json
import time
from collections.abc import Mapping
from pathlib import Path

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.credential_check import CredentialError
from selfrelease.blueprint.layout import CANDIDATE_PREFIX
from selfrelease.blueprint.project import Project, blueprint_names, choose_blueprint
from selfrelease.blueprint.working_copy import WorkingCopy
from selfrelease.blueprint.yaml_files import dump_yaml
from selfrelease.core.errors import InputError
from selfrelease.core.text import some_of
from selfrelease.decision.policy import Intent
from selfrelease.git.objects import store_files, write_commit, write_tree
from selfrelease.git.refs import RefsRefusedError, RefUpdate, update_refs
from selfrelease.git.snapshot import Snapshot, is_within
from selfrelease.report.text import one_line
from selfrelease.runner.session import Session

WITHHELD = "withheld.json"


def make_candidate(
    project: Project,
    parent: str,
    version: Blueprint,
    intent: Intent,
    slug: str,
    notes: Mapping[str, str] | None = None,
) -> str:
    """Commits `version`, with its intent and notes, on top of `parent`. Gives the new branch."""
    repository = project.repository
    on_main = project.main_files()
    declaration = dump_yaml(intent.model_dump(exclude_defaults=True))
    taken = repository.refs(f"refs/heads/{CANDIDATE_PREFIX}")
    for name in itertools.chain([slug], (f"{slug}-{number}" for number in itertools.count(2))):
        intent_path = version.path(f"{layout.INTENTS}/{name}.yaml")
        # The gate finds the intent by the diff, so one that main has word for word would not count.
        repeated = intent_path in on_main and on_main.read(intent_path) == declaration
        if not repeated and not any(is_within(branch, name) for branch in taken):
            break
    folder = layout.notes_folder(intent_path)
    files = {f"{folder}/{path}": text.encode(errors="replace") for path, text in (notes or {}).items()}
    version.credential_check.require_none({"message": intent.summary.encode(errors="replace")})
    version.credential_check.require_none({intent_path: declaration, **files})
    tree = version.snapshot.where(lambda path: not is_within(path, folder))
    tree |= store_files(repository, {intent_path: declaration, **files})
    message = f"Propose {intent.kind}: {one_line(intent.summary, 200)}\n"
    commit = write_commit(repository, write_tree(tree), [parent], message)
    branch = CANDIDATE_PREFIX + name
    try:
        update_refs(repository, [RefUpdate(f"refs/heads/{branch}", None, commit)], "selfrelease: propose")
    except RefsRefusedError as error:
        raise InputError(
            f"git would not make {branch}: {error}", f"Give the commit a branch yourself: it is {commit}."
        ) from None
    return branch


def from_worktree(project: Project, edits: WorkingCopy, intent: Intent, blueprint: str | None) -> str:
    """A person's edits, and any commits that the checkout has beyond main, as a candidate."""
    repository = project.repository
    repository.require_identity()
    edits.check.require_none({"message": intent.summary.encode(errors="replace")})
    fork = repository.optional_text("merge-base", project.main_tip(), edits.head) or project.main_tip()
    before, on_disk = Snapshot.of(repository, fork), edits.files.snapshot
    if alarms := edits.check.in_commits(edits.head, fork):
        raise CredentialError(alarms)
    # The new intent takes the place of any that the checkout has.
    proposed = on_disk.where(lambda path: not layout.is_intent(path)) | before.where(layout.is_intent)
    changed = proposed.changed_from(before)
    if not changed:
        outside = edits.files.outside
        unowned = f"No blueprint owns {some_of(outside)}: use --scope, or `include` in evals/gate.yaml."
        fixes = " ".join([*edits.files.omissions(), *([unowned] if outside else [])])
        raise InputError("There are no edits to propose", fixes or "Change a file of a blueprint first.")
    both = before | proposed
    touched = [name for name in blueprint_names(both) if any(map(Blueprint(name, both).owns, changed))]
    name = touched[0] if len(touched) == 1 and blueprint is None else choose_blueprint(both, blueprint)
    version = Blueprint(name, proposed)
    version.validate()
    return make_candidate(project, edits.head, version, intent, layout.slug_of(intent.summary))


def notes_to_commit(session: Session, main: Blueprint, notes: Mapping[str, str]) -> dict[str, str]:
    """A proposer's notes, scrubbed. Those that may quote live data stay in this clone, and leave a hash."""
    scrubbed = {path: session.scrubber.scrub(text) for path, text in notes.items()}
    if not main.is_private:
        return scrubbed
    hashes = {
        path: hashlib.sha256(text.encode(errors="replace")).hexdigest() for path, text in scrubbed.items()
    }
    for path, text in scrubbed.items():
        _keep_locally(session.project.state_folder / "notes" / hashes[path], text)
    return {WITHHELD: json.dumps(hashes, indent=1) + "\n"}


def keep_transcript(session: Session, name: str, transcript: str) -> Path:
    """Saves the transcript of an attempt that made no branch for it to travel on."""
    file_name = f"{time.strftime('%Y%m%d-%H%M%S')}-{layout.slug_of(name)}.md"
    path = session.project.state_folder / "transcripts" / file_name
    _keep_locally(path, session.scrubber.scrub(transcript))
    return path


def _keep_locally(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", errors="replace")
