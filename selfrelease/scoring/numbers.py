"""Reads the number that an answer ends with, and says when two numbers agree."""

import re
import unicodedata
from fractions import Fraction

RELATIVE_ERROR = Fraction(1, 10**12)
"""What rounding adds up to over some ten thousand float operations."""
LARGEST_ERROR = Fraction(1, 10**4)
"""Keeps a cent from passing as rounding, however large the sum."""
FLOAT_PRECISION = Fraction(1, 2**51)
LONGEST_NUMBER = 4000

_SCALES = {
    "dozen": 12,
    "hundred": 100,
    "thousand": 10**3,
    "million": 10**6,
    "billion": 10**9,
    "trillion": 10**12,
}
_VULGAR = "\u00bc-\u00be\u2150-\u215e"
_SUPERSCRIPTS = "\u2070\u00b9\u00b2\u00b3\u2074-\u2079\u207a\u207b"
_SUBSCRIPTS = "\u2080-\u2089"
_MINUS, _LONG_DASH, _THIN = "\N{MINUS SIGN}", "\N{EM DASH}", "\N{THIN SPACE}"
_PLAIN = str.maketrans(
    {chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # the full-width forms of ASCII
    | dict.fromkeys("\u2010\u2011\u2012\u2013\ufe63", "-")
    | dict.fromkeys("\u02d7\u2796", _MINUS)
    | dict.fromkeys("\u2015\u2e3a\u2e3b\ufe58", _LONG_DASH)
    | dict.fromkeys("\u00a0\u2007\u202f", _THIN)
    | dict.fromkeys("\u00d7\u22c5", "*")
    | {"\u2044": "/", "\u2215": "/", "\u2019": "'", "\u066b": ".", "\u066c": ","}
    | dict.fromkeys("\u00ad\u200b\u200e\u200f\u2060", "")
)
# LaTeX, Python and Markdown, as plain text.
_REWRITES = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r"(?<=\d)(?=\\[dt]?frac)", " "),
        (r"\\[dt]?frac\{(-?[\d.]+)\}\{([\d.]+)\}", r"\1/\2"),
        (r"\\(?:times|cdot)", "*"),
        (r"\\,", _THIN),
        (r"\{,\}", ","),
        (r"\\\$", "$"),
        (rf"\^[{{(]([-+{_MINUS}]?\d+)[}})]", r"^\1"),
        (r"(?<=\d)\*\*(?=-?\d)", "^"),
        (r"(?<![A-Za-z])(?:USD|EUR|GBP) ?(?=-?\d)", "$"),
        (r"(?<=\n)[ \t]*- +", ""),  # a bullet, unless it opens the answer
    )
]

_SCALE = "|".join(_SCALES)
_SIGN = f"[-+{_MINUS}]"
_CURRENCY = "[$€£¥₹]"
_GAP = f"[ {_THIN}]{{0,3}}"
# Digits with all that binds them together, so that no part of a date or a sum is taken for the whole.
_CLUSTER = re.compile(
    rf"""(?:(?<![\w.])\.)?\d+
    (?:(?: [.,:'_{_THIN}] | [eE]{_SIGN}? | [ ](?=\d{{3}}(?!\d)) | [ ]{{1,2}}(?=\d+/\d)
         | (?:[ ](?:{_SCALE}))+[ ](?:and[ ])?
         | %?{_GAP}(?:[-+{_MINUS}{_LONG_DASH}/*x^~±÷·]|minus){_GAP}{_SIGN}?{_CURRENCY}?\.?
    )\d+)*""",
    re.VERBOSE,
)
_DECIMAL = rf"(?:[1-9]\d{{0,2}}(?:[,'_{_THIN}]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}|\d+|(?=\.\d))(?:\.\d+)?"
_POWER = rf"{_SIGN}?\d{{1,3}}"
_SCIENTIFIC = re.compile(rf"({_DECIMAL})(?:(?:[eE]|{_GAP}[*x·]{_GAP}10\^)({_POWER}))?")
_POWER_OF_TEN = re.compile(rf"10\^({_POWER})")
_FRACTION = re.compile(rf"(?:(\d+)[ {_THIN}]+)?({_DECIMAL}){_GAP}/{_GAP}({_DECIMAL})")
# A dash is a sign only where it touches the number and nothing else. Any other leaves the sign in doubt.
_NEGATIVE = re.compile(
    rf"(?:(?<![\w)\]/+^{_MINUS}-])(?:-|{_MINUS} ?)|(?<=[\u3040-\u9fff])[-{_MINUS}]|\b(?i:minus|negative) )"
    rf"[*_]{{0,2}}(?:{_CURRENCY} ?)?\Z"
)
_UNCLEAR_BEFORE = re.compile(
    rf"(?:[A-Za-z^/]|[-{_MINUS}{_LONG_DASH}±∓√]\s*|[-{_MINUS}√]\("
    rf"|sqrt[({{]|\}}\{{|\\pm ?)[*_]{{0,2}}{_CURRENCY}?\Z"
)
_UNCLEAR_AFTER = re.compile(r"(?:[kKMB]|bn)\b| ?(?:π|√|\\pi|\\sqrt)|\^|/[(π√]")
_SCALE_AFTER = re.compile(rf"[ {_THIN}-]({_SCALE})\b", re.IGNORECASE)


