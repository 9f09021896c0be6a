"""The tests that a draft must pass. Only the tester, who never sees the code, can change one of its own."""

from collections.abc import Collection, Iterable, Mapping

from selfrelease.proposers.selfevolve.bench import TestResult
from selfrelease.proposers.selfevolve.checks import Check
from selfrelease.proposers.selfevolve.pytest_modules import Test, WrittenTest


class StandingTests:
    def __init__(self, known: Iterable[Check], indispensable: Collection[str] = ()) -> None:
        """The test of an `indispensable` call may get another value, but is never withdrawn."""
        self._by_call: dict[str, Test] = {check.call: check for check in known}
        self._ever, self._indispensable = set(self._by_call), indispensable
        self.log: list[str] = []
        """Each test that was withdrawn or changed, and why."""

    @property
    def all(self) -> list[Test]:
        return list(self._by_call.values())

    @property
    def ground_truth(self) -> list[Check]:
        return [test for test in self.all if isinstance(test, Check) and test.is_ground_truth]

    @property
    def open_to_dispute(self) -> list[Test]:
        return [test for test in self.all if not test.is_ground_truth]

    @property
    def are_mostly_withdrawn(self) -> bool:
        return 2 * len(self._by_call) < len(self._ever)

    def add(self, tests: Iterable[Test]) -> None:
        for test in tests:
            standing = self._by_call.get(test.call)
            if test.call not in self._ever:
                self._ever.add(test.call)
                self._by_call[test.call] = test
            elif isinstance(standing, Check) and standing != test:
                author = standing.author
                self.log.append(f"Left out `{test}`: it contradicts `{standing}`, which a {author} wrote.")
            elif isinstance(test, WrittenTest) and standing and standing.as_test() != test.as_test():
                self.add([test.renamed()])

    def revise(self, doubted: Iterable[Test], answers: Mapping[str, Test]) -> list[Test]:
        """Puts the tester's new answers in place of its old ones. Gives the tests that changed."""
        changed = []
        for test in doubted:
            answer = answers.get(test.call)
            if answer is None:
                self._withdraw(test, "asked again, the tester did not stand by it")
            elif answer != test:
                self._by_call[test.call] = answer
                changed.append(answer)
                new = f" to `{answer}`" if isinstance(answer, Check) else ""
                self.log.append(
                    f"Changed `{test}`{new}: the tester worked it out again, without sight of the code."
                )
        return changed

    def withdraw_guesses(self, changed: Iterable[TestResult]) -> None:
        """A call with a second value, which the code does not give either, has no value that is known."""
        for result in changed:
            if isinstance(result.check, Check) and not result.passed:
                self._withdraw(result.check, "the tester has given two different values")

    def _withdraw(self, test: Test, why: str) -> None:
        if test.call not in self._indispensable:
            del self._by_call[test.call]
            self.log.append(f"Withdrew `{test}`: {why}.")
