"""AgentDevel's critic: says what an agent did and whether that passes, never why or how to mend it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from pydantic import Field

from selfrelease.blueprint.cases import Case
from selfrelease.core.errors import OutageError
from selfrelease.core.keys import key_of
from selfrelease.core.text import as_text, clip
from selfrelease.llm.engine import UnusableReplyError
from selfrelease.llm.parsing import Shape
from selfrelease.llm.prompts import render
from selfrelease.runner.deployment import Run
from selfrelease.runner.environment import Environment
from selfrelease.scoring.taxonomy import as_label

MAX_STEPS = 20
MAX_STEP_CHARACTERS = 1000
MAX_TEXT_CHARACTERS = 12_000


class UnreadableFindingError(OutageError):
    pass


@dataclass(frozen=True)
class Observation:
    """All that the critic sees. No field can hold a request, a prompt or a source line."""

    rubric: str | None
    input: str
    reference: str | None
    steps: list[dict[str, str]]
    output: str | None
    error: str | None
    passed: bool | None
    """A hard scorer's result, where there is one."""

    @classmethod
    def of(
        cls,
        environment: Environment,
        case: Case,
        run: Run,
        passed: bool | None = None,
        demand: str | None = None,
    ) -> "Observation":
        """`demand` is what a hard scorer asks for, which stands in for a rubric."""

        def shown(text: str, limit: int = MAX_TEXT_CHARACTERS) -> str:
            return clip(environment.redact(text), limit)

        steps = [{kind: shown(text, MAX_STEP_CHARACTERS)} for kind, text in _steps(run)]
        if len(steps) > MAX_STEPS:
            left_out = {"steps left out": str(len(steps) - MAX_STEPS)}
            steps = [*steps[: MAX_STEPS // 2], left_out, *steps[-MAX_STEPS // 2 :]]
        return cls(
            rubric=case.fields.get("rubric") or environment.judge.settings.rubric or demand,
            input=shown(as_text(case.fields["input"]) if "input" in case.fields else case.describe_input()),
            reference=shown(as_text(case.expected)) if "expected" in case.fields else None,
            steps=steps,
            output=None if run.failure else shown(as_text(run.output)),
            error=shown(_error(run)) or None,
            passed=passed,
        )


class Finding(Shape):
    description: str
    passed: bool = Field(strict=True)
    symptom: str


def criticise(
    environment: Environment, observation: Observation, known_symptoms: Sequence[str] = ()
) -> Finding:
    """The same observation is judged once, whichever side or trial it comes from."""
    session = environment.session
    engine = session.engine

    def ask() -> bytes:
        messages = render(__package__, "critic", **asdict(observation), known_symptoms=known_symptoms)
        try:
            finding = engine.ask_for("critic", messages, Finding, lambda reply: reply)
        except UnusableReplyError as error:
            raise UnreadableFindingError(
                str(error), "Run the same command again, or give the critic another model."
            ) from None
        return finding.model_dump_json().encode()

    finding = Finding.model_validate_json(session.replay.fetch(_key(environment, observation), ask))
    passed = finding.passed if observation.passed is None else observation.passed
    symptom = "none" if passed else as_label(finding.symptom)
    return Finding(description=clip(finding.description, 500), passed=passed, symptom=symptom)


def is_judged(environment: Environment, observation: Observation) -> bool:
    return environment.session.cache.get(_key(environment, observation)) is not None


def _key(environment: Environment, observation: Observation) -> str:
    """Without the known symptoms, or each new one would make every finding stale."""
    engine = environment.session.engine
    prompt = render(__package__, "critic", **asdict(observation), known_symptoms=())
    return key_of("critic", engine.provider("critic").endpoint.url, engine.model("critic"), prompt)


def _steps(run: Run) -> list[tuple[str, str]]:
    steps = []
    for call in run.calls:
        steps += [("tool result", result) for result in call.tool_results]
        if call.status != 200:
            steps.append(("model error", f"status {call.status}"))
        if call.reply and call.reply != run.output:
            steps.append(("model reply", call.reply))
        steps += [("tool call", f"{each.name}({each.arguments})") for each in call.tool_calls]
    return steps


def _error(run: Run) -> str:
    """Syntax errors and failed assertions quote source lines, and a provider's refusal may quote a prompt."""
    if run.failure is None:
        return ""
    if run.failure.kind == "load":
        return "the agent did not start"
    if run.failure.kind == "test":
        return "a test failed"
    if any(call.status != 200 for call in run.calls):
        return "a model call was refused"
    return run.failure.message
