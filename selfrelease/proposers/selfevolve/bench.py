"""Puts a draft and its tests into a tree of the blueprint, and runs them in the sandbox."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from selfrelease.blueprint import layout
from selfrelease.blueprint.cases import Case
from selfrelease.blueprint.functions import function_path
from selfrelease.core.errors import OutageError
from selfrelease.core.scrubber import Scrubber
from selfrelease.core.text import clip
from selfrelease.core.trial import Failure, Sample, Trial
from selfrelease.proposers.selfevolve.checks import Check
from selfrelease.proposers.selfevolve.coverage import Coverage
from selfrelease.proposers.selfevolve.pytest_modules import Test, WrittenTest, modules_of
from selfrelease.proposers.workspace import Workspace
from selfrelease.runner.harness import Harness
from selfrelease.runner.runner import Runner
from selfrelease.runner.subjects import tests_subject

DRAFT_TESTS = "test_draft.py"
DRAFT = Sample("draft")
MAX_OUTCOME_CHARACTERS = 2000
MAX_TESTS_SHOWN = 40

_NOT_RUN = Failure("timeout", "was not run, as an earlier test gave no answer in time")


@dataclass(frozen=True)
class TestResult:
    """One test of a draft, with its trial."""

    check: Test
    passed: bool
    trial: Trial

    @property
    def is_arguable(self) -> bool:
        """Whether the test may be what is wrong. Code that does not load, hangs or crashes is at fault."""
        failure = self.trial.failure
        return not self.passed and (failure is None or failure.kind in ("exception", "test"))

    def describe(self, scrubber: Scrubber) -> str:
        failure = self.trial.failure
        if self.passed:
            return f"PASS {self.check}"
        what = f"it returned {self.trial.output!r}"
        what = "\n    at ".join([failure.message, *failure.frames]) if failure else what
        row = "".join(self.trial.case.partition("[")[1:]) if not self.check.is_data else ""
        return f"FAIL {self.check}{row}: {clip(scrubber.scrub(what), MAX_OUTCOME_CHARACTERS)}"


class Bench:
    def __init__(self, harness: Harness, workspace: Workspace, name: str) -> None:
        self._harness, self.workspace, self._name = harness, workspace, name
        self._main, self._live = workspace.testable(), workspace.screen.live
        self._seen: dict[tuple[str, str], TestResult] = {}
        self._lines = defaultdict[tuple[str, str], list[int]](list)

    def run(self, source: str, checks: Sequence[Test]) -> list[TestResult]:
        """A test that pytest runs several times, as with `parametrize`, has its first failure."""
        fresh = [check for check in checks if (source, repr(check)) not in self._seen]
        for check, trial in self._trials(source, fresh):
            earlier = self._seen.get((source, repr(check)))
            if earlier is None or earlier.passed:
                self._seen[source, repr(check)] = TestResult(check, self._passed(check, trial), trial)
        return [self._seen[source, repr(check)] for check in checks]

    def passes(self, source: str, checks: Sequence[Test]) -> bool:
        # Starting pytest takes far longer than a call does.
        groups = ([check for check in checks if check.is_data == is_data] for is_data in (True, False))
        return all(result.passed for group in groups for result in self.run(source, group))

    def stub(self, body: str) -> str:
        return f"def {self._name}(*args, **kwargs):\n    {body}\n"

    def require_runnable(self, tests: Sequence[WrittenTest]) -> None:
        """Raises ValueError, meant for the tester. Against a stub, nothing of the code can show."""
        for result in self.run(self.stub("raise type('Reached', (BaseException,), {})"), tests):
            if (failure := result.trial.failure) is None:
                raise ValueError(f"{result.check} never calls {self._name} when pytest runs it.")
            if "Reached" not in failure.types:
                raise ValueError(f"{result.check} cannot run: {failure.message}.")

    def report(self, tested: Sequence[TestResult]) -> list[str]:
        """For a model to read, with the failures first."""
        shown = sorted(tested, key=lambda result: result.passed)[:MAX_TESTS_SHOWN]
        return [result.describe(self._harness.session.scrubber) for result in shown]

    def coverage(self, source: str, checks: Sequence[Test]) -> Coverage:
        """From runs of their own, since tracing is slow enough to turn a pass into a timeout."""
        fresh = [check for check in checks if (source, repr(check)) not in self._lines]
        for check, trial in self._trials(source, fresh, function_path(self._name)):
            self._lines[source, repr(check)] += trial.output if isinstance(trial.output, list) else []
        return Coverage.of(source, [line for check in checks for line in self._lines[source, repr(check)]])

    def _trials(
        self, source: str, checks: Sequence[Test], watching: str | None = None
    ) -> Iterator[tuple[Test, Trial]]:
        if not checks:
            return
        draft = self._main.with_files({function_path(self._name): source})
        given = [source, *modules_of(self._name, checks)]
        with contextlib.closing(self._harness.runner(draft)) as runner:
            hung = False
            for check, case in self._cases(runner, checks):
                # One timeout says enough, and each would take its full limit.
                [trial] = [Trial(case.id, failure=_NOT_RUN)] if hung else runner.run([case], DRAFT, watching)
                if trial.fault:
                    raise OutageError(str(trial.fault))
                hung = bool(trial.failure and trial.failure.kind == "timeout")
                self._live.add_trial(trial, given)
                yield check, trial

    def _cases(self, runner: Runner, checks: Sequence[Test]) -> Iterator[tuple[Test, Case]]:
        yield from (
            (check, _case_of(check)) for check in checks if isinstance(check, Check) and check.is_data
        )
        for text, group in modules_of(self._name, [check for check in checks if not check.is_data]).items():
            tests = self._main.with_files({f"{layout.TESTS}/{DRAFT_TESTS}": text}).files(layout.TESTS)
            listed = runner.call(tests_subject(DRAFT_TESTS), (DRAFT_TESTS, {}), files=tests).output or []
            for check in group:
                node = f"{DRAFT_TESTS}::{check.test_name}"
                ids = [each for each in listed if each == node or each.startswith((f"{node}[", f"{node}::"))]
                yield from ((check, Case.of_test(each, DRAFT_TESTS, tests)) for each in ids or [node])

    def _passed(self, check: Test, trial: Trial) -> bool:
        if not (isinstance(check, Check) and check.is_data):
            return trial.failure is None
        passed = bool(self._harness.scorer.score(_case_of(check), trial, DRAFT).passed)
        return passed and (trial.output == check.expected or not isinstance(check.expected, str))


def _case_of(check: Check) -> Case:
    return Case.from_row({**check.as_row(), "scorer": "exact"}, str(check))
