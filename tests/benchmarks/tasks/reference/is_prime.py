import math


def is_prime(n: int) -> bool:
    """Says whether a whole number is prime."""
    return n > 1 and all(n % divisor for divisor in range(2, math.isqrt(n) + 1))
