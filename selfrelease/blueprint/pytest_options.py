"""The repository's pytest settings for async tests. Any other could change what counts as a pass."""

import configparser
import contextlib
import tomllib
from collections.abc import Mapping

from selfrelease.blueprint.documents import decode
from selfrelease.git.snapshot import Snapshot

SECTIONS = {
    "pytest.ini": "pytest",
    "pytest.toml": "pytest",
    "pyproject.toml": "tool.pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}
"""In pytest's own order."""


def pytest_options(snapshot: Snapshot, folder: str) -> list[str]:
    """As NAME=VALUE, from the first file in the folder, or else at the root, that has any."""
    for prefix in dict.fromkeys([f"{folder}/".removeprefix("./"), ""]):
        for name, section in SECTIONS.items():
            if (path := prefix + name) in snapshot:
                settings = _section(
                    decode(path, snapshot.read(path)), section, is_toml=name.endswith(".toml")
                )
                wanted = [
                    f"{key}={value}"
                    for key, value in settings.items()
                    if key.startswith(("asyncio_", "anyio_"))
                ]
                if wanted:
                    return wanted
    return []


def _section(text: str, name: str, *, is_toml: bool) -> Mapping[str, object]:
    with contextlib.suppress(
        KeyError, TypeError, AttributeError, tomllib.TOMLDecodeError, configparser.Error
    ):
        if is_toml:
            table = tomllib.loads(text)
            for part in name.split("."):
                table = table[part]
            return dict(table.get("ini_options", table))
        parser = configparser.ConfigParser(interpolation=None)
        parser.read_string(text)
        return parser[name]
    return {}
