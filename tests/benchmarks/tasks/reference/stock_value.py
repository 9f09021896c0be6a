from depot.catalog import Catalog
from depot.stock import Warehouse


def stock_value(warehouse: Warehouse, catalog: Catalog) -> int:
    return sum(warehouse.on_hand(sku) * catalog.get(sku).price_cents for sku in warehouse.skus())
