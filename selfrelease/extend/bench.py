"""Puts a draft and its tests into a tree of the blueprint, and runs them in the sandbox."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pydantic import BaseModel, ValidationError

from selfrelease.blueprint import layout
from selfrelease.blueprint.cases import Case
from selfrelease.blueprint.functions import function_path
from selfrelease.core.errors import OutageError
from selfrelease.core.scrubber import Scrubber
from selfrelease.core.text import clip
from selfrelease.core.trial import Failure, Sample, Trial
from selfrelease.extend.checks import Check
from selfrelease.extend.coverage import Coverage
from selfrelease.extend.written_tests import Test, test_file, text_of
from selfrelease.git.snapshot import Snapshot
from selfrelease.runner.harness import Harness
from selfrelease.runner.live_data import LiveData

DRAFT_TESTS = "test_draft.py"
DRAFT = Sample("draft")
MAX_OUTCOME_CHARACTERS = 400
MAX_TESTS_SHOWN = 12
FAILURES_WITH_LOCALS = 2
SHORTEST_FRAGMENT = 6

_SHORTENED = re.compile(r"""(?<![^\s'"])[^\s'"]*\.\.\.[^\s'"]*""")
_NOT_RUN = Failure("timeout", "was not run, as an earlier test gave no answer in time")


@dataclass(frozen=True)
class TestResult:
    """One test of a draft, with its trial."""

    check: Test
    passed: bool
    trial: Trial

    @property
    def outcome(self) -> str:
        """Equal for two implementations that did the same."""
        failure = self.trial.failure
        if failure is None:
            return json.dumps(self.trial.output, sort_keys=True)
        return failure.types[0] if failure.kind == "exception" else failure.message.partition("\n")[0]

    def describe(self, scrubber: Scrubber) -> str:
        failure = self.trial.failure
        if self.passed:
            return f"PASS {self.check}"
        if failure is None:
            what = f"it returned {self.trial.output!r}"
        elif "ModuleNotFoundError" in failure.message:
            what = f"{failure.message}. That package is not installed and will not be: do without it"
        else:
            what = failure.message + "".join(f"\n    at {frame}" for frame in failure.frames)
        return f"FAIL {self.check}: {clip(scrubber.scrub(what), MAX_OUTCOME_CHARACTERS)}"


class _Frame(BaseModel):
    function: str
    line: int
    locals: dict[str, str]


class _Watched(BaseModel):
    lines: list[int] = []
    frames: list[_Frame] = []


class Bench:
    def __init__(self, harness: Harness, name: str) -> None:
        self._harness, self._name = harness, name
        self._seen: dict[tuple[str, str], TestResult] = {}
        self.live = LiveData(harness.evals)
        """What the drafts have returned, raised and held in their variables."""

    def run(self, source: str, checks: Sequence[Test]) -> list[TestResult]:
        fresh = [check for check in checks if (source, check.as_test()) not in self._seen]
        for check, trial in self._trials(source, fresh):
            self._seen[source, check.as_test()] = TestResult(check, self._passed(check, trial), trial)
        return [replace(self._seen[source, check.as_test()], check=check) for check in checks]

    def passes(self, source: str, checks: Sequence[Test]) -> bool:
        return all(result.passed for result in self.run(source, checks))

    def report(self, source: str, tested: Sequence[TestResult]) -> list[str]:
        """For a model to read: the failures first, and the first of those with their local values."""
        shown = sorted(tested, key=lambda result: result.passed)[:MAX_TESTS_SHOWN]
        ran = [
            each
            for each in shown
            if not each.trial.failure or each.trial.failure.kind in ("exception", "test")
        ]
        failed = [each.check for each in ran if not each.passed][:FAILURES_WITH_LOCALS]
        scrubber = self._harness.session.scrubber
        values = {
            check.call: "".join(_locals_line(frame, scrubber) for frame in watched.frames)
            for check, watched in zip(failed, self._watch(source, failed), strict=True)
        }
        lines = (result.describe(scrubber) + values.get(result.check.call, "") for result in shown)
        return [_SHORTENED.sub(self._unless_secret, line) for line in lines]

    def may_commit(self, output: object) -> bool:
        """Whether what a draft returned may become a test's expected value."""
        session = self._harness.session
        is_secret = session.scrubber.mask(output) != output or session.credentials.holds_one(
            json.dumps(output).encode()
        )
        return not (is_secret or self._harness.evals.settings.is_private)

    def coverage(self, source: str, checks: Sequence[Test]) -> Coverage:
        return Coverage.of(
            source, {line for watched in self._watch(source, checks) for line in watched.lines}
        )

    def _unless_secret(self, shortened: re.Match[str]) -> str:
        """pytest and the tracer cut out a long value's middle, and the scrubber does not know the rest."""
        text, secrets = shortened[0], self._harness.runtime.variables.values()
        pieces = (
            text[start : start + SHORTEST_FRAGMENT] for start in range(len(text) - SHORTEST_FRAGMENT + 1)
        )
        return "..." if any(piece in secret for piece in pieces for secret in secrets) else text

    def _watch(self, source: str, checks: Sequence[Test]) -> list[_Watched]:
        """In runs of their own, since tracing is slow enough to turn a pass into a timeout."""
        found = []
        for _, trial in self._trials(source, checks, watching=function_path(self._name)):
            try:
                found.append(_Watched.model_validate(trial.output))
            except ValidationError:
                found.append(_Watched())
        return found

    def _trials(
        self, source: str, checks: Sequence[Test], watching: str | None = None
    ) -> Iterator[tuple[Test, Trial]]:
        if not checks:
            return
        main = self._harness.evals
        draft = main.with_files({function_path(self._name): source})
        tests = None
        if as_tests := [check for check in checks if not check.is_data]:
            with_tests = main.with_files({f"{layout.TESTS}/{DRAFT_TESTS}": test_file(self._name, as_tests)})
            tests = with_tests.files(layout.TESTS)
        with contextlib.closing(self._harness.runner(draft)) as runner:
            hung = False
            for check in checks:
                case = _case_of(check, tests)
                # One timeout says enough, and each would take its full limit.
                [trial] = [Trial(case.id, failure=_NOT_RUN)] if hung else runner.run([case], DRAFT, watching)
                if trial.fault:
                    raise OutageError(str(trial.fault))
                hung = bool(trial.failure and trial.failure.kind == "timeout")
                self.live.add_trial(trial, given=[source, text_of(check)])
                yield check, trial

    def _passed(self, check: Test, trial: Trial) -> bool:
        passed = bool(self._harness.scorer.score(_case_of(check), trial, DRAFT).passed)
        if isinstance(check, Check) and check.is_data and isinstance(check.expected, str):
            return passed and trial.output == check.expected
        return passed


def _locals_line(frame: _Frame, scrubber: Scrubber) -> str:
    values = ", ".join(f"{name} = {scrubber.scrub(value)}" for name, value in frame.locals.items())
    return "\n    " + clip(
        f"{frame.function} ended at line {frame.line} with {values}", MAX_OUTCOME_CHARACTERS
    )


def _case_of(check: Test, tests: Snapshot | None = None) -> Case:
    if isinstance(check, Check) and check.is_data:
        return Case.from_row({**check.as_row(), "scorer": "exact"}, str(check))
    return Case.of_test(f"{DRAFT_TESTS}::{check.test_name}", DRAFT_TESTS, tests)
