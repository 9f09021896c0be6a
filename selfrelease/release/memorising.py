"""Finds the cases whose input a change quotes. Passing those shows nothing about any other input."""

from collections import Counter
from collections.abc import Iterator, Sequence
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


def memorised_cases(
    suspects: Sequence[Case], suite: Sequence[Case], touched: Touched, rules: Rules
) -> list[Case]:
    """Those that the change quotes, other than in a comment, or in a docstring that no model can be sent."""
    if not suspects or not (quoted := quoted_cases(suspects, suite, touched.added_text)):
        return []
    old, new = touched.runtime_files
    changed = new.read_many(path for path in new.changed_from(old) if path in new)
    code = (
        without_comments(path, content.decode(errors="replace"), keep_docstrings=rules.calls_services)
        for path, content in changed.items()
    )
    return quoted_cases(quoted, suite, "\n".join(code))


def quoted_cases(suspects: Sequence[Case], suite: Sequence[Case], text: str) -> list[Case]:
    """Whatever the letter case, punctuation, escapes and line breaks of the quotation."""
    change = f"{_words(text)} | {_words(unescaped(text))}"
    quoting = [case for case in suspects if any(part in change for part in _parts(case))]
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


def quotes_most_cases(touched: Touched, flips: Flips, rules: Rules) -> bool:
    """Whether the change may be a table of the cases' answers, in place of code or a prompt that works."""

    def mostly_quoted(cases: Sequence[Case]) -> bool:
        some = cases[:: len(cases) // MOST_CASES_SOUGHT + 1]
        return len(some) > 1 and 2 * len(memorised_cases(some, some, touched, rules)) > len(some)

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
