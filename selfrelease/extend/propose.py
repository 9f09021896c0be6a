"""`propose "REQUEST"`: from a request to a candidate branch."""

import contextlib
import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass

from selfrelease.blueprint import layout
from selfrelease.blueprint.functions import function_path
from selfrelease.core.errors import NoCandidateError
from selfrelease.decision.policy import Intent, Kind
from selfrelease.extend.bench import Bench
from selfrelease.extend.checks import Check
from selfrelease.extend.integration import integrate, known_checks
from selfrelease.extend.pipeline import ITERATIONS, Accepted, Pipeline, RejectedError
from selfrelease.extend.requirement import Request, Requirement, specify
from selfrelease.llm.engine import UnusableReplyError
from selfrelease.release.proposal import keep_transcript, make_candidate, notes_to_commit
from selfrelease.report.text import one_line
from selfrelease.runner.harness import Harness
from selfrelease.runner.live_data import printable
from selfrelease.runner.session import Session


@dataclass(frozen=True)
class ProposedFunction:
    branch: str
    requirement: Requirement
    accepted: Accepted


@dataclass(frozen=True)
class Context:
    """Main, pinned, with all that writing a function against it needs."""

    harness: Harness
    base: str

    def propose(
        self,
        requirement: Requirement,
        known: Sequence[Check] = (),
        iterations: int = ITERATIONS,
        indispensable: Collection[str] = (),
        unrecorded: Sequence[Check] = (),
    ) -> ProposedFunction:
        """The function must also pass the `unrecorded` checks, which no role sees and no file holds."""
        session, main = self.harness.session, self.harness.evals
        session.progress.say(f"{requirement.signature}: {requirement.behaviour}")
        accepted = Pipeline(self.harness, requirement, known, indispensable).run(iterations)
        tried = Bench(self.harness, requirement.name).run(accepted.source, unrecorded)
        if failed := [result.describe(session.scrubber) for result in tried if not result.passed]:
            raise RejectedError(failed[0])
        version = integrate(main, requirement, accepted)
        scope = list(map(main.inner_path, version.snapshot.changed_from(main.snapshot)))
        if not scope:
            raise NoCandidateError(
                f"{requirement.name} on main does this already", "There is nothing to propose."
            )
        intent = Intent(
            kind=self._kind(requirement, accepted), summary=one_line(requirement.request, 120), scope=scope
        )
        notes = {
            "transcript.md": session.engine.take_transcript(),
            "requirement.json": json.dumps(asdict(requirement), indent=2, ensure_ascii=False) + "\n",
            "coverage.json": json.dumps(asdict(accepted.coverage), indent=2, ensure_ascii=False) + "\n",
        }
        if accepted.revisions:
            notes["revised-tests.md"] = "".join(f"- {line}\n" for line in accepted.revisions)
        slug, notes = layout.slug_of(requirement.name), notes_to_commit(session, main, notes)
        return ProposedFunction(
            make_candidate(session.project, self.base, version, intent, slug, notes), requirement, accepted
        )

    def _kind(self, requirement: Requirement, accepted: Accepted) -> Kind:
        current = self.harness.evals.text(function_path(requirement.name))
        if not current:
            return "feature"
        return "refactor" if Bench(self.harness, requirement.name).passes(current, accepted.checks) else "fix"


@contextlib.contextmanager
def context_for(session: Session, blueprint: str | None, topic: str) -> Iterator[Context]:
    """If nothing comes of it, the transcript is kept under the name of the topic."""
    project, engine = session.project, session.engine
    project.repository.require_identity()
    base, main = project.blueprint_on_main(blueprint)
    for role in ("dispatcher", "tester", "coder", "adjudicator"):
        engine.model(role)
    engine.take_transcript()  # what went before may hold a user's input, and is no part of the candidate
    with Harness(session, main) as harness:
        try:
            yield Context(harness, base)
        except (RejectedError, UnusableReplyError) as error:
            transcript = keep_transcript(session, topic, engine.take_transcript())
            raise NoCandidateError(
                f"No function was accepted. The last feedback: {printable(main, one_line(str(error), 600))}",
                f"The transcript is in {transcript}. More --example calls, or a stronger model, may help.",
            ) from None


def propose_function(
    session: Session, request: Request, blueprint: str | None = None, iterations: int = ITERATIONS
) -> ProposedFunction:
    session.credentials.require_none(request.as_files())
    with context_for(session, blueprint, request.name or "function") as context:
        main = context.harness.evals
        session.readable.require(main, [main.path(function_path(request.name))] if request.name else [])
        session.progress.say("Stating the requirement")
        requirement = specify(session, main, request)
        return context.propose(
            requirement, known_checks(main, requirement.name, request.examples), iterations
        )
