"""`propose "REQUEST"`: from a request to a candidate branch."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from selfrelease.blueprint import layout
from selfrelease.blueprint.functions import function_path
from selfrelease.core.errors import NoCandidateError
from selfrelease.decision.policy import Intent
from selfrelease.llm.engine import UnusableReplyError
from selfrelease.proposers.protocol import Evidence, Proposer, submit
from selfrelease.proposers.selfevolve.bench import Bench
from selfrelease.proposers.selfevolve.checks import Check
from selfrelease.proposers.selfevolve.integration import known_checks, with_tests
from selfrelease.proposers.selfevolve.packages import require_packages
from selfrelease.proposers.selfevolve.pipeline import ITERATIONS, Accepted, Pipeline, RejectedError
from selfrelease.proposers.selfevolve.requirement import Request, Requirement, specify
from selfrelease.proposers.workspace import Workspace
from selfrelease.release.proposal import keep_transcript
from selfrelease.report.text import one_line
from selfrelease.runner.harness import Harness
from selfrelease.runner.live_data import printable
from selfrelease.runner.session import Session
from selfrelease.runner.suite import Suite


@dataclass(frozen=True)
class ProposedFunction:
    branch: str
    requirement: Requirement
    accepted: Accepted


@dataclass(frozen=True)
class Context:
    """Main, pinned, with all that writing a function against it needs."""

    harness: Harness
    workspace: Workspace

    def propose(
        self,
        requirement: Requirement,
        known: Sequence[Check] = (),
        iterations: int = ITERATIONS,
        indispensable: Collection[str] = (),
        unrecorded: Sequence[Check] = (),
    ) -> ProposedFunction:
        """The function must also pass the `unrecorded` checks, which no role sees and no file holds."""
        workspace, session = self.workspace, self.workspace.session
        session.progress.say(f"{requirement.signature}: {requirement.behaviour}")
        require_packages(workspace, requirement.request, requirement.packages)
        pipeline = Pipeline(self.harness, workspace, requirement, known, iterations, indispensable)
        proposal = pipeline.propose(_evidence(workspace, requirement.request))
        _require_passing(pipeline.bench, pipeline.accepted.source, unrecorded)
        branch = submit(workspace, proposal, layout.slug_of(requirement.name))
        return ProposedFunction(branch, requirement, pipeline.accepted)


@contextlib.contextmanager
def context_for(session: Session, blueprint: str | None, topic: str) -> Iterator[Context]:
    """If nothing comes of it, the transcript is kept under the name of the topic."""
    engine = session.engine
    for role in ("dispatcher", "tester", "coder", "adjudicator"):
        engine.model(role)
    engine.take_transcript()  # what went before may hold a user's input, and is no part of the candidate
    with _on_main(session, blueprint) as context:
        try:
            yield context
        except (RejectedError, UnusableReplyError) as error:
            transcript = keep_transcript(session, topic, engine.take_transcript())
            feedback = printable(context.workspace.main, one_line(str(error), 600))
            raise NoCandidateError(
                f"No function was accepted. The last feedback: {feedback}",
                f"The transcript is in {transcript}. More --example calls, or a stronger model, may help.",
            ) from None


def propose_function(
    session: Session, request: Request, blueprint: str | None = None, iterations: int = ITERATIONS
) -> ProposedFunction:
    session.credentials.require_none(request.as_files())
    with context_for(session, blueprint, request.name or "function") as context:
        main = context.workspace.main
        session.readable.require(main, [main.path(function_path(request.name))] if request.name else [])
        session.progress.say("Stating the requirement")
        requirement = specify(context.workspace, request)
        return context.propose(
            requirement, known_checks(main, requirement.name, request.examples), iterations
        )


def delegate_request(
    session: Session, request: Request, blueprint: str | None, proposer: Proposer, scope: Sequence[str] = ()
) -> str:
    """Another proposer does what is asked, and the user's examples become its cases. Gives the branch."""
    session.credentials.require_none(request.as_files())
    with _on_main(session, blueprint, scope) as context:
        workspace, name = context.workspace, request.name
    known = known_checks(workspace.main, name, request.examples) if name and request.examples else []
    place = f"`{workspace.main.path(function_path(name or ''))}`"
    lines = [
        f"Write it as `{name}`, in {place}. A tool also needs an OpenAI descriptor in `tools/{name}.json`."
    ]
    lines += [f"It must pass: `{example}`" for example in request.examples]
    proposal = proposer.propose(_evidence(workspace, request.text, *(lines if name else [])))
    if name and known:
        with Harness(session, workspace.main) as harness:
            _require_passing(
                Bench(harness, workspace, name), proposal.version.text(function_path(name)), request.examples
            )
        proposal = replace(proposal, version=with_tests(proposal.version, name, known))
    return submit(workspace, proposal, layout.slug_of(name or proposal.intent.summary))


@contextlib.contextmanager
def _on_main(session: Session, blueprint: str | None, scope: Sequence[str] = ()) -> Iterator[Context]:
    session.project.repository.require_identity()
    base, main = session.project.blueprint_on_main(blueprint)
    with Harness(session, main) as harness:
        yield Context(
            harness, Workspace(session, base, main, Suite.of(main, [harness.runner(main)]).cases, scope)
        )


def _require_passing(bench: Bench, source: str, examples: Sequence[Check]) -> None:
    if failed := bench.report([result for result in bench.run(source, examples) if not result.passed]):
        raise NoCandidateError(
            f"The code fails an example. {printable(bench.workspace.main, one_line(failed[0]))}"
        )


def _evidence(workspace: Workspace, request: str, *details: str) -> Evidence:
    brief = "\n\n".join(["# The task", request, *details])
    return Evidence(workspace, brief, Intent(kind="feature", summary=one_line(request, 120)))
