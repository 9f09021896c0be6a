"""A service's address, with the key that belongs to it."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from selfrelease.core.errors import InputError

REPLY_SECONDS = 600
LONGEST_REPLY_SECONDS = 86_400


class BuiltIn(NamedTuple):
    """A provider that needs no declaration, with the variables that its own clients read."""

    url_variable: str
    key_variables: tuple[str, ...]
    """The first that is set counts."""
    url: str | None
    """Its own address, where it has one for all its users."""


BUILT_IN = {
    "openai": BuiltIn("OPENAI_BASE_URL", ("OPENAI_API_KEY",), "https://api.openai.com/v1"),
    "anthropic": BuiltIn(
        "ANTHROPIC_BASE_URL", ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), "https://api.anthropic.com"
    ),
    "gemini": BuiltIn(
        "GOOGLE_GEMINI_BASE_URL",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "https://generativelanguage.googleapis.com",
    ),
    "azure": BuiltIn("AZURE_OPENAI_ENDPOINT", ("AZURE_OPENAI_API_KEY",), None),
}
MODEL_SETTINGS = (
    "SELFRELEASE_MODEL",
    "OPENAI_API_VERSION",
    *(each.url_variable for each in BUILT_IN.values()),
)
"""The variables that choose a model, and are no key."""


@dataclass(frozen=True)
class Endpoint:
    url: str
    key_variable: str
    """Empty where no key is named for this address."""
    key: str | None = field(repr=False)
    timeout: float
    key_advice: str
    """What to do if the key is missing or refused."""
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """What variables such as OPENAI_ORG_ID add, if they are meant for this address."""

    @classmethod
    def of(
        cls, url: str, key_variable: str | None, variables: Mapping[str, str], advice: str = ""
    ) -> "Endpoint":
        if not url.startswith(("http://", "https://")):
            raise InputError(f"The endpoint {url!r} is not a URL", "Write it like http://127.0.0.1:11434/v1.")
        url, key = url.rstrip("/"), variables.get(key_variable or "", "").strip() or None
        if key and not (key.isascii() and key.isprintable()):
            raise InputError(f"{key_variable} holds a character that no key has", "Copy the key again.")
        if key_variable:
            advice = f"{'Check' if key else 'Export'} {key_variable}. {advice}"
        return cls(url, key_variable or "", key, _timeout(), advice.strip(), _headers_for(url, variables))

    def require_usable(self) -> None:
        for provider in BUILT_IN.values():
            if self.url == provider.url and not self.key:
                raise InputError(
                    f"A model is called, but {self.url} needs a key",
                    f"{self.key_advice} For a local server, export {provider.url_variable}.",
                )


def _headers_for(url: str, variables: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    lines = []
    for name, provider in BUILT_IN.items():
        if url == (variables.get(provider.url_variable, "").rstrip("/") or provider.url):
            if name == "openai":
                lines.append(f"OpenAI-Organization: {variables.get('OPENAI_ORG_ID', '')}")
                lines.append(f"OpenAI-Project: {variables.get('OPENAI_PROJECT_ID', '')}")
            lines += variables.get(f"{name.upper()}_CUSTOM_HEADERS", "").splitlines()
    pairs = (line.partition(":") for line in lines)
    return tuple((name.strip().lower(), value.strip()) for name, _, value in pairs if value.strip())


def _timeout() -> float:
    """A variable, not a setting, since it depends on the machine that serves the model."""
    given = os.environ.get("SELFRELEASE_MODEL_TIMEOUT") or REPLY_SECONDS
    with contextlib.suppress(ValueError):
        if 0 < float(given) <= LONGEST_REPLY_SECONDS:
            return float(given)
    raise InputError(
        f"SELFRELEASE_MODEL_TIMEOUT is {given!r}", f"Set it to seconds, up to {LONGEST_REPLY_SECONDS}."
    )
