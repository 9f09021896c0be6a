from functions.longest_word import longest_word


def test_the_results():
    assert longest_word("A BIGGER, boat...") == "bigger"
    assert longest_word("one two six") == "one"
    assert longest_word("we couldn't go") == "couldn't"
