import math
from dataclasses import dataclass, field

from depot.orders import Order


@dataclass
class Parcel:
    contents: dict[str, int] = field(default_factory=dict)
    weight_grams: int = 0

    def put(self, sku: str, weight_grams: int) -> None:
        self.contents[sku] = self.contents.get(sku, 0) + 1
        self.weight_grams += weight_grams


@dataclass(frozen=True)
class Carrier:
    name: str
    base_cents: int
    cents_per_kilo: int
    max_grams: int = 30_000

    def takes(self, parcel: Parcel) -> bool:
        return parcel.weight_grams <= self.max_grams

    def quote_cents(self, parcel: Parcel) -> int:
        """Each kilo that is begun is paid in full."""
        if not self.takes(parcel):
            raise ValueError(f"{self.name} takes at most {self.max_grams} g")
        return self.base_cents + self.cents_per_kilo * math.ceil(parcel.weight_grams / 1000)


def pack(order: Order, max_grams: int) -> list[Parcel]:
    """Heaviest units first, each into the first parcel with room."""
    units = [line.product for line in order.lines for _ in range(line.quantity)]
    parcels: list[Parcel] = []
    for product in sorted(units, key=lambda unit: -unit.weight_grams):
        if product.weight_grams > max_grams:
            raise ValueError(f"{product.sku} is too heavy for any parcel")
        roomy = (parcel for parcel in parcels if parcel.weight_grams + product.weight_grams <= max_grams)
        parcel = next(roomy, None)
        if parcel is None:
            parcel = Parcel()
            parcels.append(parcel)
        parcel.put(product.sku, product.weight_grams)
    return parcels
