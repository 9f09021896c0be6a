import pytest

from selfrelease.report.text import rate_of


@pytest.mark.parametrize(
    ("passed", "total", "start"),
    [
        (399, 400, "399 of 400 pass, 99.7% (95% interval 99% to 99.9%)"),
        (400, 400, "400 of 400 pass, 100% (95% interval 99% to 100%)"),
        (1, 400, "1 of 400 pass, 0.3%"),
        (9.99, 10, "9.9 of 10 pass, 99.9%"),
        (1_999_999, 2_000_000, "1,999,999 of 2,000,000 pass, 99.9%"),
    ],
)
def test_only_all_is_100_percent_and_only_none_is_0(passed, total, start):
    assert rate_of(passed, total).startswith(start)
