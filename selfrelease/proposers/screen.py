"""The check on all that a proposer's model writes for git. The engine has refused credentials before it."""

from selfrelease.core.scrubber import Scrubber, can_be_restored
from selfrelease.core.text import clip, some_of
from selfrelease.runner.live_data import LiveData


class Screen:
    def __init__(self, scrubber: Scrubber, live: LiveData) -> None:
        self._scrubber, self.live = scrubber, live

    def check(self, text: str, before: str = "") -> None:
        """Raises ValueError, meant for the model, for the lines of `text` that `before` lacks."""
        old = set(before.splitlines())
        new = "\n".join(line for line in text.splitlines() if line not in old)
        if self._scrubber.restore(new) != new or not can_be_restored(new):
            raise ValueError(
                "It holds a placeholder in the form [$NAME], which only stands for a hidden value. "
                "Leave that line as it is, or read the environment variable of that name."
            )
        if quoted := sorted(self.live.quotations_in(new)):
            raise ValueError(
                f"It quotes live data from a run, which must stay out of git: {clip(some_of(quoted), 200)}. "
                "Say it in general terms, or with made-up values."
            )
