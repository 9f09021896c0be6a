"""Writes a decision to the audit trail."""

import tempfile
from pathlib import Path

from selfrelease.audit import record
from selfrelease.audit.messages import audit_message
from selfrelease.audit.trail import append
from selfrelease.blueprint import layout
from selfrelease.decision.verdict import Verdict
from selfrelease.git.objects import store_folder
from selfrelease.git.refs import RefUpdate
from selfrelease.git.snapshot import Snapshot
from selfrelease.release.candidate import Candidate


def append_record(candidate: Candidate, verdict: Verdict) -> RefUpdate:
    """Writes the commit. The branch has it once the update is applied."""
    project = candidate.project
    with tempfile.TemporaryDirectory(prefix="selfrelease-record-") as folder:
        record.write(verdict, Path(folder))
        files = store_folder(project.repository, Path(folder)) | _declarations(candidate)
    message = audit_message(verdict, candidate.before, candidate.after)
    return append(project, files, message, [candidate.commit])


def _declarations(candidate: Candidate) -> Snapshot:
    """The intent, and whatever the proposer left beside it."""
    entries = {}
    if candidate.intent_path:
        folder = layout.notes_folder(candidate.intent_path)
        entries[record.INTENT] = candidate.after.entries[candidate.intent_path]
        for path, entry in candidate.after.under(folder).entries.items():
            entries[record.NOTES + path.removeprefix(folder)] = entry
    return Snapshot(candidate.project.repository, entries)
