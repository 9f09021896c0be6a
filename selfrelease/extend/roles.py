"""The tester, the coder and the adjudicators: each a prompt file and a fresh call."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.extend.bench import Trial
from selfrelease.extend.checks import FORMS, Check
from selfrelease.extend.requirement import Requirement
from selfrelease.extend.resources import Resources
from selfrelease.extend.source import function_path, module_from, refuse_cycle
from selfrelease.model.engine import Engine
from selfrelease.model.parsing import Shape
from selfrelease.model.prompts import Messages, render

MAX_TESTS_A_CALL = 5
MAX_TRIALS_SHOWN = 12


@dataclass(frozen=True)
class Feedback:
    source: str
    message: str


class _Tests(Shape):
    tests: list[str] = Field(json_schema_extra={"minItems": 1, "maxItems": MAX_TESTS_A_CALL})


class _Review(Shape):
    verdict: Literal["accept", "reject"]
    feedback: str


class Roles:
    def __init__(
        self, engine: Engine, blueprint: Blueprint, requirement: Requirement, examples: Sequence[Check]
    ) -> None:
        self._engine, self._blueprint, self._requirement, self._examples = (
            engine,
            blueprint,
            requirement,
            examples,
        )
        self._resources = Resources.of(blueprint, requirement.request, leaving_out=requirement.name)
        self._current = blueprint.text(function_path(requirement.name))

    def write_tests(self, feedback: str | None = None) -> list[Check]:
        """From the requirement alone: the tester has not seen any code."""
        return self._tests(self._prompt("tester", feedback=feedback))

    def write_unit_tests(self, source: str) -> list[Check]:
        return self._tests(self._prompt("unit_tester", source=source))

    def write_code(self, tests: Sequence[Check], feedback: Feedback | None, temperature: float) -> str:
        def parse(reply: str) -> str:
            source = module_from(reply, self._requirement.name)
            refuse_cycle(self._blueprint, self._requirement.name, source)
            return source

        messages = self._prompt("coder", tests=tests, feedback=feedback, current=self._current)
        return self._engine.ask("coder", messages, parse, temperature=temperature, max_tokens=2000)

    def objection(
        self, stage: Literal["intermediate", "final"], source: str, trials: Sequence[Trial]
    ) -> str | None:
        """None where the adjudicator accepts. Failing tests are an objection whatever it says."""
        shown = [
            trial.describe() for trial in sorted(trials, key=lambda trial: trial.passed)[:MAX_TRIALS_SHOWN]
        ]
        failures = [line for line in shown if line.startswith("FAIL")]
        messages = self._prompt(f"{stage}_adjudicator", source=source, results=shown, failed=bool(failures))
        review = self._engine.ask_for("adjudicator", messages, _Review, lambda reply: reply, max_tokens=400)
        if review.verdict == "accept":
            return "\n".join(failures) or None
        return "\n".join([*failures, review.feedback.strip() or "The adjudicator rejected it."])

    def _tests(self, messages: Messages) -> list[Check]:
        def accept(reply: _Tests) -> list[Check]:
            checks = []
            for line in reply.tests:
                with contextlib.suppress(ValueError):
                    checks.append(Check.parse(line, "model"))
            if usable := [check for check in checks if self._requirement.accepts(check)]:
                return usable
            raise ValueError(f"Each test must be {FORMS.format(name=self._requirement.name)}.")

        return self._engine.ask_for("tester", messages, _Tests, accept, max_tokens=800)

    def _prompt(self, name: str, **values: object) -> Messages:
        shared = {"requirement": self._requirement, "examples": self._examples, "resources": self._resources}
        return render(__package__, name, **shared, **values)
