"""Puts a draft and its tests into a tree of the blueprint, and runs them in the sandbox."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pydantic import BaseModel, ValidationError

from selfrelease.blueprint import layout
from selfrelease.blueprint.cases import Case
from selfrelease.blueprint.functions import function_path
from selfrelease.core.errors import OutageError
from selfrelease.core.text import clip
from selfrelease.extend.checks import Check
from selfrelease.extend.coverage import Coverage
from selfrelease.extend.written_tests import Test, test_file
from selfrelease.runner.build import Build, Tests
from selfrelease.runner.deployment import Run
from selfrelease.runner.runner import Runner

DRAFT_TESTS = "test_draft.py"
MAX_OUTCOME_CHARACTERS = 400
MAX_TRIALS_SHOWN = 12
FAILURES_WITH_LOCALS = 2


@dataclass(frozen=True)
class Trial:
    check: Test
    passed: bool
    run: Run

    @property
    def outcome(self) -> str:
        """Equal for two implementations that did the same."""
        failure = self.run.failure
        if failure is None:
            return json.dumps(self.run.output, sort_keys=True)
        return failure.types[0] if failure.types else failure.message.partition("\n")[0]

    def describe(self) -> str:
        failure = self.run.failure
        if self.passed:
            return f"PASS {self.check}"
        if failure is None:
            what = f"it returned {self.run.output!r}"
        elif "ModuleNotFoundError" in failure.message:
            what = f"{failure.message}. That package is not installed and will not be: do without it"
        else:
            what = failure.message + "".join(f"\n    at {frame}" for frame in failure.frames)
        return f"FAIL {self.check}: {clip(what, MAX_OUTCOME_CHARACTERS)}"


class _Frame(BaseModel):
    function: str
    line: int
    locals: dict[str, str]


class _Watched(BaseModel):
    lines: list[int] = []
    frames: list[_Frame] = []


class Bench:
    def __init__(self, runner: Runner, name: str) -> None:
        self._runner, self._name = runner, name
        self._seen: dict[tuple[str, str], Trial] = {}

    def run(self, source: str, checks: Sequence[Test]) -> list[Trial]:
        fresh = [check for check in checks if (source, check.as_test()) not in self._seen]
        for check, run in self._runs(source, fresh):
            self._seen[source, check.as_test()] = Trial(check, self._passed(check, run), run)
        return [replace(self._seen[source, check.as_test()], check=check) for check in checks]

    def passes(self, source: str, checks: Sequence[Test]) -> bool:
        return all(trial.passed for trial in self.run(source, checks))

    def report(self, source: str, trials: Sequence[Trial]) -> list[str]:
        """For a model to read: the failures first, and the first of those with their local values."""
        shown = sorted(trials, key=lambda trial: trial.passed)[:MAX_TRIALS_SHOWN]
        ran = [
            each for each in shown if not each.run.failure or each.run.failure.kind in ("exception", "test")
        ]
        failed = [each.check for each in ran if not each.passed][:FAILURES_WITH_LOCALS]
        values = {
            check.call: "".join(map(_locals_line, watched.frames))
            for check, watched in zip(failed, self._watch(source, failed), strict=True)
        }
        redact = self._runner.environment.redact
        return [redact(trial.describe() + values.get(trial.check.call, "")) for trial in shown]

    def coverage(self, source: str, checks: Sequence[Test]) -> Coverage:
        return Coverage.of(
            source, {line for watched in self._watch(source, checks) for line in watched.lines}
        )

    def _watch(self, source: str, checks: Sequence[Test]) -> list[_Watched]:
        """In runs of their own, since tracing is slow enough to turn a pass into a timeout."""
        found = []
        for _, run in self._runs(source, checks, watching=function_path(self._name)):
            try:
                found.append(_Watched.model_validate(run.output))
            except ValidationError:
                found.append(_Watched())
        return found

    def _runs(
        self, source: str, checks: Sequence[Test], watching: str | None = None
    ) -> Iterator[tuple[Test, Run]]:
        if not checks:
            return
        main = self._runner.judge
        version = main.with_files({function_path(self._name): source})
        tests = None
        if as_tests := [check for check in checks if not check.is_data]:
            with_tests = main.with_files({f"{layout.TESTS}/{DRAFT_TESTS}": test_file(self._name, as_tests)})
            tests = Tests(with_tests.files(layout.TESTS))
        with contextlib.closing(Build(self._runner.environment, version)) as build:
            hung: Run | None = None
            for check in checks:
                # One timeout says enough, and each would take its full limit.
                run = hung or build.attempt(
                    _case_of(check), "draft", None if check.is_data else tests, watching
                )
                if run.fault:
                    raise OutageError(run.fault)
                if run.failure and run.failure.kind == "timeout":
                    hung = Run.failed("timeout", "was not run, as an earlier test gave no answer in time")
                yield check, run

    def _passed(self, check: Test, run: Run) -> bool:
        passed = self._runner.scoring.score(_case_of(check), run).passed
        if isinstance(check, Check) and check.is_data and isinstance(check.expected, str):
            return passed and run.output == check.expected
        return passed


def _locals_line(frame: _Frame) -> str:
    values = ", ".join(f"{name} = {value}" for name, value in frame.locals.items())
    return "\n    " + clip(
        f"{frame.function} ended at line {frame.line} with {values}", MAX_OUTCOME_CHARACTERS
    )


def _case_of(check: Test) -> Case:
    if isinstance(check, Check) and check.is_data:
        return Case.from_row({**check.as_row(), "scorer": "exact"}, str(check))
    return Case.of_test(f"{DRAFT_TESTS}::{check.test_name}", DRAFT_TESTS)
