"""The variables that a command goes by: the shell's, and behind them those of the checkout's `.env`."""

import io
import os

from dotenv import dotenv_values

from selfrelease.blueprint.documents import decode
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import Snapshot
from selfrelease.llm.endpoint import BUILT_IN

DOTENV = ".env"


def variables_of(repository: Repository, main: str | None) -> dict[str, str]:
    """A provider's key in the file stays with the address that stands beside it."""
    saved = read_dotenv(repository, main)
    variables = {**saved, **{name: value for name, value in os.environ.items() if value or name not in saved}}
    for provider in BUILT_IN.values():
        in_shell, in_file = (each.get(provider.url_variable, "").rstrip("/") for each in (os.environ, saved))
        for key in filter(saved.get, provider.key_variables):
            if in_file and not in_shell:
                variables[key] = saved[key]
            elif in_file and in_file != in_shell and not os.environ.get(key):
                del variables[key]
    return variables


def read_dotenv(repository: Repository, main: str | None) -> dict[str, str]:
    """A file that a branch has committed could send the key anywhere. Then main's counts, if it has one."""
    file = repository.checkout and repository.checkout / DOTENV
    if not (file and file.is_file()):
        return {}
    content = file.read_bytes()
    if main:
        checked_out, on_main = repository.blobs([f"HEAD:{DOTENV}", f"{main}:{DOTENV}"])
        content = content if checked_out == on_main else on_main or b""
    return _values_in(DOTENV, content)


def changed_variables(before: Snapshot, after: Snapshot, path: str = DOTENV) -> dict[str, str | None]:
    """The new values in a committed file of variables. One that is gone has None."""
    if before.entries.get(path) == after.entries.get(path):
        return {}
    old, new = (_values_in(path, side.read(path)) if path in side else {} for side in (before, after))
    return {name: new.get(name) for name in old | new if old.get(name) != new.get(name)}


def _values_in(path: str, content: bytes) -> dict[str, str]:
    values = dotenv_values(stream=io.StringIO(decode(path, content)))
    return {name: value for name, value in values.items() if value is not None}
