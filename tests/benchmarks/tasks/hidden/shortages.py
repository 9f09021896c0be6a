from depot.catalog import Product
from depot.orders import Order
from depot.stock import Warehouse
from functions.shortages import shortages


def test_only_what_is_not_available_is_missing():
    order, warehouse = Order(1, "acct-1"), Warehouse("north")
    assert shortages(order, warehouse) == {}
    for sku, wanted in (("A", 5), ("B", 2), ("C", 1)):
        order.add(Product(sku, "part", 10), wanted)
    warehouse.receive("A", 6)
    warehouse.reserve("A", 4)
    warehouse.receive("B", 2)
    assert shortages(order, warehouse) == {"A": 3, "C": 1}
