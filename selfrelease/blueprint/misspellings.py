"""Finds a misspelt key where unknown keys are allowed, and so would be ignored."""

import difflib
from collections.abc import Collection
from functools import lru_cache

from selfrelease.core.errors import InputError

ORDINARY_WORDS = {"score", "scores", "scored", "asset", "assets", "raised", "values", "height", "eight"}


def refuse_misspelt(keys: Collection[str], known: Collection[str], origin: str) -> None:
    """Raises InputError for a key that is about one letter away from a known key that is absent."""
    for key in keys:
        if key in known or key.lower() in ORDINARY_WORDS or key[-1:].isdigit():
            continue
        if meant := meant_by(key, tuple(name for name in known if name not in keys)):
            raise InputError(
                f"{origin}: the key `{key}` would be ignored",
                f"Did you mean `{meant}`? If it is a field of your own, give it another name.",
            )


@lru_cache  # every case of a file has the same keys
def meant_by(word: str, known: tuple[str, ...]) -> str | None:
    alike = {name.lower(): name for name in known if abs(len(name) - len(word)) <= 1}
    return next(
        (alike[each] for each in difflib.get_close_matches(word.lower(), alike, n=1, cutoff=0.8)), None
    )
