"""A round of `evolve`, and a change that awaits review, for a person."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from selfrelease.decision.verdict import Usage, Verdict
from selfrelease.report.ruled_out import in_short
from selfrelease.report.terminal import headline
from selfrelease.report.text import cost_of, one_line, shown_value, side_lines, summary_of

PATCH_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def round_lines(
    number: int | None, verdict: Verdict, edits: Sequence[str], proposing: Usage
) -> Iterator[Text]:
    title, *reasons = headline(verdict)
    yield Text.assemble((f"Round {number} ", "bold"), title)
    yield from reasons
    rows = [("edits", ", ".join(edits)), ("targets", ", ".join(verdict.intent.targets.symptoms))]
    for comparison in verdict.blueprints.values():
        rows += [("flips", summary_of(comparison.flips)), *side_lines(comparison).items()]
        if verdict.outcome == "promote":
            rows.append(("ruled out", in_short(comparison)))
    rows += [
        ("proposing", cost_of(proposing)),
        *([("gating", cost_of(verdict.usage))] if verdict.sandbox else []),
    ]
    for label, value in (row for row in rows if row[1]):
        yield Text.assemble((f"  {label:<10} ", "dim"), one_line(value))
    yield Text()


def patch_lines(patch: str) -> Iterator[Text]:
    for line in patch.splitlines():
        if not line.startswith(("diff --git ", "index ", "new file mode ")):
            yield Text.assemble(
                ("  | ", "dim"), (shown_value(line.expandtabs(4)), PATCH_COLOURS.get(line[:1], ""))
            )
