from depot.orders import Order
from depot.stock import Warehouse


def shortages(order: Order, warehouse: Warehouse) -> dict[str, int]:
    gaps = {line.product.sku: line.quantity - warehouse.available(line.product.sku) for line in order.lines}
    return {sku: gap for sku, gap in gaps.items() if gap > 0}
