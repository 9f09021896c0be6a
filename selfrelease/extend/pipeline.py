"""SelfEvolve's loop: tests, code, a first review, unit tests, a final review."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from selfrelease.extend.bench import Bench
from selfrelease.extend.checks import Check
from selfrelease.extend.conditions import Conditions
from selfrelease.extend.coverage import Coverage
from selfrelease.extend.evidence import Evidence
from selfrelease.extend.requirement import Requirement
from selfrelease.extend.roles import Feedback, Roles
from selfrelease.extend.written_tests import Test
from selfrelease.llm.engine import UnusableReplyError
from selfrelease.runner.harness import Harness
from selfrelease.runner.live_data import printable

ITERATIONS = 6
DRAFTS_AN_ITERATION = 4
MAX_EXAMPLES_SHOWN = 10
EMPTY_RESULTS: tuple[object, ...] = (None, False, 0, "", [], {})
NO_TEST_LEFT = "No test is left that shows that the code works."


class RejectedError(Exception):
    """Every iteration ended in a rejection. The message is the last one's feedback."""


@dataclass(frozen=True)
class Accepted:
    source: str
    checks: list[Test]
    revisions: list[str]
    iterations: int
    coverage: Coverage


class Pipeline:
    def __init__(
        self,
        harness: Harness,
        requirement: Requirement,
        known: Sequence[Check],
        indispensable: Collection[str] = (),
    ) -> None:
        self._say, self._name = harness.session.progress.say, requirement.name
        self._main, self._bench = harness.evals, Bench(harness, requirement.name)
        self._evidence = Evidence(self._bench, known, self._independent_draft, self._advocate, indispensable)
        examples = self._evidence.ground_truth[-MAX_EXAMPLES_SHOWN:]
        self._conditions = Conditions(harness, requirement, examples, self._evidence.log)
        self._roles = Roles(harness, requirement, examples, self._bench.live)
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
                checks = self._evidence.checks
                return Accepted(
                    source, checks, self._evidence.log, iteration, self._bench.coverage(source, checks)
                )
            self._say(f"Sent back: {printable(self._main, objection)}")
            feedback = Feedback(source, objection)
            if not self._shows_that_it_works():
                self._write_tests(objection)
                if not self._shows_that_it_works():
                    raise RejectedError(NO_TEST_LEFT)  # no further draft could be told from a wrong one
        raise RejectedError(feedback.message if feedback else "")

    def _write_tests(self, feedback: str | None) -> None:
        self._say("Writing tests")
        with contextlib.suppress(UnusableReplyError):  # a review refuses code that no test is left for
            self._evidence.add(self._conditions.within(self._roles.write_tests(feedback)))

    def _draft(self, feedback: Feedback | None) -> str:
        """A repair can stay stuck on a wrong idea, so one that fails the user's examples gets rivals."""
        failed_a_test = feedback and not self._bench.passes(feedback.source, self._evidence.checks)
        if failed_a_test and (rival := self._evidence.adopt_rival()):
            return rival
        tests = self._evidence.open_to_dispute
        source = self._roles.write_code(tests, feedback)
        for _ in range(DRAFTS_AN_ITERATION - 1):
            if self._bench.passes(source, self._evidence.ground_truth):
                break
            source = self._independent_draft() or source
        return source

    def _independent_draft(self) -> str | None:
        return self._roles.write_independent_code()

    def _advocate(self) -> str | None:
        return self._roles.write_advocate(self._evidence.open_to_dispute)

    def _review(self, source: str) -> str | None:
        failed = [
            result for result in self._bench.run(source, self._evidence.ground_truth) if not result.passed
        ]
        if failed:  # no adjudicator could say otherwise, so none is paid
            return "\n".join(self._bench.report(source, failed))
        if objection := self._objection("intermediate", source):
            return objection
        if not self._has_unit_tests:
            self._write_unit_tests(source)
        return self._objection("final", source)

    def _write_unit_tests(self, source: str) -> None:
        self._say("Writing unit tests against the code")
        missed = self._bench.coverage(source, self._evidence.checks).missed
        with contextlib.suppress(UnusableReplyError):  # the code is no worse for it
            self._evidence.add(self._conditions.within(self._roles.write_unit_tests(source, missed)))
        self._evidence.add(self._conditions.tests_over(self._evidence.checks))
        self._has_unit_tests = True

    def _objection(self, stage: str, source: str) -> str | None:
        tested = self._evidence.settle(source)
        if stage == "final" and not self._shows_that_it_works():
            return NO_TEST_LEFT
        return self._roles.objection(stage, source, self._bench.report(source, tested))

    def _shows_that_it_works(self) -> bool:
        """Tests that expect only errors, or only an empty result, would pass code that does nothing."""
        if self._evidence.ground_truth:
            return True
        tests = [check for check in self._evidence.checks if not check.raises]
        idle = (f"def {self._name}(*args, **kwargs):\n    return {empty!r}\n" for empty in EMPTY_RESULTS)
        return not any(self._bench.passes(source, tests) for source in idle)
