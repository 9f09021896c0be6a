from functions.frost_days import frost_days


def test_the_results():
    assert frost_days("harbour") == []
    assert frost_days("valley") == [
        "2025-03-05",
        "2025-03-12",
        "2025-03-14",
        "2025-03-16",
        "2025-03-17",
        "2025-03-19",
        "2025-03-20",
    ]
