"""The first diagnostic script, and the one that stands in where a model's does not work."""

from typing import Any


def diagnose(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    groups: dict[str, list[dict[str, Any]]] = {}
    for record in records:
        if not record["passed"]:
            groups.setdefault(record["symptom"], []).append(record)
    return [
        {"symptom": symptom, "trigger": group[0]["description"], "cases": [each["id"] for each in group]}
        for symptom, group in groups.items()
    ]
