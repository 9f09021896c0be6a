"""CSV and TSV, as spreadsheets and people save them. Every cell stays text."""

import contextlib
import csv
import io
import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from selfrelease.blueprint.documents import MAX_FILE_BYTES, InvisibleCharacterError, refuse_fence
from selfrelease.core.errors import InputError

TABLES = (".csv", ".tsv")
SEPARATORS = ",;\t|"
MAX_ROWS_ABOVE_HEADER = 50


@dataclass(frozen=True)
class Header:
    """How to tell the header from the titles above it, and what to say where there is none."""

    fits: Callable[[list[str]], bool]
    needs: str
    fix: str


def plain(name: str) -> str:
    """A column's name, however it was typed."""
    return "_".join(name.casefold().replace("-", " ").split())


def table_rows(name: str, text: str, header: Header) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row below the header with its line, by the names of its columns."""
    if all(letter.isspace() or letter in SEPARATORS for letter in text):
        return
    refuse_fence(name, text)
    if "\0" in text:  # the csv module would take it into a cell
        raise InvisibleCharacterError(name, text, "\0")
    csv.field_size_limit(MAX_FILE_BYTES)
    separator, header_line, titles = _find_header(name, text, header)
    # Spaces around the names show that the file was lined up by hand.
    padded = any(title != title.lstrip() for title in titles[1:])
    trimmed = padded or all(title != title.rstrip() for title in titles[:-1] or [""])
    names = [title.strip() for title in titles]
    uses = Counter(plain(each) for each in names if each)
    if twice := next((each for each, count in uses.items() if count > 1), None):
        raise InputError(f"{name}:{header_line}: two columns are named `{twice}`", "Rename one.")
    width = max((index + 1 for index, each in enumerate(names) if each), default=0)
    for line, cells in _records(name, text, separator, padded=padded, below=header_line):
        if not any(map(str.strip, cells)) or [cell.strip() for cell in cells] == names:
            continue
        if any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{name}:{line}: this row has more cells than the header has names",
                f"Put double quotes around a cell that holds {separator!r}, or name the column.",
            )
        row = zip(names, map(str.strip, cells) if trimmed else cells, strict=False)
        yield line, {column: cell.replace("\r\n", "\n") for column, cell in row if column}


def _find_header(name: str, text: str, header: Header) -> tuple[str, int, list[str]]:
    """The row that fits with the most names, under whichever separator gives it those."""
    found = []
    for separator in SEPARATORS:
        with contextlib.suppress(csv.Error):
            reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
            for cells in itertools.islice(reader, MAX_ROWS_ABOVE_HEADER):
                names = [plain(cell.strip().strip('"')) for cell in cells if cell.strip()]
                if header.fits(names):
                    titles = [cell.replace('"', "") for cell in cells]
                    found.append((len(names) > 1, -reader.line_num, len(names), separator, titles))
    if not found:
        first = text.strip().splitlines()[0][:80]
        raise InputError(f"{name}:1: no header row has {header.needs}; the file starts {first!r}", header.fix)
    _, line, count, separator, titles = max(found, key=lambda each: each[:3])
    return ("\t" if count == 1 and name.lower().endswith(".tsv") else separator), -line, titles


def _records(
    name: str, text: str, separator: str, *, padded: bool, below: int
) -> Iterator[tuple[int, list[str]]]:
    lines = itertools.islice(io.StringIO(text, newline=""), below, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=not padded)
    line = below + 1
    try:
        for cells in reader:
            yield line, cells
            line = below + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}:{line}: a quoted cell is not closed where it should be ({error})",
            'Put double quotes around the whole cell, and write each quote inside it as "".',
        ) from None
