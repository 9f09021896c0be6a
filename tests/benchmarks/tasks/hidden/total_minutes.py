from functions.total_minutes import total_minutes


def test_the_results():
    assert total_minutes(["40s", "40s", "40s"]) == 2
    assert total_minutes(["1d", "1h30m"]) == 1530
    assert total_minutes([]) == 0
