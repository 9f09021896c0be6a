TEAMS = ("billing", "delivery", "account", "returns")


def names_only(output, case):
    """The answer names the right team, and no other."""
    return [team for team in TEAMS if team in output.lower()] == [case["expected"]]
