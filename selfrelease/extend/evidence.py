"""Which checks stand. Where code and a model's test disagree, other implementations decide."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from selfrelease.extend.bench import Bench, Trial
from selfrelease.extend.checks import Check

WITNESSES = 2
WITNESS_ATTEMPTS = 3


class Evidence:
    def __init__(self, bench: Bench, known: Iterable[Check], ask_witness: Callable[[], str | None]) -> None:
        self._bench, self._ask_witness = bench, ask_witness
        self._by_call = {check.call: check for check in known}
        self._settled_calls = set(self._by_call)
        self._witnesses: list[str] = []
        self.log: list[str] = []
        """Each test that was dropped or changed, and why."""

    @property
    def checks(self) -> list[Check]:
        return list(self._by_call.values())

    @property
    def ground_truth(self) -> list[Check]:
        return [check for check in self.checks if check.author == "person"]

    def add(self, checks: Iterable[Check]) -> None:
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
        attempts = 0
        while self._bench.passes(source, self.ground_truth):
            last_word = attempts == WITNESS_ATTEMPTS or len(self._witnesses) >= WITNESSES
            failed = [trial for trial in self._bench.run(source, self.checks) if not trial.passed]
            settled = [self._weigh(trial, last_word) for trial in failed]
            if all(settled) or last_word:
                break
            attempts += 1
            witness = self._ask_witness()
            if witness and self._bench.passes(witness, self.ground_truth):
                self._witnesses.append(witness)
        return self._bench.run(source, self.checks)

    def witness_that_passes(self) -> str | None:
        return next((each for each in self._witnesses if self._bench.passes(each, self.checks)), None)

    def _weigh(self, trial: Trial, last_word: bool) -> bool:
        """Whether the dispute is over: the test is upheld, changed or dropped."""
        check = trial.check
        others = [self._bench.run(witness, [check])[0] for witness in self._witnesses]
        if any(other.passed for other in others):
            return True
        if any(other.outcome == trial.outcome for other in others):
            if check.is_data and trial.run.failure is None and not check.raises:
                self._by_call[check.call] = agreed = replace(check, expected=trial.run.output)
                self.log.append(
                    f"Changed `{check}` to `{agreed}`: two independent implementations give that."
                )
            else:
                self._drop(check, "two independent implementations fail it in the same way")
            return True
        if last_word and len(others) >= WITNESSES:
            self._drop(check, f"none of {len(others) + 1} implementations passes it, and they disagree")
            return True
        return False

    def _drop(self, check: Check, why: str) -> None:
        del self._by_call[check.call]
        self.log.append(f"Dropped `{check}`: {why}.")
