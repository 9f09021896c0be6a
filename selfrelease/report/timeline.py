"""`log` and `blame`, for a person."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich.text import Text

from selfrelease.decision.verdict import Usage
from selfrelease.report.terminal import COLOURS
from selfrelease.report.text import cost_of, flips_in, one_line, title_of

Entry = dict[str, Any]


def log_lines(decisions: Sequence[Entry], holdouts: Sequence[Entry]) -> Iterator[Text]:
    for each in sorted([*decisions, *holdouts], key=lambda each: each["place"]):
        date = (each["date"][:16].replace("T", " ") + "  ", "dim")
        if "verdict" not in each:
            yield Text.assemble(date, one_line(each["summary"]))
            continue
        label = (f"{title_of(each):<9}", f"bold {COLOURS[each['verdict']]}")
        yield Text.assemble(date, label, f"{_name_of(each)}: {one_line(each['summary'], 100)}")
        cost = [cost_of(Usage(**each["usage"]))] if each["usage"]["runs"] else []
        yield Text(" " * 27 + "; ".join([*flips_in(each), *cost]), "dim")


def blame_lines(events: Sequence[Entry]) -> Iterator[Text]:
    for each in events:
        change = each["change"].replace("_", " ")
        colour = "red" if change.endswith(("regressed", "given up")) else "green"
        mark = f" ({each['status']})" if each["status"] in ("untested", "failed") else ""
        waiver = f" (waived, because {one_line(each['waived'], 200)})" if each["waived"] else ""
        yield Text.assemble(
            (each["date"][:10] + "  ", "dim"),
            (f"{change:<10} ", f"bold {colour}"),
            f"{_name_of(each)}{mark}: {one_line(each['summary'], 100)}{waiver}",
        )


def _name_of(entry: Entry) -> str:
    return one_line(", ".join(entry["releases"]) or entry["branch"], 100)
