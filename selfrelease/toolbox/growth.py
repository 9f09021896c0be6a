"""Grows a missing tool: proposes it, lets a person look if they asked to, and gates it."""

from collections.abc import Callable
from dataclasses import dataclass

from selfrelease.core.errors import NoCandidateError, OutageError
from selfrelease.decision.verdict import Verdict
from selfrelease.proposers.selfevolve.propose import ProposedFunction
from selfrelease.release.candidate import Candidate
from selfrelease.release.gate import gate_unless_declined
from selfrelease.runner.session import Session

Review = Callable[[ProposedFunction], str | None]
"""Gives None to have the function gated, or why it is declined."""


@dataclass(frozen=True)
class Growth:
    review: Review | None = None

    def release(self, session: Session, proposed: ProposedFunction) -> Verdict:
        """Gives a promotion, or raises."""
        candidate = Candidate.pin(session.project, proposed.branch)
        objection = self.review(proposed) if self.review else None
        verdict = gate_unless_declined(session, candidate, objection)
        if verdict.outcome == "promote":
            session.progress.say(f"Released {proposed.requirement.name} in {', '.join(verdict.releases)}")
            return verdict
        why = " ".join(f"{reason.code}: {reason.message}" for reason in verdict.reasons)
        problem = f"{proposed.requirement.name} was not released, so there is no result. {why}"
        if verdict.outcome == "hold":
            raise OutageError(problem, f"Then run `selfrelease gate {proposed.branch}`, and ask again.")
        raise NoCandidateError(problem, f"`selfrelease show {proposed.branch}` has the record.")
