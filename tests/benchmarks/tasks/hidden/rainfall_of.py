from functions.rainfall_of import rainfall_of


def test_the_results():
    assert rainfall_of("harbour") == 65
    assert rainfall_of("ridge") == 54
