from dataclasses import dataclass
from datetime import date
from enum import Enum

from depot.errors import OrderStateError, UnknownProductError
from depot.orders import Order, OrderLine, Status
from depot.stock import Warehouse


class Condition(Enum):
    SEALED = "sealed"
    OPENED = "opened"
    DAMAGED = "damaged"


REFUND_PERCENT = {Condition.SEALED: 100, Condition.OPENED: 80, Condition.DAMAGED: 0}


@dataclass(frozen=True)
class Return:
    order_number: int
    sku: str
    quantity: int
    condition: Condition
    day: date
    refund_cents: int


class ReturnsDesk:
    """Takes goods back, and restocks those that are still sealed."""

    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse = warehouse
        self._returns: list[Return] = []

    def returnable(self, order: Order, sku: str) -> int:
        taken_back = sum(each.quantity for each in self.of_order(order.number) if each.sku == sku)
        return _line_of(order, sku).quantity - taken_back

    def accept(self, order: Order, sku: str, quantity: int, condition: Condition, day: date) -> Return:
        if order.status is not Status.SHIPPED:
            raise OrderStateError(f"order {order.number} has not been shipped")
        if not 0 < quantity <= self.returnable(order, sku):
            raise ValueError(f"at most {self.returnable(order, sku)} of {sku} can come back")
        price = _line_of(order, sku).product.price_cents
        refund = price * quantity * REFUND_PERCENT[condition] // 100
        accepted = Return(order.number, sku, quantity, condition, day, refund)
        self._returns.append(accepted)
        if condition is Condition.SEALED:
            self.warehouse.receive(sku, quantity)
        return accepted

    def of_order(self, number: int) -> list[Return]:
        return [each for each in self._returns if each.order_number == number]

    def refunded_cents(self, since: date) -> int:
        return sum(each.refund_cents for each in self._returns if each.day >= since)


def _line_of(order: Order, sku: str) -> OrderLine:
    for line in order.lines:
        if line.product.sku == sku:
            return line
    raise UnknownProductError(sku)
