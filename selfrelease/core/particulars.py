"""Finds what could identify a person in a text: addresses, numbers, ids and names."""

import builtins
import calendar
import re
from collections.abc import Iterator
from http import HTTPStatus
from typing import Literal, NamedTuple

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese: a word a character
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt]|(?=[\"']))")
_EMAIL = re.compile(r"(?<![\w.+-])([\w.+-]++)@[\w-]+(?:\.[\w-]+)+")
_NUMBER = re.compile(r"\d+(?:(?:[-.,/ ]|\) ?)\d+)*")
_ID = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])(?!\d+[a-z]{1,7}$)(?:[A-Z\d]{4,}|\w{6,})")
_STANDARD = re.compile(r"(?i)\b(?:iso|rfc|sha|base|utf|crc|u?int|float|http|python)[ -]?\d{1,4}\b")
_FIELD = re.compile(r"""["']([A-Za-z_ -]{1,40})["']\s*:\s*(?:"([^"\n]{1,80})"|'([^'\n]{1,80})')?""")
_PERSONAL_FIELD = re.compile(r"(?i).*(name|user|login|customer|address|street|city|company)")
_FIELD_OF_A_FEW_VALUES = re.compile(r"(?i).*(status|state|type|kind|category|level|role|tier|plan|unit)")
_STRETCH = re.compile(r"(?<![^\W_])[^\W\d_]++(?: [^\W\d_]++)*+")
_ENDS_A_SENTENCE = re.compile(r"(?:^|(?<!\bMr)(?<!\bMs)(?<!\bDr)(?<!\bMrs)[.!?\n])[\s*#>\d.)-]*$")

_ORDINARY = """
    a an the this that these those your you our we my it he she they dear hi hello hey thanks thank sorry
    please yes no not if in on at for to from with and but or so as is are was do does can could will what
    when where which who why how mr mrs ms dr ok error warning note traceback name order status total
    convert count find give tell show get list check compute calculate
"""
_NOT_NAMES = {
    word.casefold()
    for words in (
        _ORDINARY.split(),
        dir(builtins),
        calendar.day_name,
        calendar.month_name,
        " ".join(status.phrase for status in HTTPStatus).split(),
    )
    for word in words
}


class Particular(NamedTuple):
    kind: Literal["phrase", "number", "word"]
    """A `word` is one capitalised word, which may be a name and may be ordinary."""
    text: str


def unescaped(text: str) -> str:
    """JSON and Python spell line breaks, quotes and accents with backslashes."""
    return _ESCAPE.sub(
        lambda found: chr(int(found[1], 16)) if found[1] else "\n" * found[0][-1].isalpha(), text
    )


def words_in(text: str) -> list[str]:
    return _WORD.findall(text)


def numbers_in(text: str) -> set[str]:
    """The digits of each number, whole and in its groups. Small or round ones and years identify nobody."""
    found = set()
    for number in _NUMBER.findall(text):
        for part in {number, *number.split(), *re.findall(r"\d+", number)}:
            digits = re.sub(r"\D", "", re.sub(r"\.0+$", "", part))
            is_long = len(digits) >= 4 or "." in part
            if is_long and len(digits.strip("0")) >= 3 and not re.fullmatch(r"(19|20)\d\d", part):
                found.add(digits)
    return found


def particulars_in(text: str) -> Iterator[Particular]:
    text = _STANDARD.sub(" ", text)
    for email in _EMAIL.finditer(text):
        yield Particular("phrase", email[0])
        yield Particular("phrase" if len(words_in(email[1])) > 1 else "word", email[1])
    yield from (Particular("number", digits) for digits in numbers_in(text))
    yield from (Particular("phrase", word) for word in words_in(text) if _ID.fullmatch(word))
    for key, *values in _FIELD.findall(text):
        if _PERSONAL_FIELD.fullmatch(key) and (value := "".join(values)):
            yield Particular("phrase", value)
    yield from _names(_FIELD.sub(_value_only, text))


def _value_only(field: re.Match[str]) -> str:
    """A field's name, and a value such as a status, belong to a service's schema. A fix may need them."""
    value = "" if _FIELD_OF_A_FEW_VALUES.fullmatch(field[1]) else field[2] or field[3] or ""
    return f'"{value}"'


def _names(text: str) -> Iterator[Particular]:
    for stretch in _STRETCH.finditer(text):
        words = stretch[0].split()
        named = [word[0].isupper() and _may_be_a_name(word) for word in words] + [False]
        for place, word in enumerate(words):
            if not named[place]:
                continue
            if named[place + 1]:
                yield Particular("phrase", f"{word} {words[place + 1]}")
            elif place == 0 and _starts_a_sentence(text, stretch):
                continue
            if not word.isupper():
                yield Particular("word", word)


def _may_be_a_name(word: str) -> bool:
    return len(word) > 1 and word.casefold() not in _NOT_NAMES and not word.endswith(("Error", "Exception"))


def _starts_a_sentence(text: str, stretch: re.Match[str]) -> bool:
    """Its first word is then capitalised whatever it is. A word that is the whole text starts nothing."""
    before = text[max(stretch.start() - 12, 0) : stretch.start()]
    if before.endswith(("'", '"', ": ")):
        return stretch[0].count(" ") > 1
    return bool(_ENDS_A_SENTENCE.search(before)) and stretch[0] != text
