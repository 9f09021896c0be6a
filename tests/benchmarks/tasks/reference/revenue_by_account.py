from depot.orders import OrderBook, Status


def revenue_by_account(book: OrderBook) -> dict[str, int]:
    revenue: dict[str, int] = {}
    for order in book.with_status(Status.SHIPPED):
        revenue[order.account] = revenue.get(order.account, 0) + order.subtotal_cents()
    return revenue
