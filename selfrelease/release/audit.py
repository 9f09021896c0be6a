"""The branch selfrelease/audit: one commit a decision, with the candidate as its second parent."""

from selfrelease.blueprint import layout
from selfrelease.decision.verdict import Verdict
from selfrelease.git.diffs import diff
from selfrelease.git.objects import store_files, write_commit, write_tree
from selfrelease.git.refs import RefUpdate
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import Snapshot
from selfrelease.model.trace import clip
from selfrelease.release import record
from selfrelease.release.candidate import AUDIT_BRANCH, Candidate
from selfrelease.release.messages import audit_message

MAX_DIFF_CHARACTERS = 500_000


def append_record(candidate: Candidate, verdict: Verdict) -> RefUpdate:
    """Writes the commit. The branch has it once the update is applied."""
    repository = candidate.project.repository
    change = clip(
        diff(repository, candidate.base, candidate.tree, leaving_out=layout.NOTES_GLOB), MAX_DIFF_CHARACTERS
    )
    files = store_files(repository, {**record.files_of(verdict), record.DIFF: change.encode()})
    return append(repository, files | _declarations(candidate), audit_message(verdict), [candidate.commit])


def append(repository: Repository, files: Snapshot, message: str, keeps_alive: list[str]) -> RefUpdate:
    tip = repository.branch_tip(AUDIT_BRANCH)
    parent = tip or _published_tip(repository) or _empty_root(repository)
    commit = write_commit(repository, write_tree(files), [parent, *keeps_alive], message)
    return RefUpdate(f"refs/heads/{AUDIT_BRANCH}", tip, commit)


def tip_of(repository: Repository) -> str | None:
    return repository.branch_tip(AUDIT_BRANCH) or _published_tip(repository)


def _published_tip(repository: Repository) -> str | None:
    """In a clone, the trail goes on from the remote's."""
    tips = {
        name: tip
        for name, tip in repository.refs("refs/remotes/").items()
        if name.endswith(f"/{AUDIT_BRANCH}")
    }
    return tips.get(f"origin/{AUDIT_BRANCH}") or next(iter(tips.values()), None)


def _empty_root(repository: Repository) -> str:
    """Without it, the first candidate would be a first parent, and its commits would pass for records."""
    return write_commit(repository, write_tree(Snapshot(repository, {})), [], "Start the audit trail\n")


def _declarations(candidate: Candidate) -> Snapshot:
    """The intent, and whatever the proposer left beside it."""
    entries = {}
    if candidate.intent_path:
        folder = layout.notes_folder(candidate.intent_path)
        entries[record.INTENT] = candidate.after.entries[candidate.intent_path]
        for path, entry in candidate.after.under(folder).entries.items():
            entries[record.NOTES + path.removeprefix(folder)] = entry
    return Snapshot(candidate.project.repository, entries)
