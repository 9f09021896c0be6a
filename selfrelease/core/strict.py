"""The base types of settings that are read from users' files."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict


def _as_list(value: object) -> object:
    if value is None:
        return []
    return [value] if isinstance(value, str | int) else value


Names = Annotated[list[str], BeforeValidator(_as_list)]
"""A list of words, where people also write one bare word or leave the key empty."""


class Strict(BaseModel):
    """A value read from a file, in which an unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)
