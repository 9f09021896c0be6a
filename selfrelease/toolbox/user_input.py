"""Keeps a user's own values out of the requirement for a new tool, since that is committed."""

from collections.abc import Iterable

from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.credential_check import CredentialCheck
from selfrelease.core.text import clip, some_of
from selfrelease.proposers.selfevolve.requirement import Requirement
from selfrelease.runner.live_data import LiveData

RUN_OF_WORDS = 12
"""Longer than for a trial, as a requirement may well repeat the words that ask for it."""


class UserInput:
    def __init__(self, main: Blueprint, credentials: CredentialCheck, texts: Iterable[str]) -> None:
        self._live, self._credentials = LiveData(main, RUN_OF_WORDS), credentials
        self._questioned: set[str] = set()
        self.add = self._live.add
        self.add(texts)

    def kept_out_of(self, requirement: Requirement) -> Requirement:
        """Gives the requirement, or raises ValueError, meant for the model."""
        text = "\n".join([requirement.signature, requirement.behaviour, *requirement.packages])
        if self._credentials.holds_one(text.encode(errors="replace")):
            raise ValueError("It holds a credential. Make that a parameter.")
        found = self._live.quotations_in(text)
        # Only the model can tell a customer called Voss from a scale called Celsius, so it is asked once.
        if quoted := sorted(
            each for each, is_sure in found.items() if is_sure or each not in self._questioned
        ):
            self._questioned.update(found)
            raise ValueError(
                f"It repeats {clip(some_of(quoted), 200)} from the request, and will be published. "
                "Make each of the user's own values a parameter, and do not mention it."
            )
        return requirement
