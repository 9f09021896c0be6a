import csv


def frost_days(station: str) -> list[str]:
    with open("data/weather.csv") as file:
        rows = [row for row in csv.DictReader(file) if row["station"] == station]
    return sorted(row["date"] for row in rows if float(row["low_c"]) < 0)
