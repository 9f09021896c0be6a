import json
from pathlib import Path


def part_price(part: str) -> str:
    prices = json.loads(Path("data/shop.json").read_text())["prices"]
    price = prices.get(part.strip().lower())
    return f"{price} euros" if price else "We do not sell that."
