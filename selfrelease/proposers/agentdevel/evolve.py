"""`evolve`: propose, gate, repeat, on one line of releases. All of its state is in git."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from selfrelease.core.errors import BudgetError, NoCandidateError, OutageError
from selfrelease.proposers.agentdevel.attempts import Attempt, EarlierAttempts, PlanNote
from selfrelease.proposers.agentdevel.propose import NothingFailsError, Task, propose_fix
from selfrelease.proposers.agentdevel.stopping import Stop, stop_signal
from selfrelease.release.candidate import Candidate
from selfrelease.release.gate import gate_unless_declined
from selfrelease.runner.session import Session

ROUNDS = 8
PAUSES = ("hold", "budget", "review")
"""The stops from which the same command goes on."""

Review = Callable[[Candidate, PlanNote], str | None]
"""Gives None to have the candidate gated, or why it is declined. It may raise UnreviewedError."""


class UnreviewedError(Exception):
    """Nobody has answered yet."""


@dataclass
class Evolution:
    session: Session
    task: Task
    on_round: Callable[[Attempt], None] = lambda attempt: None
    review: Review | None = None
    rounds: list[Attempt] = field(default_factory=list)
    """With those of an earlier command that this one resumes."""
    resumed: int = 0

    @property
    def releases(self) -> list[str]:
        return [tag for attempt in self.rounds for tag in attempt.verdict.releases]

    def run(self) -> Stop:
        project, mask = self.session.project, self.session.scrubber.mask
        name = project.blueprint_on_main(self.task.blueprint)[1].name
        self._resume(EarlierAttempts(project, name).latest_run())
        while (stop := stop_signal(self.rounds, self.task.attempts)) is None:
            try:
                attempt = self._round(name)
            except NoCandidateError as error:
                is_done = isinstance(error, NothingFailsError)
                return Stop("nothing-fails" if is_done else "no-candidate", mask(str(error)))
            except OutageError as error:
                return Stop("budget" if isinstance(error, BudgetError) else "hold", mask(str(error)))
            except UnreviewedError as error:
                return Stop("review", str(error))
            self.on_round(attempt)
            if attempt.verdict.outcome == "hold":
                reason = attempt.verdict.reasons[0]
                return Stop("budget" if reason.code == "budget" else "hold", reason.message)
            self.rounds.append(attempt)
        return stop

    def _resume(self, earlier: list[Attempt]) -> None:
        if earlier and not stop_signal(earlier, min(earlier[-1].verdict.intent.attempts, self.task.attempts)):
            self.session.progress.say(f"Resuming after round {earlier[-1].plan.round}")
            self.rounds, self.resumed = earlier, len(earlier)

    def _round(self, name: str) -> Attempt:
        project = self.session.project
        number = (self.rounds[-1].plan.round or 0) + 1 if self.rounds else 1
        branch, plan = EarlierAttempts(project, name).waiting() or propose_fix(
            self.session, self.task, number
        )
        candidate = Candidate.pin(project, branch)
        objection = self.review(candidate, plan) if self.review else None
        verdict = gate_unless_declined(self.session, candidate, objection)
        return Attempt(name, plan, verdict.published() if os.environ.get("GITHUB_ACTIONS") else verdict)
