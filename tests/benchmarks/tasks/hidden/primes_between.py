from functions.primes_between import primes_between


def test_the_results():
    assert primes_between(0, 5) == [2, 3, 5]
    assert primes_between(24, 28) == []
    assert primes_between(7, 7) == [7]
