from dataclasses import dataclass, field
from datetime import date, timedelta

from depot.errors import OrderStateError, UnknownProductError
from depot.stock import Warehouse


@dataclass
class Supplier:
    code: str
    lead_days: int
    costs_cents: dict[str, int] = field(default_factory=dict)
    case_size: int = 1

    def sells(self, sku: str) -> bool:
        return sku in self.costs_cents

    def whole_cases(self, quantity: int) -> int:
        """The smallest quantity that it ships and that covers this one."""
        return -(-quantity // self.case_size) * self.case_size

    def cost_cents(self, sku: str, quantity: int) -> int:
        if not self.sells(sku):
            raise UnknownProductError(sku)
        return self.costs_cents[sku] * self.whole_cases(quantity)


@dataclass
class Purchase:
    supplier: Supplier
    sku: str
    quantity: int
    placed: date
    is_delivered: bool = False

    def due(self) -> date:
        return self.placed + timedelta(days=self.supplier.lead_days)

    def is_late(self, today: date) -> bool:
        return not self.is_delivered and today > self.due()


class Purchasing:
    """What has been ordered from suppliers for one warehouse."""

    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse = warehouse
        self.purchases: list[Purchase] = []

    def place(self, supplier: Supplier, sku: str, quantity: int, today: date) -> Purchase:
        if not supplier.sells(sku):
            raise UnknownProductError(sku)
        purchase = Purchase(supplier, sku, supplier.whole_cases(quantity), today)
        self.purchases.append(purchase)
        return purchase

    def deliver(self, purchase: Purchase) -> None:
        if purchase.is_delivered:
            raise OrderStateError("it has been delivered already")
        self.warehouse.receive(purchase.sku, purchase.quantity)
        purchase.is_delivered = True

    def incoming(self, sku: str) -> int:
        return sum(each.quantity for each in self.purchases if each.sku == sku and not each.is_delivered)
