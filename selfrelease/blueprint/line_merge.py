"""Three-way merges by line. Each gives `ours` with the change from `base` to `theirs`, or refuses.

git's own merge guesses among equal lines, and obeys merge drivers such as `union`. These do neither.
"""

import codecs
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import TypeVar

T = TypeVar("T")

_START, _END = b"\0start\n", b"\0end\n"


class OverlapError(Exception):
    """Both sides changed the same thing, or it is not certain where a change belongs."""


def three_way(what: str, base: T, ours: T, theirs: T) -> T:
    """The value of whichever side changed it. `what` names it, for the error where both did."""
    if base != ours != theirs != base:
        raise OverlapError(what)
    return theirs if ours == base else ours


def merge_text(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """For any text. Each changed passage, with the lines around it, must stand in `ours` exactly once."""
    if ours == base:
        return theirs
    if any(b"\0" in side for side in (base, ours, theirs)):
        raise OverlapError("it is not text")
    old, mine, new = ([_START, *side.splitlines(keepends=True), _END] for side in (base, ours, theirs))
    taken = {place for change in _changes(old, mine) for place in _reach(old, *change)}
    original, text = b"".join(old), _START + ours + _END
    pieces, done = [], 0
    for start, end, replacement in _changes(old, new):
        if not taken.isdisjoint(_reach(old, start, end, replacement)):
            raise OverlapError("the same or neighbouring lines")
        removed, added = b"".join(old[start:end]), b"".join(replacement)
        if any(each.strip() and _count(each, text) != _count(each, original) for each in (removed, added)):
            raise OverlapError("the same lines")
        above, below = _context(old, start, end, original)
        window = above + removed + below
        found = text.find(window)
        if found < 0 or text.find(window, found + 1) >= 0 or found + len(above) < done:
            raise OverlapError("the same lines")
        pieces += [text[done : found + len(above)], added]
        done = found + len(above) + len(removed)
    return b"".join([*pieces, text[done:]])[len(_START) : -len(_END)]


def merge_list(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """For a file whose lines each stand alone, so that changes to neighbouring lines do not overlap."""
    if ours == base:
        return theirs
    old, mine, new = (
        side.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True) for side in (base, ours, theirs)
    )
    newline = b"\r\n" if b"\r\n" in (ours if b"\n" in ours else theirs) else b"\n"
    new = [_bare(line) + newline for line in new]
    merged = interleaved(old, mine, new, _bare)
    before, now, wanted, got = (Counter(map(_bare, lines)) for lines in (old, mine, new, merged))
    for line in filter(bytes.strip, {*before, *now, *wanted}):
        is_changed = wanted[line] != before[line]
        if (is_changed and now[line] != before[line]) or got[line] != (wanted if is_changed else now)[line]:
            raise OverlapError("the same lines")
    text = b"".join(line + newline if line == _bare(line) else line for line in merged)
    is_open = three_way("its end", *(bool(side) and side == _bare(side) for side in (base, ours, theirs)))
    mark = codecs.BOM_UTF8 if text and ours.startswith(codecs.BOM_UTF8) else b""
    return mark + (_bare(text) if is_open else text)


def interleaved(
    base: Sequence[T], ours: Sequence[T], theirs: Sequence[T], key: Callable[[T], Hashable]
) -> list[T]:
    """`ours` without the items that `theirs` drops, and with each that it adds after its old neighbour."""
    old, mine, new = ([key(item) for item in side] for side in (base, ours, theirs))
    blocks = SequenceMatcher(None, old, mine, autojunk=False).get_matching_blocks()
    places = {block.a + offset: block.b + offset for block in blocks for offset in range(block.size)}
    dropped: set[int] = set()
    added: dict[int, list[T]] = defaultdict(list)
    for change, start, end, first, last in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if change != "equal":
            dropped.update(places[index] for index in range(start, end) if index in places)
            neighbour = next((places[index] for index in reversed(range(end)) if index in places), -1)
            added[neighbour] += theirs[first:last]
    merged = added[-1]
    for place, item in enumerate(ours):
        merged += [*([] if place in dropped else [item]), *added.get(place, [])]
    return merged


def _bare(line: bytes) -> bytes:
    return line.rstrip(b"\r\n")


def _changes(old: list[bytes], new: list[bytes]) -> Iterator[tuple[int, int, list[bytes]]]:
    """Each range of `old` that changes, with what replaces it."""
    # difflib is slow on long files, most of which is the same at both ends.
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    matcher = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
    for change, start, end, first, last in matcher.get_opcodes():
        if change != "equal":
            yield head + start, head + end, new[head + first : head + last]


def _reach(lines: list[bytes], start: int, end: int, replacement: list[bytes]) -> range:
    """The places between lines that a change may touch. Among equal lines, it could stand at any of them."""
    own = {*lines[start:end], *replacement}
    while lines[start - 1] in own:
        start -= 1
    while lines[end] in own:
        end += 1
    return range(start, end + 1)


def _shared(one: list[bytes], other: list[bytes]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _count(lines: bytes, text: bytes) -> int:
    """How often these whole lines stand in a text. Breaks are doubled, as neighbours share one."""
    return text.replace(b"\n", b"\n\n").count(b"\n" + lines.replace(b"\n", b"\n\n").removesuffix(b"\n"))


def _context(lines: list[bytes], start: int, end: int, whole: bytes) -> tuple[bytes, bytes]:
    """Enough lines above and below a range to tell it from any other place in its file."""
    reach = 1
    while True:
        first = max(start - reach, 0)
        # With the break before it, so that the end of a longer line cannot pass for the first one.
        above = (lines[first - 1][-1:] if first else b"") + b"".join(lines[first:start])
        below = b"".join(lines[end : end + reach])
        window = above + b"".join(lines[start:end]) + below
        if whole.find(window) == whole.rfind(window):
            return above, below
        reach *= 2
