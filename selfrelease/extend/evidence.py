"""Which tests stand. Where code and a model's test disagree, other implementations decide."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from itertools import combinations

from selfrelease.extend.bench import Bench, TestResult
from selfrelease.extend.checks import Check
from selfrelease.extend.written_tests import Test

WITNESSES = 2
WITNESS_ATTEMPTS = 3
ADVOCATE_ATTEMPTS = 3


class Evidence:
    def __init__(
        self,
        bench: Bench,
        known: Iterable[Check],
        ask_witness: Callable[[], str | None],
        ask_advocate: Callable[[], str | None],
        indispensable: Collection[str] = (),
    ) -> None:
        """The test of an `indispensable` call may get another value, but is never dropped."""
        self._bench, self._indispensable = bench, indispensable
        self._ask_witness, self._ask_advocate = ask_witness, ask_advocate
        self._by_call: dict[str, Test] = {check.call: check for check in known}
        self._settled_calls = set(self._by_call)
        self._witnesses: list[str] = []
        self._advocates: list[str] = []
        self._adopted: set[str] = set()
        self._witness_attempts = self._advocate_attempts = 0
        self.log: list[str] = []
        """Each test that was dropped or changed, and why."""

    @property
    def checks(self) -> list[Test]:
        return list(self._by_call.values())

    @property
    def ground_truth(self) -> list[Check]:
        return [check for check in self.checks if isinstance(check, Check) and check.is_ground_truth]

    @property
    def open_to_dispute(self) -> list[Test]:
        return [check for check in self.checks if not check.is_ground_truth]

    def add(self, checks: Iterable[Test]) -> None:
        for check in checks:
            standing = self._by_call.get(check.call)
            if check.call not in self._settled_calls:
                self._settled_calls.add(check.call)
                self._by_call[check.call] = check
            elif standing and standing != check:
                self.log.append(
                    f"Dropped `{check}`: it contradicts `{standing}`, which a {standing.author} wrote."
                )

    def settle(self, source: str) -> list[TestResult]:
        """Overturns the model's tests that the evidence is against, and gives the results of the rest."""
        while self._bench.passes(source, self.ground_truth):
            witnesses = self._witnesses_of(source)
            failed = [result for result in self._bench.run(source, self.checks) if not result.passed]
            disputed = [result.check for result in failed if not self._weigh(result, witnesses)]
            if not disputed:
                break
            if self._witness_attempts >= WITNESS_ATTEMPTS or len(witnesses) >= WITNESSES:
                self._drop_unless_defended(source, disputed)
                break
            self._witness_attempts += 1
            witness = self._ask_witness()
            if witness and self._bench.passes(witness, self.ground_truth):
                self._witnesses.append(witness)
        return self._bench.run(source, self.checks)

    def adopt_rival(self) -> str | None:
        """A witness or an advocate that passes every test, to be the next draft."""
        for rival in [*self._witnesses, *self._advocates]:
            if self._bench.passes(rival, self.checks):
                self._adopted.add(rival)
                return rival
        return None

    def _witnesses_of(self, source: str) -> list[str]:
        """One that became the draft cannot second itself. The same text, written again, can."""
        witnesses = list(self._witnesses)
        if source in self._adopted and source in witnesses:
            witnesses.remove(source)
        return witnesses

    def _weigh(self, result: TestResult, witnesses: Sequence[str]) -> bool:
        """Whether the dispute is over: the test is upheld, changed or dropped."""
        check = result.check
        if result.trial.failure and result.trial.failure.kind not in ("exception", "test"):
            return True  # code that does not load, hangs or crashes is at fault whatever the test says
        others = [self._bench.run(witness, [check])[0] for witness in witnesses]
        if any(other.passed for other in others) or self._is_defended(check):
            return True
        agreed = _agreed(result, others)
        if agreed is None:
            return False
        may_change = not check.raises or check.call in self._indispensable
        may_change = may_change and self._bench.may_commit(agreed.trial.output)
        if isinstance(check, Check) and check.is_data and may_change and not agreed.trial.failure:
            self._by_call[check.call] = changed = replace(check, expected=agreed.trial.output, raises=None)
            self.log.append(f"Changed `{check}` to `{changed}`: two independent implementations give that.")
        else:
            self._drop(check, "two independent implementations fail it in the same way")
        return True

    def _drop_unless_defended(self, source: str, disputed: Sequence[Test]) -> None:
        """Nothing backs the code here but the examples, so its failures alone do not condemn the tests."""
        if self.ground_truth:
            self._seek_advocate(source, disputed)
        for check in (each for each in disputed if not self._is_defended(each)):
            if (others := len(self._witnesses_of(source))) >= WITNESSES:
                self._drop(check, f"none of {others + 1} implementations passes it, and they disagree")
            elif self.ground_truth:
                self._drop(check, "no implementation that meets the examples passes it")

    def _seek_advocate(self, source: str, disputed: Sequence[Test]) -> None:
        """Code written to pass the tests. It counts only if it also passes all that `source` does."""
        passed = [result.check for result in self._bench.run(source, self.checks) if result.passed]
        while self._advocate_attempts < ADVOCATE_ATTEMPTS:
            self._advocate_attempts += 1
            advocate = self._ask_advocate()
            if not (advocate and self._bench.passes(advocate, passed)):
                continue
            if any(result.passed for result in self._bench.run(advocate, disputed)):
                self._advocates.append(advocate)
                return

    def _is_defended(self, check: Test) -> bool:
        return any(self._bench.passes(advocate, [check]) for advocate in self._advocates)

    def _drop(self, check: Test, why: str) -> None:
        if check.call not in self._indispensable:
            del self._by_call[check.call]
            self.log.append(f"Dropped `{check}`: {why}.")


def _agreed(draft: TestResult, witnesses: Sequence[TestResult]) -> TestResult | None:
    """What two of them did alike. Two witnesses can outvote the draft."""
    pairs = combinations([draft, *witnesses], 2)
    return next((one for one, other in pairs if one.outcome == other.outcome), None)
