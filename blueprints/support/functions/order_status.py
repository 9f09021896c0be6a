import json
from pathlib import Path


def order_status(order_id: str) -> dict[str, str]:
    orders = json.loads(Path("data/shop.json").read_text())["orders"]
    return orders.get(order_id.strip().upper(), {"status": "unknown order"})
