"""Fits a blueprint and its failures into a prompt by choosing among whole parts."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from selfrelease.improve.observe import TrialRecord
from selfrelease.llm.search import shortlist

PASSAGE_CHARACTERS = 1500
FRAMING_CHARACTERS = 90
"""What a passage costs besides its text and its path: a heading, and the edits that are offered for it."""


@dataclass(frozen=True)
class Passage:
    path: str
    text: str
    lines: str | None = None
    """Set where this is only a part of its file."""

    @property
    def size(self) -> int:
        return len(self.text) + 3 * len(self.path) + FRAMING_CHARACTERS


def one_of_each_first(records: Sequence[TrialRecord]) -> list[TrialRecord]:
    by_symptom = defaultdict(list)
    for record in records:
        by_symptom[record.symptom].append(record)
    return [record for row in itertools.zip_longest(*by_symptom.values()) for record in row if record]


def choose_passages(
    files: Mapping[str, str], central: Mapping[str, Sequence[str]], query: str, room: int
) -> list[Passage]:
    """Large files come in parts. `central` names the files to start from, and functions within them.

    After those comes what best matches the query.
    """

    def remoteness(passage: Passage) -> tuple[bool, bool]:
        defines_one = any(f"def {name}(" in passage.text for name in central.get(passage.path, ()))
        return not defines_one, passage.path not in central

    whole = [Passage(path, text) for path, text in files.items()]
    if sum(passage.size for passage in whole) <= room:
        return whole
    passages = [part for each in whole for part in ([each] if each.size <= room // 2 else _parts(each))]
    texts = {str(place): f"{each.path} {each.text}" for place, each in enumerate(passages)}
    ranked = [int(place) for place in shortlist(texts, query, len(texts))]
    chosen = []
    for place in sorted(ranked, key=lambda place: remoteness(passages[place])):
        if passages[place].size <= room:
            chosen.append(place)
            room -= passages[place].size
    return [passages[place] for place in sorted(chosen)]


def _parts(file: Passage) -> list[Passage]:
    lines = file.text.splitlines(keepends=True)
    parts, start, size = [], 0, 0
    for end, line in enumerate(lines, 1):
        size += len(line)
        if size >= PASSAGE_CHARACTERS or end == len(lines):
            parts.append(Passage(file.path, "".join(lines[start:end]), f"{start + 1}-{end} of {len(lines)}"))
            start, size = end, 0
    return parts
