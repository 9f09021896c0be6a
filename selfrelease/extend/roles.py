"""The tester, the coder and the adjudicators: each a prompt file and a fresh call."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from selfrelease.blueprint.functions import function_path, import_cycle
from selfrelease.extend.checks import FORMS, Check
from selfrelease.extend.imports import misplaced_imports, with_imports
from selfrelease.extend.requirement import Requirement
from selfrelease.extend.resources import Resources
from selfrelease.extend.source import module_from, refuse_hard_coding
from selfrelease.extend.written_tests import Test, tests_from, text_of
from selfrelease.improve.screen import Screen
from selfrelease.llm.engine import UnusableReplyError
from selfrelease.llm.parsing import Shape
from selfrelease.llm.prompts import Messages, render
from selfrelease.runner.harness import Harness
from selfrelease.runner.live_data import LiveData

MAX_TESTS_A_CALL = 5


@dataclass(frozen=True)
class Feedback:
    source: str
    message: str


class _Tests(Shape):
    tests: list[str] = Field(json_schema_extra={"minItems": 1, "maxItems": MAX_TESTS_A_CALL})


class _Outcome(Shape):
    outcome: str


class _Review(Shape):
    verdict: Literal["accept", "reject"]
    feedback: str


class Roles:
    def __init__(
        self, harness: Harness, requirement: Requirement, examples: Sequence[Check], live: LiveData
    ) -> None:
        """`live` is what the code and the tests must not quote."""
        session, blueprint = harness.session, harness.evals
        session.readable.require(blueprint, [blueprint.path(function_path(requirement.name))])
        self._engine, self._blueprint, self._screen = (
            session.engine,
            blueprint,
            Screen(session.scrubber, live),
        )
        self._requirement, self._examples = requirement, examples
        topic = f"{requirement.request} {requirement.signature}"
        self._resources = Resources.of(session, blueprint, topic, requirement.name)
        self._current = blueprint.text(function_path(requirement.name))

    def write_tests(self, feedback: str | None = None) -> list[Test]:
        """From the requirement alone: the tester has not seen any code."""
        return self._tests("tester", feedback=feedback, source=None, missed=[])

    def write_unit_tests(self, source: str, missed: Sequence[str]) -> list[Test]:
        return self._tests("unit_tester", feedback=None, source=source, missed=missed)

    def foresee(self, call: str) -> Check:
        """What a call that fails now ought to give. A model that is shown the error tends to expect it."""

        def accept(reply: _Outcome) -> Check:
            try:
                return Check.parse(f"{call} {reply.outcome.strip()}", "model")
            except ValueError:
                raise ValueError("`outcome` must be `== ` and a literal, or `raises ` and a name.") from None

        messages = self._prompt("failed_call", call=call, current=self._current)
        return self._engine.ask_for("tester", messages, _Outcome, accept)

    def write_code(self, tests: Sequence[Test], feedback: Feedback | None) -> str:
        shown = list(map(text_of, tests))
        imports = []
        if feedback and ("ImportError" in feedback.message or "ModuleNotFoundError" in feedback.message):
            imports = misplaced_imports(feedback.source, self._resources.homes)
        return self._code(tests=shown, feedback=feedback, imports=imports, independent=False)

    def write_independent_code(self) -> str | None:
        """From the user's own words, without sight of other drafts or of how a model read the request."""
        try:
            return self._code(tests=[], feedback=None, independent=True)
        except UnusableReplyError:
            return None

    def write_advocate(self, tests: Sequence[Test]) -> str | None:
        """Code to pass the tests, or None if it special-cases one: any test can be passed that way."""
        checks = [test for test in tests if isinstance(test, Check)]
        try:
            source = self.write_code(tests, None)
            refuse_hard_coding(source, checks, self._requirement.request + self._current)
        except (UnusableReplyError, ValueError):
            return None
        return source

    def objection(self, stage: str, source: str, results: Sequence[str]) -> str | None:
        """None where the adjudicator accepts. Failing tests are an objection whatever it says."""
        failures = [line for line in results if line.startswith("FAIL")]
        messages = self._prompt(f"{stage}_adjudicator", source=source, results=results, failed=bool(failures))
        review = self._engine.ask_for("adjudicator", messages, _Review, lambda reply: reply)
        if review.verdict == "accept":
            return "\n".join(failures) or None
        return "\n".join([*failures, review.feedback.strip() or "The adjudicator rejected it."])

    def _code(self, **values: object) -> str:
        name = self._requirement.name

        def parse(reply: str) -> str:
            source = with_imports(module_from(reply, name), self._resources.homes)
            if cycle := import_cycle(self._blueprint, name, source):
                raise ValueError(f"It makes an import cycle: {' -> '.join(cycle)}.")
            refuse_hard_coding(source, self._examples, self._requirement.request + self._current)
            self._screen.check(source, self._current)
            return source

        messages = self._prompt("coder", current=self._current, **values)
        return self._engine.ask("coder", messages, parse)

    def _tests(self, prompt: str, **values: object) -> list[Test]:
        if not self._requirement.uses_any(self._resources.classes):
            messages = self._prompt(prompt, **values)
            return self._engine.ask_for(
                "tester", messages, _Tests, lambda reply: self._screened(self._usable(reply))
            )

        def parse(reply: str) -> list[Test]:
            return self._screened(
                tests_from(reply, self._requirement.name, self._resources.homes)[:MAX_TESTS_A_CALL]
            )

        messages = self._prompt("pytest_tester", **values)
        return self._engine.ask("tester", messages, parse)

    def _screened(self, tests: Sequence[Test]) -> list[Test]:
        self._screen.check("\n".join(map(text_of, tests)))
        return list(tests)

    def _usable(self, reply: _Tests) -> list[Check]:
        checks = []
        for line in reply.tests:
            with contextlib.suppress(ValueError):
                checks.append(Check.parse(line, "model"))
        if usable := [check for check in checks if self._requirement.accepts(check)]:
            return usable
        raise ValueError(f"Each test must be {FORMS.format(name=self._requirement.name)}.")

    def _prompt(self, name: str, **values: object) -> Messages:
        shared = {"requirement": self._requirement, "examples": self._examples, "resources": self._resources}
        return render(__package__, name, **shared, **values)
