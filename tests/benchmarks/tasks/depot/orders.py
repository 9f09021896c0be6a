from dataclasses import dataclass, field
from enum import Enum

from depot.catalog import Product
from depot.errors import OrderStateError


class Status(Enum):
    OPEN = "open"
    CONFIRMED = "confirmed"
    SHIPPED = "shipped"
    CANCELLED = "cancelled"


NEXT_STATUSES = {
    Status.OPEN: {Status.CONFIRMED, Status.CANCELLED},
    Status.CONFIRMED: {Status.SHIPPED, Status.CANCELLED},
    Status.SHIPPED: set(),
    Status.CANCELLED: set(),
}


@dataclass
class OrderLine:
    product: Product
    quantity: int

    def total_cents(self) -> int:
        return self.product.price_cents * self.quantity


@dataclass
class Order:
    number: int
    account: str
    lines: list[OrderLine] = field(default_factory=list)
    status: Status = Status.OPEN

    def add(self, product: Product, quantity: int) -> None:
        """A product that is there already gets a larger quantity."""
        self._require_open()
        if quantity <= 0:
            raise ValueError("a quantity must be positive")
        for line in self.lines:
            if line.product.sku == product.sku:
                line.quantity += quantity
                return
        self.lines.append(OrderLine(product, quantity))

    def remove(self, sku: str) -> None:
        self._require_open()
        self.lines = [line for line in self.lines if line.product.sku != sku]

    def subtotal_cents(self) -> int:
        return sum(line.total_cents() for line in self.lines)

    def units(self) -> int:
        return sum(line.quantity for line in self.lines)

    def move_to(self, status: Status) -> None:
        if status not in NEXT_STATUSES[self.status]:
            raise OrderStateError(f"a {self.status.value} order cannot become {status.value}")
        self.status = status

    def _require_open(self) -> None:
        if self.status is not Status.OPEN:
            raise OrderStateError(f"order {self.number} is {self.status.value}")


class OrderBook:
    """Numbers orders, and keeps them all."""

    def __init__(self) -> None:
        self._orders: list[Order] = []

    def open(self, account: str) -> Order:
        order = Order(len(self._orders) + 1, account)
        self._orders.append(order)
        return order

    def get(self, number: int) -> Order:
        if not 1 <= number <= len(self._orders):
            raise KeyError(number)
        return self._orders[number - 1]

    def orders(self) -> list[Order]:
        return list(self._orders)

    def with_status(self, status: Status) -> list[Order]:
        return [order for order in self._orders if order.status is status]

    def of_account(self, account: str) -> list[Order]:
        return [order for order in self._orders if order.account == account]
