import json


def cheapest_plant(light: str) -> str | None:
    with open("data/plants.json") as file:
        plants = [plant for plant in json.load(file) if plant["light"] == light and plant["stock"]]
    return min(plants, key=lambda plant: plant["price_cents"])["name"] if plants else None
