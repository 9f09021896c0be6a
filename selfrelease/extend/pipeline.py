"""SelfEvolve's loop: tests, code, a first review, unit tests, a final review."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from selfrelease.evaluation.runner import Runner
from selfrelease.extend.bench import Bench
from selfrelease.extend.checks import Check
from selfrelease.extend.evidence import Evidence
from selfrelease.extend.requirement import Requirement
from selfrelease.extend.roles import Feedback, Roles
from selfrelease.model.engine import UnusableReplyError

ITERATIONS = 6
DRAFTS_AN_ITERATION = 3
FRESH_TEMPERATURE = 0.8
MAX_EXAMPLES_SHOWN = 10


class RejectedError(Exception):
    """Every iteration ended in a rejection. The message is the last one's feedback."""


@dataclass(frozen=True)
class Accepted:
    source: str
    checks: list[Check]
    revisions: list[str]
    iterations: int


class Pipeline:
    def __init__(self, runner: Runner, requirement: Requirement, known: Sequence[Check]) -> None:
        self._say = runner.session.progress.say
        self._bench = Bench(runner, requirement.name)
        self._evidence = Evidence(self._bench, known, self._independent_draft)
        examples = self._evidence.ground_truth[::-1][:MAX_EXAMPLES_SHOWN][::-1]
        self._roles = Roles(runner.session.engine, runner.judge, requirement, examples)
        self._has_unit_tests = False

    def run(self, iterations: int = ITERATIONS) -> Accepted:
        feedback: Feedback | None = None
        self._write_tests(None)
        for iteration in range(1, iterations + 1):
            self._say(f"Writing the code (iteration {iteration} of {iterations})")
            try:
                source = self._draft(feedback)
                objection = self._review(source)
            except UnusableReplyError as error:
                source, objection = feedback.source if feedback else "", str(error)
            if objection is None:
                return Accepted(source, self._evidence.checks, self._evidence.log, iteration)
            self._say(f"Sent back: {objection}")
            feedback = Feedback(source, objection)
            if not self._evidence.checks:
                self._write_tests(objection)
        raise RejectedError(feedback.message if feedback else "")

    def _write_tests(self, feedback: str | None) -> None:
        self._say("Writing tests")
        with contextlib.suppress(UnusableReplyError):  # a review refuses code that no test is left for
            self._evidence.add(self._roles.write_tests(feedback))

    def _draft(self, feedback: Feedback | None) -> str:
        """A repair can stay stuck on a wrong idea, so one that fails the user's examples gets rivals."""
        ready = self._evidence.witness_that_passes()
        if ready and feedback and not self._bench.passes(feedback.source, self._evidence.checks):
            return ready
        tests = [check for check in self._evidence.checks if check.author == "model"]
        source = self._roles.write_code(tests, feedback, temperature=FRESH_TEMPERATURE if feedback else 0)
        for _ in range(DRAFTS_AN_ITERATION - 1):
            if self._bench.passes(source, self._evidence.ground_truth):
                break
            source = self._independent_draft() or source
        return source

    def _independent_draft(self) -> str | None:
        """Written without sight of any other code or of the model's tests."""
        try:
            return self._roles.write_code([], None, FRESH_TEMPERATURE)
        except UnusableReplyError:
            return None

    def _review(self, source: str) -> str | None:
        if objection := self._roles.objection("intermediate", source, self._evidence.settle(source)):
            return objection
        if not self._has_unit_tests:
            self._say("Writing unit tests against the code")
            self._evidence.add(self._roles.write_unit_tests(source))
            self._has_unit_tests = True
        trials = self._evidence.settle(source)
        if not trials:
            return "No test is left that shows that the code works."
        return self._roles.objection("final", source, trials)
