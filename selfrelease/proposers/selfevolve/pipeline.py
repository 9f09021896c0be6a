"""SelfEvolve's loop: tests, code, a first review, unit tests, a final review."""

import contextlib
import json
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass

from selfrelease.blueprint.functions import function_path
from selfrelease.core.errors import NoCandidateError
from selfrelease.decision.policy import Kind
from selfrelease.llm.engine import UnusableReplyError
from selfrelease.proposers.protocol import Evidence, Proposal
from selfrelease.proposers.selfevolve.bench import Bench
from selfrelease.proposers.selfevolve.checks import Check
from selfrelease.proposers.selfevolve.coverage import Coverage
from selfrelease.proposers.selfevolve.integration import integrate
from selfrelease.proposers.selfevolve.packages import require_imported_packages
from selfrelease.proposers.selfevolve.pytest_modules import Test
from selfrelease.proposers.selfevolve.requirement import Requirement
from selfrelease.proposers.selfevolve.roles import Feedback, FirstReview, Review, Roles
from selfrelease.proposers.selfevolve.standing_tests import StandingTests
from selfrelease.proposers.workspace import Workspace
from selfrelease.runner.harness import Harness
from selfrelease.runner.live_data import printable

ITERATIONS = 6
MAX_EXAMPLES_SHOWN = 20
EMPTY_RESULTS: tuple[object, ...] = (None, False, 0, "", [], {})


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
    """The proposer of one function."""

    accepted: Accepted

    def __init__(
        self,
        harness: Harness,
        workspace: Workspace,
        requirement: Requirement,
        known: Sequence[Check],
        iterations: int = ITERATIONS,
        indispensable: Collection[str] = (),
    ) -> None:
        self._workspace, self._requirement, self._iterations = workspace, requirement, iterations
        self._say, self.bench = workspace.session.progress.say, Bench(harness, workspace, requirement.name)
        self._tests = StandingTests(known, indispensable)
        self._roles = Roles(self.bench, requirement, self._tests.ground_truth[-MAX_EXAMPLES_SHOWN:])
        self._has_unit_tests = False

    def propose(self, evidence: Evidence) -> Proposal:
        self.accepted = accepted = self._run()
        main = evidence.workspace.main
        version = integrate(evidence.workspace, self._requirement, accepted.source, accepted.checks)
        if not version.snapshot.changed_from(main.snapshot):
            raise NoCandidateError(
                f"{self._requirement.name} on main does this already", "There is nothing to propose."
            )
        notes = {
            name: json.dumps(asdict(value), indent=2, ensure_ascii=False) + "\n"
            for name, value in (("requirement.json", self._requirement), ("coverage.json", accepted.coverage))
        }
        if accepted.revisions:
            notes["revised-tests.md"] = "".join(f"- {line}\n" for line in accepted.revisions)
        return Proposal(version, evidence.intent.model_copy(update={"kind": self._kind()}), notes=notes)

    def _run(self) -> Accepted:
        self._write_tests()
        self._require_telling_tests()
        feedback: Feedback | None = None
        for iteration in range(1, self._iterations + 1):
            self._say(f"Writing the code (iteration {iteration} of {self._iterations})")
            source = feedback.source if feedback else ""
            try:
                source = self._draft(feedback)
                objection = self._objection(source)
            except UnusableReplyError as error:
                objection = feedback.message if feedback and source == feedback.source else str(error)
            if objection is None:
                tests = self._tests.all
                return Accepted(source, tests, self._tests.log, iteration, self.bench.coverage(source, tests))
            self._say(f"Sent back: {printable(self._workspace.main, objection)}")
            feedback = Feedback(source, objection)
        raise RejectedError(feedback.message if feedback else "")

    def _write_tests(self, standing: Sequence[Test] = (), untested: Sequence[str] = ()) -> None:
        what = "unit tests" if standing else "tests"
        self._say(f"Writing {what}")
        try:
            self._tests.add(self._roles.write_tests(standing, untested))
        except UnusableReplyError:  # the other tests may be enough
            self._tests.log.append(f"The tester wrote no usable {what}.")

    def _draft(self, feedback: Feedback | None) -> str:
        """A repair that changes nothing, and fails an example, leaves nothing to build on."""
        source = self._roles.write_code(self._tests.open_to_dispute, feedback)
        if feedback and source == feedback.source and not self.bench.passes(source, self._tests.ground_truth):
            return self._roles.write_code([], Feedback("", feedback.message))
        return source

    def _objection(self, source: str) -> str | None:
        require_imported_packages(self._workspace, self._requirement.request, source)
        if failed := [each for each in self.bench.run(source, self._tests.ground_truth) if not each.passed]:
            return "\n".join(self.bench.report(failed))  # no adjudicator could say otherwise
        objection, untested = self._review(FirstReview, source)
        if objection:
            return objection
        if not self._has_unit_tests:
            self._write_tests(self._tests.all, untested)
            self._has_unit_tests = True
        return self._review(Review, source)[0]

    def _review(self, shape: type[Review], source: str) -> tuple[str | None, list[str]]:
        """The objection, if any, and the inputs that no test has. A failing test is one, whatever is said."""
        self._recheck(source)
        self._require_telling_tests()
        tests = self._tests.all
        results = self.bench.report(self.bench.run(source, tests))
        failures = [line for line in results if line.startswith("FAIL")]
        missed = [] if failures else self.bench.coverage(source, tests).missed
        review = self._roles.review(
            shape,
            tests,
            source=source,
            results=results,
            failed=failures,
            revisions=self._tests.log,
            missed=missed,
        )
        if review.verdict == "reject":
            failures.append(review.feedback.strip() or "The adjudicator rejected it.")
        return "\n".join(failures) or None, getattr(review, "untested", [])

    def _recheck(self, source: str) -> None:
        """A model's test can be wrong, so the tester works out again those that the code fails."""
        tests = [
            each.check for each in self.bench.run(source, self._tests.open_to_dispute) if each.is_arguable
        ]
        if not tests:
            return
        self._say("Asking the tester again about the tests that fail")
        with contextlib.suppress(UnusableReplyError):  # then they stand
            changed = self._tests.revise(tests, self._roles.work_out_again(tests))
            self._tests.withdraw_guesses(self.bench.run(source, changed))

    def _require_telling_tests(self) -> None:
        """Tests that expect only errors, or only an empty result, would pass code that does nothing."""
        if self._tests.ground_truth:
            return
        tests = [test for test in self._tests.all if not test.raises]
        is_idle = any(self.bench.passes(self.bench.stub(f"return {each!r}"), tests) for each in EMPTY_RESULTS)
        if is_idle or self._tests.are_mostly_withdrawn:
            raise RejectedError("Too few tests are left to show that the code works.")

    def _kind(self) -> Kind:
        if not (current := self._workspace.main.text(function_path(self._requirement.name))):
            return "feature"
        return "refactor" if self.bench.passes(current, self._tests.all) else "fix"
