"""The changes to a committed `.env` that the gate cannot see, since it sets those variables itself."""

from collections.abc import Iterator, Sequence

from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.dotenv import DOTENV, changed_variables
from selfrelease.blueprint.selection import is_env_file
from selfrelease.core.text import some_of
from selfrelease.llm.endpoint import MODEL_SETTINGS


def overridden_variables(main: Blueprint, candidate: Blueprint, changed: Sequence[str]) -> Iterator[str]:
    """A sentence for each file. A side gets its own values of `env` from the root's file, if it sees that."""
    for path in filter(is_env_file, changed):
        is_seen = path in main.runtime or path in main.runtime_in(candidate.snapshot)
        if not (is_seen or path == DOTENV):
            continue
        config = main.config
        fixed = {*MODEL_SETTINGS, *config.key_variables, *(each.url_env for each in config.services.values())}
        fixed.update([] if is_seen and path == DOTENV else main.settings.env)
        if names := sorted(changed_variables(main.snapshot, candidate.snapshot, path).keys() & fixed):
            yield (
                f"It changes {some_of(names)} in {path}, but would run with this machine's value. "
                "Test that yourself, and accept it with --approve."
            )
