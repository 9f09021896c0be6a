from depot.errors import OutOfStockError
from depot.orders import Order, Status
from depot.shipping import Carrier, Parcel, pack
from depot.stock import Warehouse


class Fulfilment:
    """Takes orders through one warehouse."""

    def __init__(self, warehouse: Warehouse, carrier: Carrier) -> None:
        self.warehouse = warehouse
        self.carrier = carrier

    def confirm(self, order: Order) -> None:
        """Reserves every line, or none."""
        for line in order.lines:
            available = self.warehouse.available(line.product.sku)
            if available < line.quantity:
                raise OutOfStockError(line.product.sku, line.quantity, available)
        order.move_to(Status.CONFIRMED)
        for line in order.lines:
            self.warehouse.reserve(line.product.sku, line.quantity)

    def cancel(self, order: Order) -> None:
        was_confirmed = order.status is Status.CONFIRMED
        order.move_to(Status.CANCELLED)
        for line in order.lines if was_confirmed else []:
            self.warehouse.release(line.product.sku, line.quantity)

    def ship(self, order: Order) -> list[Parcel]:
        parcels = pack(order, self.carrier.max_grams)
        order.move_to(Status.SHIPPED)
        for line in order.lines:
            self.warehouse.pick(line.product.sku, line.quantity)
        return parcels
