from dataclasses import dataclass

from depot.errors import OutOfStockError


@dataclass(frozen=True)
class Movement:
    sku: str
    change: int
    reason: str


class Warehouse:
    """Counts units by SKU. A reserved unit is on hand, but not available."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._on_hand: dict[str, int] = {}
        self._reserved: dict[str, int] = {}
        self._movements: list[Movement] = []

    def skus(self) -> list[str]:
        """Every SKU that it has ever received, sorted."""
        return sorted(self._on_hand)

    def on_hand(self, sku: str) -> int:
        return self._on_hand.get(sku, 0)

    def reserved(self, sku: str) -> int:
        return self._reserved.get(sku, 0)

    def available(self, sku: str) -> int:
        """On hand, less what is reserved."""
        return self.on_hand(sku) - self.reserved(sku)

    def receive(self, sku: str, quantity: int) -> None:
        _require_positive(quantity)
        self._move(sku, quantity, "received")

    def reserve(self, sku: str, quantity: int) -> None:
        self._require_available(sku, quantity)
        self._reserved[sku] = self.reserved(sku) + quantity

    def release(self, sku: str, quantity: int) -> None:
        _require_positive(quantity)
        if quantity > self.reserved(sku):
            raise ValueError(f"only {self.reserved(sku)} of {sku} are reserved")
        self._reserved[sku] -= quantity

    def pick(self, sku: str, quantity: int) -> None:
        """Takes reserved units off the shelf."""
        self.release(sku, quantity)
        self._move(sku, -quantity, "picked")

    def write_off(self, sku: str, quantity: int) -> None:
        self._require_available(sku, quantity)
        self._move(sku, -quantity, "written off")

    def transfer(self, sku: str, quantity: int, other: "Warehouse") -> None:
        self._require_available(sku, quantity)
        self._move(sku, -quantity, f"sent to {other.name}")
        other.receive(sku, quantity)

    def movements(self, sku: str) -> list[Movement]:
        return [movement for movement in self._movements if movement.sku == sku]

    def _require_available(self, sku: str, quantity: int) -> None:
        _require_positive(quantity)
        if quantity > self.available(sku):
            raise OutOfStockError(sku, quantity, self.available(sku))

    def _move(self, sku: str, change: int, reason: str) -> None:
        self._on_hand[sku] = self.on_hand(sku) + change
        self._movements.append(Movement(sku, change, reason))


def _require_positive(quantity: int) -> None:
    if quantity <= 0:
        raise ValueError("a quantity must be positive")
