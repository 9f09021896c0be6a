from depot.catalog import Product
from depot.orders import OrderBook, Status
from functions.revenue_by_account import revenue_by_account


def test_only_shipped_orders_count():
    book = OrderBook()
    assert revenue_by_account(book) == {}
    for account, quantity, is_shipped in (("x", 1, True), ("x", 2, True), ("x", 9, False), ("y", 4, False)):
        order = book.open(account)
        order.add(Product("A", "bolt", 100), quantity)
        order.move_to(Status.CONFIRMED)
        if is_shipped:
            order.move_to(Status.SHIPPED)
    assert revenue_by_account(book) == {"x": 300}
