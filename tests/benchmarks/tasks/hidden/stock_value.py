from depot.catalog import Catalog, Product
from depot.stock import Warehouse
from functions.stock_value import stock_value


def test_reserved_units_count_and_unstocked_products_do_not():
    catalog = Catalog([Product("A", "bolt", 20), Product("B", "nut", 5), Product("C", "saw", 900)])
    warehouse = Warehouse("north")
    assert stock_value(warehouse, catalog) == 0
    warehouse.receive("A", 10)
    warehouse.receive("B", 4)
    warehouse.reserve("A", 3)
    assert stock_value(warehouse, catalog) == 220
