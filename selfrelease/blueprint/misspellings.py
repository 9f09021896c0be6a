"""Finds a misspelt key where unknown keys are allowed, and so would be ignored."""

import difflib
from collections.abc import Collection

from selfrelease.core.errors import InputError

ORDINARY_WORDS = {"score", "scores", "scored", "asset", "assets", "raised", "values", "height", "eight"}


def refuse_misspelt(keys: Collection[str], known: Collection[str], origin: str) -> None:
    """Raises InputError for a key that is about one letter away from a known key that is absent."""
    for key in keys:
        if key in known or key.lower() in ORDINARY_WORDS or key[-1:].isdigit():
            continue
        absent = [name for name in known if name not in keys and abs(len(name) - len(key)) <= 1]
        if meant := difflib.get_close_matches(key.lower(), absent, n=1, cutoff=0.8):
            raise InputError(
                f"{origin}: the key `{key}` would be ignored",
                f"Did you mean `{meant[0]}`? If it is a field of your own, give it another name.",
            )
