from functions.cheapest_plant import cheapest_plant


def test_the_results():
    assert cheapest_plant("sun") == "dwarf palm"
    assert cheapest_plant("shade") == "silver palm"
    assert cheapest_plant("partial") == "striped lily"
    assert cheapest_plant("dark") is None
