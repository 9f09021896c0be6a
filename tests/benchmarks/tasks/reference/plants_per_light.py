import json
from collections import Counter


def plants_per_light(max_cents: int) -> dict[str, int]:
    with open("data/plants.json") as file:
        return dict(Counter(plant["light"] for plant in json.load(file) if plant["price_cents"] <= max_cents))
