class DepotError(Exception):
    """The base of every error in this package."""


class UnknownProductError(DepotError):
    pass


class OutOfStockError(DepotError):
    def __init__(self, sku: str, wanted: int, available: int) -> None:
        super().__init__(f"{sku}: {wanted} wanted, {available} available")
        self.sku = sku
        self.wanted = wanted
        self.available = available


class OrderStateError(DepotError):
    pass
