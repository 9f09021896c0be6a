from functions.is_prime import is_prime


def primes_between(low: int, high: int) -> list[int]:
    return [n for n in range(low, high + 1) if is_prime(n)]
