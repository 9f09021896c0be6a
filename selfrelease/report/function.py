"""A function that a model wrote, with its tests, for a person to look over."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from selfrelease.report.text import shown_value


def function_lines(
    source: str, checks: Sequence[tuple[str, str]], remarks: Sequence[str], coverage: str
) -> Iterator[Text]:
    """Each check comes with who wrote it."""
    yield Text()
    yield from (
        Text.assemble(("  | ", "dim"), shown_value(line.expandtabs(4))) for line in source.splitlines()
    )
    yield Text()
    for check, author in checks:
        yield Text.assemble(("  passes ", "green"), shown_value(check, 200), (f"  (by a {author})", "dim"))
    yield from (Text(f"  {shown_value(remark, 300)}", "yellow") for remark in remarks)
    yield Text(f"  {coverage}.")
    yield Text()
