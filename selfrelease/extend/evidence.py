"""Which tests stand. Where code and a model's test disagree, other implementations decide."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from selfrelease.extend.bench import Bench, Trial
from selfrelease.extend.checks import Check
from selfrelease.extend.written_tests import Test

WITNESSES = 2
WITNESS_ATTEMPTS = 3


class Evidence:
    def __init__(
        self,
        bench: Bench,
        known: Iterable[Check],
        ask_witness: Callable[[], str | None],
        indispensable: Collection[str] = (),
    ) -> None:
        """The test of an `indispensable` call may get another value, but is never dropped."""
        self._bench, self._ask_witness, self._indispensable = bench, ask_witness, indispensable
        self._by_call: dict[str, Test] = {check.call: check for check in known}
        self._settled_calls = set(self._by_call)
        self._witnesses: list[str] = []
        self._attempts = 0
        self.log: list[str] = []
        """Each test that was dropped or changed, and why."""

    @property
    def checks(self) -> list[Test]:
        return list(self._by_call.values())

    @property
    def ground_truth(self) -> list[Check]:
        return [check for check in self.checks if isinstance(check, Check) and check.is_ground_truth]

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

    def settle(self, source: str) -> list[Trial]:
        """Overturns the model's tests that the evidence is against, and gives the results of the rest."""
        while self._bench.passes(source, self.ground_truth):
            last_word = self._attempts >= WITNESS_ATTEMPTS or len(self._witnesses) >= WITNESSES
            failed = [trial for trial in self._bench.run(source, self.checks) if not trial.passed]
            settled = [self._weigh(trial, last_word) for trial in failed]
            if all(settled) or last_word:
                break
            self._attempts += 1
            witness = self._ask_witness()
            if witness and self._bench.passes(witness, self.ground_truth):
                self._witnesses.append(witness)
        return self._bench.run(source, self.checks)

    def witness_that_passes(self) -> str | None:
        return next((each for each in self._witnesses if self._bench.passes(each, self.checks)), None)

    def _weigh(self, trial: Trial, last_word: bool) -> bool:
        """Whether the dispute is over: the test is upheld, changed or dropped."""
        check = trial.check
        if trial.run.failure and trial.run.failure.kind not in ("exception", "test"):
            return True  # code that does not load, hangs or crashes is at fault whatever the test says
        others = [self._bench.run(witness, [check])[0] for witness in self._witnesses]
        if any(other.passed for other in others):
            return True
        if any(other.outcome == trial.outcome for other in others):
            if isinstance(check, Check) and check.is_data and not (trial.run.failure or check.raises):
                self._by_call[check.call] = agreed = replace(check, expected=trial.run.output)
                self.log.append(
                    f"Changed `{check}` to `{agreed}`: two independent implementations give that."
                )
            else:
                self._drop(check, "two independent implementations fail it in the same way")
            return True
        if last_word and len(others) >= WITNESSES:
            self._drop(check, f"none of {len(others) + 1} implementations passes it, and they disagree")
        elif last_word and self.ground_truth:
            self._drop(check, "no implementation that meets the examples passes it")
        return last_word

    def _drop(self, check: Test, why: str) -> None:
        if check.call not in self._indispensable:
            del self._by_call[check.call]
            self.log.append(f"Dropped `{check}`: {why}.")
