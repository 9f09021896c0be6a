"""The stand-ins for keys that a sandbox gets, and their exchange for the real key on the way out."""

import base64
import contextlib
import secrets
from dataclasses import replace
from urllib.parse import quote

from selfrelease.core.keys import key_of
from selfrelease.llm.request import Request

CREDENTIAL_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
ACCOUNT_HEADERS = ("cookie", "openai-organization", "openai-project")

_TOKEN = f"selfrelease-{secrets.token_hex(12)}-"
"""Random, since other users of this machine can reach the proxy where the sandbox shares its network."""


def placeholder_for(variable: str) -> str:
    return _TOKEN + key_of(variable)[:6]


def without_token(text: str) -> str:
    """The text as it is in every command. It still shows whose placeholder stood there."""
    return _in_header(text, _TOKEN, "placeholder-")


def swapped(request: Request, placeholder: str, key: str) -> Request:
    """With the key in place of its placeholder, in any header and in the query."""
    headers = {name: _in_header(value, placeholder, key) for name, value in request.headers.items()}
    return replace(request, headers=headers, query=request.query.replace(placeholder, quote(key, safe="")))


def only_as_credential(request: Request, placeholder: str) -> Request:
    """A request to a built-in provider, with the placeholder nowhere but where a key belongs.

    Any other credential is dropped, so that no prompt can be sent to somebody else's account.
    """
    headers = {
        name: value
        for name, value in request.headers.items()
        if name not in ACCOUNT_HEADERS
        and (
            value.removeprefix("Bearer ") == placeholder
            if name in CREDENTIAL_HEADERS
            else _TOKEN not in value
        )
    }
    parameters = [
        each
        for each in request.query.split("&")
        if each == f"key={placeholder}" or not (each.startswith("key=") or _TOKEN in each)
    ]
    return replace(request, headers=headers, query="&".join(parameters))


def _in_header(value: str, old: str, new: str) -> str:
    """Basic authentication hides the text in base64."""
    if value.startswith("Basic "):
        with contextlib.suppress(ValueError):
            login = base64.b64decode(value.removeprefix("Basic "), validate=True)
            return "Basic " + base64.b64encode(login.replace(old.encode(), new.encode())).decode()
    return value.replace(old, new)
