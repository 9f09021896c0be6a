"""Finds the cases whose input a change quotes. Passing those shows nothing about any other input."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from selfrelease.blueprint.cases import Case
from selfrelease.blueprint.comments import without_comments
from selfrelease.core.particulars import unescaped, words_in
from selfrelease.core.text import as_json
from selfrelease.decision.flips import Flips
from selfrelease.decision.rules import Rules
from selfrelease.release.diff_check import Touched

A_FEW_WORDS = 3
MOST_CASES_SOUGHT = 200
FEWEST_WORDS_PASTED = 5
TELLING_RUN = 8
"""So many words in a row are a quotation, however long the input is."""
LONGEST_SHORT_INPUT = 40
"""In words. Up to this length, a quotation may also skip words."""


def memorised_cases(
    suspects: Sequence[Case], suite: Sequence[Case], touched: Touched, rules: Rules, *, in_part: bool = True
) -> list[Case]:
    """Those that the change quotes, other than in a comment, or in a docstring that no model can be sent."""

    def quoted_in(cases: Sequence[Case], text: str) -> list[Case]:
        found = {case.id for case in quoted_cases(cases, suite, text)}
        rest = [case for case in cases if case.id not in found]
        found |= {case.id for case in _partly_quoted(rest, suite, text)} if in_part and rest else set()
        return [case for case in cases if case.id in found]

    if not suspects or not (quoted := quoted_in(suspects, touched.added_text)):
        return []
    old, new = touched.runtime_files
    changed = new.read_many(path for path in new.changed_from(old) if path in new)
    code = (
        without_comments(path, content.decode(errors="replace"), keep_docstrings=rules.calls_services)
        for path, content in changed.items()
    )
    return quoted_in(quoted, "\n".join(code))


def quoted_cases(suspects: Sequence[Case], suite: Sequence[Case], text: str) -> list[Case]:
    """Whatever the letter case, punctuation, escapes and line breaks of the quotation."""
    if not suspects:
        return []
    change = f"{_words(text)} | {_words(unescaped(text))}"
    vocabulary = set(change.split())  # far quicker to search than the text
    quoting = [
        case
        for case in suspects
        if any(vocabulary.issuperset(part.split()) and part in change for part in _parts(case))
    ]
    if not quoting:
        return []
    distinct = {as_json(case.job): case for case in suite}.values()
    uses = Counter(part for case in distinct for part in _parts(case))

    def is_quoted(case: Case) -> bool:
        parts = _parts(case)
        found = [part for part in parts if part in change]
        if len(found) == len(parts) and _is_long("".join(found)):
            return True
        # A part that many inputs share, such as an instruction, gives none of them away.
        return any(_is_long(part) and uses[part] == 1 for part in found)

    return list(filter(is_quoted, quoting))


def quotation_pattern(cases: Sequence[Case]) -> re.Pattern[str]:
    """Matches the inputs of these cases, whatever the letter case, punctuation and line breaks."""
    parts = sorted({part for case in cases for part in _parts(case) if _is_long(part)}, key=len, reverse=True)
    patterns = (r"[\W_]+".join(map(re.escape, part.split())) for part in parts)
    return re.compile(rf"(?<![^\W_])(?:{'|'.join(patterns) or '(?!)'})(?![^\W_])", re.IGNORECASE)


def _partly_quoted(suspects: Sequence[Case], suite: Sequence[Case], text: str) -> Iterator[Case]:
    """Those of which the text has a piece that no other input has: most of the words, or a long run."""
    change, places = _words(unescaped(text)).split(), defaultdict[tuple[str, str], list[int]](list)
    for place, pair in enumerate(itertools.pairwise(change)):
        places[pair].append(place)
    inputs: dict[str, list[list[str]]] = {}

    def is_its_own(piece: tuple[str, ...], case: Case) -> bool:
        if not inputs:
            inputs.update({as_json(each.job): [part.split() for part in _parts(each)] for each in suite})
        own = as_json(case.job)
        return not any(
            _in_order(piece, part) for job, parts in inputs.items() if job != own for part in parts
        )

    for case in suspects:
        pieces = {piece for part in _parts(case) for piece in _pieces(part.split(), change, places)}
        if any(is_its_own(piece, case) for piece in pieces):
            yield case


def _pieces(
    words: list[str], change: list[str], places: Mapping[tuple[str, str], list[int]]
) -> Iterator[tuple[str, ...]]:
    """What the change has of these words, wherever it has two of them in a row."""
    most = max(len(words) // 2 + 1, FEWEST_WORDS_PASTED)
    for start, pair in enumerate(itertools.pairwise(words)):
        for place in places.get(pair, ()):
            if (
                len(run := words[start : start + TELLING_RUN]) == TELLING_RUN
                and run == change[place : place + TELLING_RUN]
            ):
                yield tuple(run)
            if len(words) <= LONGEST_SHORT_INPUT:
                around = change[max(place - start, 0) : place - start + len(words)]
                if sum(word in around for word in words) >= most:
                    blocks = SequenceMatcher(None, words, around, autojunk=False).get_matching_blocks()
                    piece = tuple(word for at, _, size in blocks for word in words[at : at + size])
                    yield from [piece] if len(piece) >= most else []


def _in_order(piece: Sequence[str], words: Sequence[str]) -> bool:
    rest = iter(words)
    return all(word in rest for word in piece)


def quotes_most_cases(touched: Touched, flips: Flips, rules: Rules) -> bool:
    """Whether the change may be a table of the cases' answers, in place of code or a prompt that works."""

    def mostly_quoted(cases: Sequence[Case]) -> bool:
        some = cases[:: len(cases) // MOST_CASES_SOUGHT + 1]
        return len(some) > 1 and 2 * len(memorised_cases(some, some, touched, rules, in_part=False)) > len(
            some
        )

    cases, passing = touched.evals.cases, {case.id for case in flips.passing_on_main}
    # A few example turns can be most of the little that main passes. Their fixes show that they carry over.
    has_real_fixes = any(not case.added for case in flips.fixed)
    return mostly_quoted(cases if has_real_fixes else [case for case in cases if case.id in passing])


def _is_long(words: str) -> bool:
    return len(words.split()) > A_FEW_WORDS


def _parts(case: Case) -> set[str]:
    return (
        set() if case.test_file else {words for text in _texts(case.job) if (words := _words(text)).strip()}
    )


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from (text for key, item in value.items() if key != "role" for text in _texts(item))
    elif isinstance(value, list):
        yield from (text for item in value for text in _texts(item))


def _words(text: str) -> str:
    """With a space at each end, so that one is part of another only by whole words."""
    return f" {' '.join(words_in(text.casefold()))} "
