from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrelease.blueprint.cases import Case
from selfrelease.scoring.built_in import passes, problem_with
from selfrelease.scoring.numbers import last_number

SPELLINGS = {
    "7": ["It is 7.", "**7**", "3 + 4 = 7", "+7", "7%", "7 m²", "\uff17", "\u0667", "答案是7", "1, 4, 7"],
    "19": ["Ages:\n- 3\n- 19", "USD19", "so...19", r"\boxed{19}"],
    "-7": ["-7", "It is \u20137", "\u22127", "\u2212 7", "\u20117", "\uff0d\uff17", "minus 7", "答案是-7"],
    "-8": ["-$8", "$-8", "x=-8", "(-8)", "-**8**", "**-8**", "-$ 8", "Negative 8"],
    "1/2": ["It is 1/2", "½", "1 / 2", "1\u20442", ".5", "¹/₂", r"\frac{1}{2}", "\uff10\uff0e\uff15"],
    "-3/2": ["-1 1/2", "-1½", "-1 ½", "-3/2", r"-1\frac{1}{2}", r"-\dfrac{3}{2}"],
    "1234567": ["1,234,567", "12,34,567", "1'234'567", "1\u202f234\u202f567", "1_234_567", "1{,}234{,}567"],
    "6.6e-34": ["6.6E-34", "6.6\u00d710^-34", "6.6 x 10⁻³⁴ J s", r"6.6 \times 10^{-34}", "6.6e\u221234"],
    "1000": ["10^3", "10³", "10**3", "1 thousand", "1e+3"],
}


@pytest.mark.parametrize(
    ("text", "value"), [(text, value) for value, texts in SPELLINGS.items() for text in texts]
)
def test_the_ways_to_write_a_number(text, value):
    assert last_number(text) == Fraction(value)


@pytest.mark.parametrize(
    "text",
    [
        *("2024-01-05", "1/2/2024", "5.1.2024", "12:30", "pages 10-12", "10 \u2013 12", "10%-12%", "$5-$7"),
        *("1,5", "0,500", "1.234,56", "1 000", "1,2,3", "v1.2.3", "1 3/2", "1/0", "2 million 500"),
        *("3 + 4", "10 minus 7", "2^10", "5²", "√2", "2π", "π/2", "x^2", "x^-2", r"\frac{x}{2}", "0x1F"),
        *("- 7", "It is \u20147", "--7", "-(7)", "±7", "+/-7", "5 ± 2", "7k", "CO2", "1e99999999"),
        *("COVID-19", "it is\u20137", "_-7_", '{"a": "x\\n-7"}'),
        pytest.param("9" * 5000, id="too long"),
    ],
)
def test_what_is_not_plainly_one_number_has_no_value(text):
    assert last_number(text) is None


def case_of(expected, **fields):
    return Case.from_row({"input": "", "expected": expected, **fields}, "here")


@pytest.mark.parametrize(
    ("output", "expected", "passed"),
    [
        ("It is 1/2", 2, False),
        ("\u20137", 7, False),
        ("3/4", 0.75, True),
        ("0.75", "3/4", True),
        ("1/3", 1 / 3, True),
        (0.1 + 0.2, 0.3, True),
        ("1e-12", 0, False),
        ("0", 6.6e-34, False),
        ("9007199254740993", 9007199254740992, False),
        (str(10**400), 10**400, True),
        ("25,000,000.03", 25000000.01, False),
        ("7 million", 7, False),
        ("-1200", "-$1,200", True),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_number_scorer(output, expected, passed):
    assert problem_with("number", case_of(expected)) is None
    assert passes("number", output, case_of(expected), spelt=False) is passed


@pytest.mark.parametrize("tolerance", ["NaN", "Infinity", -1, "5%", "1,000", True])
def test_a_tolerance_must_be_a_plain_number(tolerance):
    assert "`tolerance`" in problem_with("number", case_of(1, tolerance=tolerance))


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.text("019 .,/-+^e*x$½²₂\u2212\u2009\u0667"))
def test_any_text_has_a_value_or_none(text):
    assert isinstance(last_number(text), Fraction | None)
