"""Finds where each case stands in the text of its file, so that a merge can keep that text as it is."""

import io
import itertools
import json
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from selfrelease.blueprint.case_files import JSON, WRAPPERS, YAML

Span = tuple[int, int]

_BETWEEN_VALUES = re.compile(r"[\s,:\ufeff]*")
_DASH = re.compile(r" *-(\s|$)")


def case_spans(name: str, text: str, lines: Sequence[int]) -> list[Span] | None:
    """The start and end of each case, or None if they cannot be told apart.

    The text must be readable as cases, and `lines` has the line on which the reader found each.
    """
    suffix = PurePosixPath(name).suffix.lower()
    if suffix in JSON:
        spans = _in_json(text)
        return spans if len(spans) == len(lines) else None
    rows = io.StringIO(text, newline="").readlines()
    starts = [line - 1 for line in lines]
    ranges = _in_yaml(rows, starts) if suffix in YAML else list(itertools.pairwise([*starts, len(rows)]))
    if ranges is None:
        return None
    offsets = [0, *itertools.accumulate(map(len, rows))]
    return [
        (
            offsets[first] + rows[first].startswith("\ufeff"),
            offsets[first] + len("".join(rows[first:end]).rstrip("\r\n")),
        )
        for first, end in ranges
    ]


def _in_json(text: str) -> list[Span]:
    start = len(text) - len(text.lstrip("\ufeff").lstrip())
    spans = _values_from(text, start + text.startswith("[", start))
    if len(spans) == 1 and text.startswith("{", spans[0][0]):
        inner = _values_from(text, spans[0][0] + 1)
        fields = {
            json.loads(text[slice(*key)]): value for key, value in zip(inner[::2], inner[1::2], strict=True)
        }
        lists = [fields[key][0] for key in WRAPPERS if key in fields and text[fields[key][0]] == "["]
        if lists and not fields.keys() & {"input", "function"}:
            return _values_from(text, lists[0] + 1)
    return spans


def _values_from(text: str, position: int) -> list[Span]:
    """The values from a position up to the bracket that closes them. An object's keys count as values."""
    decoder, spans = json.JSONDecoder(), []
    while (between := _BETWEEN_VALUES.match(text, position)) and text[
        between.end() : between.end() + 1
    ] not in "]}":
        position = decoder.raw_decode(text, between.end())[1]
        spans.append((between.end(), position))
    return spans


def _in_yaml(rows: list[str], starts: list[int]) -> list[Span] | None:
    """The lines of each item of a block list: its dash, and all below that is indented further."""
    dashes = [
        start - 1 if start and rows[start - 1].strip() == "-" else start
        for start in starts
        if start < len(rows)
    ]
    if len(set(dashes)) < len(starts) or not all(_DASH.match(rows[dash].lstrip("\ufeff")) for dash in dashes):
        return None
    ranges = []
    for dash, limit in itertools.pairwise([*dashes, len(rows)]):
        depth, end = _indent(rows[dash]), dash + 1
        for index in range(dash + 1, limit):
            if rows[index].strip() and _indent(rows[index]) > depth:
                end = index + 1
            elif rows[index].strip() and not rows[index].lstrip().startswith("#"):
                break
        ranges.append((dash, end))
    return ranges


def _indent(row: str) -> int:
    return len(row) - len(row.lstrip(" "))
