"""A requirement's pre- and post-conditions. A model states them, so they are doubted like its tests."""

import ast
from collections.abc import Sequence

from selfrelease.extend.bench import Bench
from selfrelease.extend.checks import Check
from selfrelease.extend.imports import missing_imports
from selfrelease.extend.requirement import RESULT, Requirement
from selfrelease.extend.written_tests import Test, WrittenTest
from selfrelease.runner.harness import Harness

HOLDS = "condition_holds"
MOST_CALLS_A_TEST = 20


class Conditions:
    def __init__(
        self, harness: Harness, requirement: Requirement, examples: Sequence[Check], log: list[str]
    ) -> None:
        self._bench, self._requirement, self._log = Bench(harness, HOLDS), requirement, log
        returning = [example for example in examples if not example.raises]
        self.before = [each for each in requirement.preconditions if self._fits(each, returning)]
        self.after = [each for each in requirement.postconditions if self._fits(each, returning)]

    def within(self, tests: Sequence[Test]) -> list[Test]:
        """The requirement promises no result outside its pre-conditions, so a test may demand none."""
        kept = []
        for test in tests:
            broken = None
            if isinstance(test, Check) and not test.raises:
                broken = next((each for each in self.before if not self._holds(each, test)), None)
            if broken:
                self._log.append(f"Dropped `{test}`: it breaks the pre-condition `{broken}`.")
            else:
                kept.append(test)
        # A pre-condition that refuses every test is more likely wrong than they all are.
        if tests and not kept:
            del self._log[-len(tests) :]
            self._log.append(f"Dropped the pre-conditions {self.before}: no test meets them.")
            self.before = []
        return kept or list(tests)

    def tests_over(self, tests: Sequence[Test]) -> list[WrittenTest]:
        """One for each post-condition, on the inputs of the other tests."""
        calls = [each for each in tests if isinstance(each, Check) and not each.raises][:MOST_CALLS_A_TEST]
        return [self._test(condition, calls) for condition in self.after] if calls else []

    def _test(self, condition: str, calls: Sequence[Check]) -> WrittenTest:
        lines = [f"assert {HOLDS}({', '.join([each.call, *each.arguments])})" for each in calls]
        return WrittenTest(f"always {condition}", "\n".join([self._predicate(condition), *lines]))

    def _fits(self, condition: str, examples: Sequence[Check]) -> bool:
        against = next((each for each in examples if not self._holds(condition, each)), None)
        if against:
            self._log.append(f"Dropped the condition `{condition}`: it is not true of `{against}`.")
        return against is None

    def _holds(self, condition: str, check: Check) -> bool:
        asked = Check(HOLDS, [check.expected, *check.args], check.kwargs, True, None, "model")
        return self._bench.passes(self._predicate(condition), [asked])

    def _predicate(self, condition: str) -> str:
        parameters = ", ".join(filter(None, [RESULT, self._requirement.bare_parameters]))
        source = f"def {HOLDS}({parameters}):\n    return bool({condition})\n"
        return "\n".join([*missing_imports(ast.parse(source), {}), source])