def last_number(text: str) -> Fraction | None:
    """The value of the text's last number. It is None where there is none, or where it can be read two ways.

    So a date, a time, a range, a sum and `1,5` have no value.
    """
    text = _in_plain_spelling(text)
    clusters = list(_CLUSTER.finditer(text))
    if not clusters or (value := _value_of(clusters[-1][0])) is None:
        return None
    start, end = clusters[-1].span()
    before = text[max(start - 20, 0) : start]
    if _UNCLEAR_AFTER.match(text, end):
        return None
    while (scale := _SCALE_AFTER.match(text, end)) and end - start < LONGEST_NUMBER:
        value, end = value * _SCALES.get(scale[1].lower(), 1), scale.end()
    if _NEGATIVE.search(before):
        return -value
    return None if _UNCLEAR_BEFORE.search(before) else value


def sole_number(text: str) -> Fraction | None:
    """The value of a text that is one number and nothing else."""
    digits = re.sub(rf"\A{_CURRENCY}?{_SIGN}?{_CURRENCY}?", "", _in_plain_spelling(text).strip()).strip()
    return last_number(text) if _CLUSTER.fullmatch(digits) else None


def agree(found: Fraction, wanted: Fraction, *, as_floats: bool, tolerance: Fraction = Fraction()) -> bool:
    """Whether two numbers differ by no more than the tolerance and the rounding of float arithmetic.

    Rounding is relative, so only zero agrees with zero. `as_floats` says that the wanted number is a float,
    whose last digits mean nothing once it is large.
    """
    size = max(abs(found), abs(wanted))
    rounding = max(min(size * RELATIVE_ERROR, LARGEST_ERROR), size * FLOAT_PRECISION if as_floats else 0)
    return abs(found - wanted) <= tolerance + rounding


def _in_plain_spelling(text: str) -> str:
    text = re.sub(f"[{_SUPERSCRIPTS}]{{1,9}}[/\u2044][{_SUBSCRIPTS}]+|[{_VULGAR}]", _as_fraction, text)
    # After a letter it is a unit's power, as in 12 m², which is no number of its own.
    text = re.sub(rf"(?<=\d)[{_SUPERSCRIPTS}]+", lambda found: "^" + _in_ascii(found[0]), text)
    text = text.translate(_PLAIN)
    text = re.sub(r"(?![0-9])\d", lambda found: str(int(found[0])), text)
    for pattern, plain in _REWRITES:
        text = pattern.sub(plain, text)
    return text


def _as_fraction(found: re.Match[str]) -> str:
    follows_whole_number = found.string[found.start() - 1 : found.start()].isdigit()
    return (" " if follows_whole_number else "") + _in_ascii(found[0])


def _in_ascii(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _value_of(cluster: str) -> Fraction | None:
    if len(cluster) > LONGEST_NUMBER:
        return None
    cluster = cluster.replace(_MINUS, "-")
    if found := _SCIENTIFIC.fullmatch(cluster):
        return _decimal(found[1]) * Fraction(10) ** int(found[2] or 0)
    if found := _POWER_OF_TEN.fullmatch(cluster):
        return Fraction(10) ** int(found[1])
    if found := _FRACTION.fullmatch(cluster):
        above, below = _decimal(found[2]), _decimal(found[3])
        if below and (found[1] is None or above < below):
            return int(found[1] or 0) + above / below
    return None


def _decimal(digits: str) -> Fraction:
    return Fraction(re.sub(r"[^\d.]", "", digits))
