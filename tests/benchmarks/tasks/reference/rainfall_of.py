import csv


def rainfall_of(station: str) -> float:
    with open("data/weather.csv") as file:
        return sum(float(row["rain_mm"]) for row in csv.DictReader(file) if row["station"] == station)
