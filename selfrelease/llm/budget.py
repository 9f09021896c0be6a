"""Counts what a command spends, and refuses the call that could pass a limit."""

import threading
from collections import Counter
from dataclasses import dataclass

from pydantic import Field

from selfrelease.core.errors import BudgetError, InputError
from selfrelease.core.strict import Strict


class Price(Strict):
    """In US dollars a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    max_output_tokens: int = Field(8192, gt=0)
    """The cap put on a request that has none while `--budget-usd` is in force."""

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


@dataclass(frozen=True)
class Reservation:
    model: str
    usd: float = 0
    output_cap: int | None = None
    """Set where the request must be given this cap for the reservation to cover it."""


class Budget:
    def __init__(
        self, prices: dict[str, Price], max_calls: int | None = None, max_usd: float | None = None
    ) -> None:
        self._prices, self._max_calls, self._max_usd = prices, max_calls, max_usd
        self._changed = threading.Condition()
        self._attempts = 0
        self._open: list[Reservation] = []
        self._dearest_call: dict[str, float] = {}
        self.calls = self.replayed_calls = self.tokens = 0
        self.refusals: Counter[tuple[int, str]] = Counter()
        """The requests that a provider refused, by its status and its words."""
        self.usd: float | None = 0.0 if prices else None
        """None where a model that was called has no price."""

    def reserve(self, model: str, request_bytes: int, output_cap: int | None) -> Reservation:
        """Set aside the most that one attempt can cost, waiting for open calls where that helps."""
        with self._changed:
            while (reservation := self._affordable(model, request_bytes, output_cap)) is None:
                self._changed.wait()
            if self._max_calls is not None and self._attempts >= self._max_calls:
                raise BudgetError(
                    f"The limit of {self._max_calls:,} model calls (--max-calls) is reached",
                    "Run the same command again to go on from here.",
                )
            self._attempts += 1
            self._open.append(reservation)
            return reservation

    def settle(self, reservation: Reservation, tokens: tuple[int, int] | None, *, answered: bool) -> None:
        """`tokens` is input and output, or None where the provider did not say."""
        with self._changed:
            self._open.remove(reservation)
            if answered:
                self.calls += 1
                self.tokens += sum(tokens or ())
                price = self._prices.get(reservation.model)
                if price is None or self.usd is None:
                    self.usd = None
                else:
                    cost = price.of(*tokens) if tokens else reservation.usd
                    self.usd += cost
                    self._dearest_call[reservation.model] = max(
                        cost, self._dearest_call.get(reservation.model, 0)
                    )
            self._changed.notify_all()

    def count_replays(self, calls: int) -> None:
        with self._changed:
            self.replayed_calls += calls

    def count_refusal(self, status: int, message: str) -> None:
        with self._changed:
            self.refusals[status, message] += 1

    def _affordable(self, model: str, request_bytes: int, output_cap: int | None) -> Reservation | None:
        if self._max_usd is None:
            return Reservation(model)
        if (price := self._prices.get(model)) is None:
            raise InputError(
                f"--budget-usd needs a price for the model {model!r}",
                f"Add `prices: {{{model}: {{input: 1.0, output: 4.0}}}}` (US dollars a million tokens) "
                "to selfrelease.yaml on main.",
            )
        left = self._max_usd - (self.usd or 0) - sum(reservation.usd for reservation in self._open)
        # A token takes at least a byte. Images and hosted tools can cost more than their bytes, so a
        # model's first call goes alone, and none is expected to cost less than the dearest so far.
        floor = self._dearest_call.get(model)
        cap = output_cap or price.max_output_tokens
        worst = max(price.of(request_bytes, cap), floor or 0)
        if self._open and (worst > left or floor is None):
            return None
        if worst <= left:
            return Reservation(model, worst, None if output_cap or not price.output else cap)
        affordable_output = (
            int((left - price.of(request_bytes, 0)) * 1e6 / price.output) if price.output else 0
        )
        if affordable_output < 1 or left < (floor or 0):
            raise self.exhausted()
        return Reservation(model, left, affordable_output)

    def exhausted(self) -> BudgetError:
        return BudgetError(
            f"${self.usd or 0:.4f} is spent, and the next reply may not fit ${self._max_usd:g} "
            "(--budget-usd) or its price's max_output_tokens",
            "Run the command again, with a larger budget if it made no progress.",
        )
