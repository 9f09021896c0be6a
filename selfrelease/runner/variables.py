"""The environment variables of a sandbox. None of them holds a real key."""

import os
from collections.abc import Mapping, Sequence

from selfrelease.blueprint.settings import Config
from selfrelease.git.snapshot import Contents
from selfrelease.llm.transport import SHORTEST_KEY
from selfrelease.proxy.placeholders import placeholder_for
from selfrelease.proxy.services import CLIENT_SETTINGS, FORWARD_PROXY, Services

READ_BY_AZURES_CLIENT = "OPENAI_API_VERSION"


class SandboxVariables:
    def __init__(self, config: Config, outside: Mapping[str, str], named: Sequence[str]) -> None:
        """`named` are those that `env` lists."""
        self.services = Services(config, outside)
        placeholders = {
            name: placeholder_for(name) for name in config.key_variables
        } | self.services.placeholders
        self.keys = {name: key for name in config.key_variables if (key := outside.get(name, "").strip())}
        self._stand_ins = {
            key: placeholders[name] for name, key in self.keys.items() if len(key) >= SHORTEST_KEY
        }
        self._placeholders = {
            name: placeholder
            for name, placeholder in placeholders.items()
            if name in self.services.placeholders or (name in named and name in self.keys)
        }
        ours = {*self._placeholders, *(each.url_variable for each in self.services.all)}
        # GitHub gives an empty value for a secret that nobody has set.
        is_set = {name for name, value in outside.items() if value or not os.environ.get("GITHUB_ACTIONS")}
        self.passed = {name: outside[name] for name in named if name in is_set - ours - placeholders.keys()}
        self.unset = [name for name in named if name not in ours and name not in self.passed]
        self.settings = {name: outside[name] for name in [READ_BY_AZURES_CLIENT] if outside.get(name)}
        """Those that are no secret, and so are not scrubbed."""

    def take(self, committed: Mapping[str, str | None]) -> None:
        """Takes a side's changes to a committed `.env`, in place of this machine's values of `env`."""
        for name in committed.keys() & {*self.passed, *self.unset}:
            self.passed.pop(name, None)
            if (value := committed[name]) is not None:
                self.settings[name] = value

    def values(self, environment: Mapping[str, str]) -> dict[str, str]:
        """With the version's own `environment`, which has the last word."""
        passed = {name: self._without_keys(value) for name, value in self.passed.items()}
        return {**CLIENT_SETTINGS, **self.settings, **passed, **self._placeholders, **environment}

    def listeners(self, environment: Mapping[str, str]) -> dict[str, dict[str, str]]:
        """A company's own HTTP proxy, if `env` passes it in, takes the place of ours."""
        listeners = self.services.listeners
        if not self.passed.keys().isdisjoint(listeners[FORWARD_PROXY]):
            listeners[FORWARD_PROXY] = {}
        return {
            name: {
                variable: address for variable, address in addresses.items() if variable not in environment
            }
            for name, addresses in listeners.items()
        }

    def without_keys(self, contents: Contents, *, blank: bool = False) -> Contents:
        """A key may be committed, as in a `.env` file. It gives way to its placeholder, or to nothing."""
        for key, placeholder in self._stand_ins.items():
            stand_in = b"" if blank else placeholder.encode()
            contents = {
                path: (mode, text.replace(key.encode(), stand_in)) for path, (mode, text) in contents.items()
            }
        return contents

    def _without_keys(self, value: str) -> str:
        for key, placeholder in self._stand_ins.items():
            value = value.replace(key, placeholder)
        return value
