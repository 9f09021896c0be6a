from dataclasses import dataclass

from depot.errors import UnknownProductError


@dataclass(frozen=True)
class Product:
    sku: str
    name: str
    price_cents: int
    weight_grams: int = 0
    category: str = "general"

    def __post_init__(self) -> None:
        if self.price_cents < 0 or self.weight_grams < 0:
            raise ValueError("a price or a weight cannot be negative")


class Catalog:
    """Every product that can be sold."""

    def __init__(self, products: list[Product] | None = None) -> None:
        self._products: dict[str, Product] = {}
        self._discontinued: set[str] = set()
        for product in products or []:
            self.add(product)

    def __contains__(self, sku: str) -> bool:
        return sku in self._products

    def __len__(self) -> int:
        return len(self._products)

    def add(self, product: Product) -> None:
        if product.sku in self._products:
            raise ValueError(f"{product.sku} is in the catalog already")
        self._products[product.sku] = product

    def get(self, sku: str) -> Product:
        if sku not in self._products:
            raise UnknownProductError(sku)
        return self._products[sku]

    def products(self) -> list[Product]:
        """In the order of their SKUs, discontinued ones too."""
        return [self._products[sku] for sku in sorted(self._products)]

    def discontinue(self, sku: str) -> None:
        self._discontinued.add(self.get(sku).sku)

    def is_discontinued(self, sku: str) -> bool:
        return sku in self._discontinued

    def in_category(self, category: str) -> list[Product]:
        return [product for product in self.products() if product.category == category]

    def search(self, word: str) -> list[Product]:
        return [product for product in self.products() if word.lower() in product.name.lower()]
