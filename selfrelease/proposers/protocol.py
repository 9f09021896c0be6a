"""What every proposer does: evidence in, a change with an intent out. The gate alone decides on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.decision.policy import Intent
from selfrelease.proposers.workspace import Workspace
from selfrelease.release.proposal import make_candidate, notes_to_commit


@dataclass(frozen=True)
class Evidence:
    workspace: Workspace
    brief: str
    """The task and what is known about it, in Markdown."""
    intent: Intent
    """What the candidate declares, unless the proposer can say it better."""


@dataclass(frozen=True)
class Proposal:
    version: Blueprint
    intent: Intent
    cause: str = ""
    """The proposer's account of why main fails."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """Files that travel with the candidate, by name. They may quote live data."""


class Proposer(Protocol):
    def propose(self, evidence: Evidence) -> Proposal:
        """Moves no ref. Raises NoCandidateError or UnusableReplyError if it has no change to offer."""


def submit(
    workspace: Workspace, proposal: Proposal, slug: str, public_notes: Mapping[str, str] | None = None
) -> str:
    """Makes the candidate's branch, and gives its name. `public_notes` never hold live data."""
    session, main, version = workspace.session, workspace.main, proposal.version
    scope = list(map(main.inner_path, version.snapshot.changed_from(main.snapshot)))
    notes = dict(proposal.notes)
    if transcript := session.engine.take_transcript().strip():
        notes["transcript.md"] = transcript + "\n"
    notes = notes_to_commit(session, main, notes) | dict(public_notes or {})
    intent = proposal.intent.model_copy(update={"scope": scope})
    return make_candidate(session.project, workspace.base, version, intent, slug, notes)
