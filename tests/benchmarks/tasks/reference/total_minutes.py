from functions.parse_duration import parse_duration


def total_minutes(durations: list[str]) -> int:
    return sum(map(parse_duration, durations)) // 60
