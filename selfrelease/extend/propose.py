"""`propose "REQUEST"`: from a request to a candidate branch."""

import json
from dataclasses import asdict, dataclass

from selfrelease.blueprint import layout
from selfrelease.decision.policy import Intent, Kind
from selfrelease.errors import NoCandidateError
from selfrelease.evaluation.runner import Runner
from selfrelease.evaluation.session import Session
from selfrelease.extend.bench import Bench
from selfrelease.extend.integration import integrate, known_checks
from selfrelease.extend.pipeline import ITERATIONS, Accepted, Pipeline, RejectedError
from selfrelease.extend.requirement import Request, Requirement, specify
from selfrelease.extend.source import function_path
from selfrelease.model.engine import UnusableReplyError
from selfrelease.release.proposal import keep_transcript, make_candidate
from selfrelease.report.text import one_line


@dataclass(frozen=True)
class ProposedFunction:
    branch: str
    requirement: Requirement
    accepted: Accepted


def propose_function(
    session: Session, request: Request, blueprint: str | None = None, iterations: int = ITERATIONS
) -> ProposedFunction:
    project, engine = session.project, session.engine
    project.repository.require_identity()
    base, main = project.blueprint_on_main(blueprint)
    for role in ("dispatcher", "tester", "coder", "adjudicator"):
        engine.model(role)
    with Runner(session, main) as runner:
        try:
            session.progress.say("Stating the requirement")
            requirement = specify(engine, main, request)
            session.progress.say(f"{requirement.signature}: {requirement.behaviour}")
            known = known_checks(main, requirement.name, request.examples)
            accepted = Pipeline(runner, requirement, known).run(iterations)
        except (RejectedError, UnusableReplyError) as error:
            transcript = keep_transcript(project, request.name or "function", engine.take_transcript())
            raise NoCandidateError(
                f"No function was accepted. The last feedback: {one_line(str(error), 600)}",
                f"The transcript is in {transcript}. More --example calls, or a stronger model, may help.",
            ) from None
        kind = _kind(runner, requirement, accepted)

    version = integrate(main, requirement, accepted)
    scope = list(map(main.inner_path, version.snapshot.changed_from(main.snapshot)))
    if not scope:
        raise NoCandidateError(
            f"{requirement.name} on main does this already", "There is nothing to propose."
        )
    intent = Intent(kind=kind, summary=one_line(request.text, 120), scope=scope)
    notes = {
        "transcript.md": engine.take_transcript(),
        "requirement.json": json.dumps(asdict(requirement), indent=2, ensure_ascii=False) + "\n",
        **(
            {"revised-tests.md": "".join(f"- {line}\n" for line in accepted.revisions)}
            if accepted.revisions
            else {}
        ),
    }
    branch = make_candidate(project, base, version, intent, layout.slug_of(requirement.name), notes)
    return ProposedFunction(branch, requirement, accepted)


def _kind(runner: Runner, requirement: Requirement, accepted: Accepted) -> Kind:
    current = runner.judge.text(function_path(requirement.name))
    if not current:
        return "feature"
    return "refactor" if Bench(runner, requirement.name).passes(current, accepted.checks) else "fix"
