from dataclasses import dataclass

from depot.orders import Order


class Discount:
    """A rule that takes something off an order."""

    def cents_off(self, order: Order) -> int:
        raise NotImplementedError


@dataclass
class PercentOff(Discount):
    percent: int

    def cents_off(self, order: Order) -> int:
        return order.subtotal_cents() * self.percent // 100


@dataclass
class AmountOff(Discount):
    cents: int
    minimum_cents: int = 0

    def cents_off(self, order: Order) -> int:
        subtotal = order.subtotal_cents()
        return min(self.cents, subtotal) if subtotal >= self.minimum_cents else 0


@dataclass
class EveryNthFree(Discount):
    sku: str
    nth: int

    def cents_off(self, order: Order) -> int:
        lines = (line for line in order.lines if line.product.sku == self.sku)
        return sum(line.quantity // self.nth * line.product.price_cents for line in lines)


class TaxTable:
    """Rates in percent, by category."""

    def __init__(self, standard: int, reduced: dict[str, int] | None = None) -> None:
        self.standard = standard
        self._reduced = dict(reduced or {})

    def rate_of(self, category: str) -> int:
        return self._reduced.get(category, self.standard)

    def tax_cents(self, order: Order) -> int:
        return sum(line.total_cents() * self.rate_of(line.product.category) // 100 for line in order.lines)


def format_cents(cents: int) -> str:
    sign = "-" if cents < 0 else ""
    return f"{sign}{abs(cents) // 100}.{abs(cents) % 100:02}"
