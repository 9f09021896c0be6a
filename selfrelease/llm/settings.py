"""Which model, endpoint and request parameters serve each role."""

import contextlib
import json
import os
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, JsonValue

from selfrelease.core.errors import InputError
from selfrelease.core.strict import Strict
from selfrelease.llm.provider import OPENAI_URL, Endpoint

Role = Literal["dispatcher", "tester", "coder", "adjudicator", "critic", "diagnoser", "synthesizer"]

REPLY_SECONDS = 600
LONGEST_REPLY_SECONDS = 86_400
RESERVED_PARAMETERS = {
    "model": "set `model` beside `parameters`, not in it",
    "messages": "remove `messages`: each role writes its own",
    "tools": "remove `tools`: the dispatcher offers the released ones",
    "stream": "remove `stream`: the engine reads each reply whole",
}


def _sendable(parameters: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for name, fix in RESERVED_PARAMETERS.items():
        if name in parameters:
            raise ValueError(fix)
    json.dumps(parameters, allow_nan=False)  # raises ValueError for YAML's .nan and .inf
    return parameters


class RoleSettings(Strict):
    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    max_tokens: int | None = Field(None, gt=0)
    parameters: Annotated[dict[str, JsonValue], AfterValidator(_sendable)] = {}
    """Sent with each request as they are. A null keeps that parameter out of the request."""


class EngineSettings(RoleSettings):
    roles: dict[Role, RoleSettings] = {}
    context_characters: int = Field(20_000, ge=8000)
    """The most that the diagnoser or the synthesizer is given to read."""

    def of(self, role: Role | None) -> RoleSettings:
        return self.roles.get(role, RoleSettings()) if role else RoleSettings()

    def model_for(self, role: Role | None, flag: str | None) -> str | None:
        return self.of(role).model or flag or os.environ.get("SELFRELEASE_MODEL") or self.model

    def parameters_for(self, role: Role | None) -> dict[str, Any]:
        """The role's parameters over the engine's, nulls included."""
        return {name: value for _, name, value in self._parameters(role)}

    def cap_setting(self, role: Role) -> str | None:
        """The key in selfrelease.yaml that limits the length of the role's replies, if one does."""
        in_force = {name: (key, value) for key, name, value in self._parameters(role)}
        caps = (in_force.get(name, ("", None)) for name in ("max_completion_tokens", "max_tokens"))
        return next((key for key, value in caps if value is not None), None)

    def _parameters(self, role: Role | None) -> Iterator[tuple[str, str, JsonValue]]:
        """The key in the file, the name and the value of each parameter. Later ones override earlier ones."""
        for prefix, settings in (("engine", self), (f"engine.roles.{role}", self.of(role))):
            if settings.max_tokens:
                yield f"{prefix}.max_tokens", "max_tokens", settings.max_tokens
            for name, value in settings.parameters.items():
                yield f"{prefix}.parameters.{name}", name, value

    def endpoint_for(self, role: Role | None) -> Endpoint:
        url = self.of(role).base_url or os.environ.get("OPENAI_BASE_URL") or self.base_url or OPENAI_URL
        if not url.startswith(("http://", "https://")):
            raise InputError(f"The endpoint {url!r} is not a URL", "Write it like http://127.0.0.1:11434/v1.")
        variable = self.of(role).api_key_env or self.api_key_env or "OPENAI_API_KEY"
        return Endpoint(url.rstrip("/"), variable, os.environ.get(variable, "").strip() or None, _timeout())

    @property
    def key_variables(self) -> set[str]:
        return {
            "OPENAI_API_KEY",
            *(each.api_key_env for each in (self, *self.roles.values()) if each.api_key_env),
        }


def _timeout() -> float:
    """A variable, not a setting, since it depends on the machine that serves the model."""
    given = os.environ.get("SELFRELEASE_MODEL_TIMEOUT") or REPLY_SECONDS
    with contextlib.suppress(ValueError):
        if 0 < float(given) <= LONGEST_REPLY_SECONDS:
            return float(given)
    raise InputError(
        f"SELFRELEASE_MODEL_TIMEOUT is {given!r}", f"Set it to seconds, up to {LONGEST_REPLY_SECONDS}."
    )


def no_model() -> InputError:
    return InputError(
        "No model is set",
        "Pass --model NAME, export SELFRELEASE_MODEL, or commit `engine: {model: NAME}` in selfrelease.yaml.",
    )
