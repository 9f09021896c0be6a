"""Moves several refs at once, each only from the value that we expect it to have."""

import contextlib
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from selfrelease.core.errors import InputError
from selfrelease.core.file_lock import locked
from selfrelease.git.repository import Repository

T = TypeVar("T")

PATIENCE_SECONDS = 3
TURN = "selfrelease-turn"
"""The file in the git folder that a command holds while it moves refs. All users of a clone share it."""


class RefUpdate(NamedTuple):
    ref: str
    old: str | None
    """None if the ref must not exist yet."""
    new: str | None
    """None deletes it."""

    def command(self) -> str:
        if self.old is None:
            return f"create {self.ref} {self.new}\n"
        if self.new is None:
            return f"delete {self.ref} {self.old}\n"
        return f"update {self.ref} {self.new} {self.old}\n"


class RefsRefusedError(Exception):
    """A ref had another value, or was locked. None was changed."""


@contextlib.contextmanager
def transaction(repository: Repository, updates: Sequence[RefUpdate], reflog: str) -> Iterator[int | None]:
    """Lock the refs, run the block, then move them all. If the block raises, none moves.

    The block gets the turn's descriptor, for any other git that must finish even if we are killed.
    """
    with locked(repository.git_dir / TURN) as turn:
        process = repository.surviving(turn).start("update-ref", "-m", reflog, "--stdin")

        def step(commands: str, confirmation: bytes) -> None:
            process.stdin.write(commands.encode())
            process.stdin.flush()
            # An aborted transaction can exit with 0, so only git's own word counts.
            if confirmation not in iter(process.stdout.readline, b""):
                raise RefsRefusedError(process.stderr.readline().decode(errors="replace").strip())

        try:
            step("start\n" + "".join(update.command() for update in updates) + "prepare\n", b"prepare: ok\n")
            yield turn
            step("commit\n", b"commit: ok\n")
        finally:
            process.communicate()


def update_refs(repository: Repository, updates: Sequence[RefUpdate], reflog: str) -> None:
    with transaction(repository, updates, reflog):
        pass


def await_turn(repository: Repository) -> None:
    """So that refs are not read while the git of a command that was killed is still moving them."""
    if (repository.git_dir / TURN).exists():
        with (
            contextlib.suppress(OSError),
            locked(repository.git_dir / TURN),
        ):  # a read-only clone has nobody to wait for
            pass


def in_turn(attempt: Callable[[], T]) -> T:
    """Repeats an attempt whose refs another process moved first."""
    refusal, deadline = "", 0.0
    while True:
        try:
            return attempt()
        except RefsRefusedError as error:
            # Another's turn changes the refusal. The same one for seconds is a lock left behind.
            if str(error) != refusal:
                refusal, deadline = str(error), time.monotonic() + PATIENCE_SECONDS
            elif time.monotonic() > deadline:
                raise InputError(
                    f"git would not record it: {refusal}",
                    "If that names a .lock file and no other git is running, delete it, and run this again."
                    if "File exists" in refusal
                    else "Mend that, and run this again.",
                ) from None
            time.sleep(random.uniform(0.02, 0.2))
