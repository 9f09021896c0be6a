from dataclasses import dataclass, field
from datetime import date, timedelta

from depot.orders import Order
from depot.pricing import Discount, TaxTable, format_cents


@dataclass(frozen=True)
class Payment:
    cents: int
    day: date


@dataclass
class Invoice:
    order: Order
    total_cents: int
    due: date
    payments: list[Payment] = field(default_factory=list)

    def balance_cents(self) -> int:
        return self.total_cents - sum(payment.cents for payment in self.payments)

    def pay(self, cents: int, day: date) -> None:
        if not 0 < cents <= self.balance_cents():
            raise ValueError(f"the balance is {format_cents(self.balance_cents())}")
        self.payments.append(Payment(cents, day))

    def days_overdue(self, today: date) -> int:
        return max((today - self.due).days, 0) if self.balance_cents() else 0


class Ledger:
    """Issues invoices, and knows what each account owes."""

    def __init__(self, taxes: TaxTable, days_to_pay: int = 30) -> None:
        self.taxes = taxes
        self.days_to_pay = days_to_pay
        self.invoices: list[Invoice] = []

    def issue(self, order: Order, today: date, discount: Discount | None = None) -> Invoice:
        total = order.subtotal_cents() + self.taxes.tax_cents(order)
        total -= discount.cents_off(order) if discount else 0
        invoice = Invoice(order, total, today + timedelta(days=self.days_to_pay))
        self.invoices.append(invoice)
        return invoice

    def owed_cents(self, account: str) -> int:
        return sum(each.balance_cents() for each in self.invoices if each.order.account == account)

    def statement(self, account: str) -> str:
        rows = [
            f"order {each.order.number}: {format_cents(each.balance_cents())}, due {each.due}"
            for each in self.invoices
            if each.order.account == account
        ]
        return "\n".join([*rows, f"total: {format_cents(self.owed_cents(account))}"])
