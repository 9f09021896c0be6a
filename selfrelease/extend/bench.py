"""Puts a draft and its checks into a tree of the blueprint, and runs them in the sandbox."""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from selfrelease.blueprint import layout
from selfrelease.blueprint.cases import Case
from selfrelease.errors import OutageError
from selfrelease.evaluation.build import Build, Tests
from selfrelease.evaluation.deployment import Run
from selfrelease.evaluation.runner import Runner
from selfrelease.extend.checks import Check
from selfrelease.extend.source import function_path
from selfrelease.model.trace import clip

DRAFT_TESTS = "test_draft.py"
MAX_OUTCOME_CHARACTERS = 400


@dataclass(frozen=True)
class Trial:
    check: Check
    passed: bool
    run: Run

    @property
    def outcome(self) -> str:
        """Equal for two implementations that did the same."""
        failure = self.run.failure
        if failure is None:
            return json.dumps(self.run.output, sort_keys=True)
        return failure.types[0] if failure.types else failure.message

    def describe(self) -> str:
        failure = self.run.failure
        if self.passed:
            return f"PASS {self.check}"
        if failure is None:
            what = f"it returned {self.run.output!r}"
        elif failure.message.startswith("ModuleNotFoundError"):
            what = f"{failure.message}. That package is not installed and will not be: do without it"
        else:
            what = failure.message + "".join(f"\n    at {frame}" for frame in failure.frames)
        return f"FAIL {self.check}: {clip(what, MAX_OUTCOME_CHARACTERS)}"


class Bench:
    def __init__(self, runner: Runner, name: str) -> None:
        self._runner, self._name = runner, name
        self._seen: dict[tuple[str, str], Trial] = {}

    def run(self, source: str, checks: Sequence[Check]) -> list[Trial]:
        if fresh := [check for check in checks if (source, str(check)) not in self._seen]:
            self._run(source, fresh)
        return [replace(self._seen[source, str(check)], check=check) for check in checks]

    def passes(self, source: str, checks: Sequence[Check]) -> bool:
        return all(trial.passed for trial in self.run(source, checks))

    def _run(self, source: str, checks: list[Check]) -> None:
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
                run = hung or build.attempt(_case_of(check), "draft", None if check.is_data else tests)
                if run.fault:
                    raise OutageError(run.fault)
                if run.failure and run.failure.kind == "timeout":
                    hung = Run.failed("timeout", "was not run, as an earlier test gave no answer in time")
                self._seen[source, str(check)] = Trial(check, self._passed(check, run), run)

    def _passed(self, check: Check, run: Run) -> bool:
        passed = self._runner.scoring.score(_case_of(check), run).passed
        is_text = check.is_data and isinstance(check.expected, str)
        return passed and (not is_text or run.output == check.expected)


def _case_of(check: Check) -> Case:
    if check.is_data:
        return Case.from_row({**check.as_row(), "scorer": "exact"}, str(check))
    return Case.of_test(f"{DRAFT_TESTS}::{check.test_name}", DRAFT_TESTS)


def test_file(name: str, checks: Sequence[Check]) -> str:
    tests = [check.as_test() for check in checks]
    imports = "import pytest\n\n" if any("pytest." in test for test in tests) else ""
    return "\n\n".join([f"{imports}from {layout.FUNCTIONS}.{name} import {name}\n", *tests])
