"""The services that an agent may call, the variables that lead it to them, and which of them a URL means."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import urlsplit

from selfrelease.blueprint.settings import Config, ServiceSettings
from selfrelease.core.keys import key_of
from selfrelease.llm.endpoint import BUILT_IN, Endpoint
from selfrelease.llm.request import Request
from selfrelease.proxy.placeholders import placeholder_for

FORWARD_PROXY = "*"
"""The name of the listener for clients with a fixed address. Every other has the name of its service."""
HERE = "http://127.0.0.1:{port}"
PROXY_VARIABLES = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy")
CLIENT_SETTINGS = {
    **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost,0.0.0.0"),
    "NODE_USE_ENV_PROXY": "1",
    # Calls that these would make by themselves, and that are no part of an agent's work.
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",
}


@dataclass(frozen=True)
class Service:
    name: str
    endpoint: Endpoint
    url_variable: str | None
    path_inside: str
    """The path of the address in that variable."""
    key_variables: tuple[str, ...]
    """Those that hold its placeholder inside the sandbox."""
    declared: ServiceSettings | None = None
    """None for a built-in provider."""
    own_url: str | None = None
    """A provider's public address. A client that has it fixed is led to the endpoint."""

    @property
    def placeholder(self) -> str:
        return placeholder_for(self.endpoint.key_variable or self.name)

    def is_named_by(self, request: Request) -> bool:
        return any(self.placeholder in text for text in (request.query, *request.headers.values()))

    @cached_property
    def url(self) -> str:
        return normal_url(self.endpoint.url)


class Services:
    def __init__(self, config: Config, variables: Mapping[str, str]) -> None:
        self.all = [*_declared(config, variables), *_built_in(config, variables)]
        self._by_name = {service.name: service for service in self.all}

    @property
    def fingerprint(self) -> str:
        """A hash of where each call goes."""
        return key_of(
            [
                (each.url, each.key_variables, each.declared and each.declared.model_dump())
                for each in self.all
            ]
        )

    @property
    def placeholders(self) -> dict[str, str]:
        """By variable."""
        return {name: service.placeholder for service in reversed(self.all) for name in service.key_variables}

    @property
    def listeners(self) -> dict[str, dict[str, str]]:
        """For each listener, the variables that hold its address."""
        addressed = {
            each.name: {each.url_variable: HERE + each.path_inside} for each in self.all if each.url_variable
        }
        return {**addressed, FORWARD_PROXY: dict.fromkeys(PROXY_VARIABLES, HERE)}

    def serves_host(self, origin: str) -> bool:
        return any(url and origin_of(url) == origin for each in self.all for url in (each.url, each.own_url))

    def route(self, listener: str, request: Request) -> tuple[Service | None, Request]:
        """The service, if any, and the request with its real URL. The longest address that fits counts."""
        declared = [each for each in self.all if each.declared]
        if own := self._by_name.get(listener):
            url = (
                _moved(request.url, own.path_inside.rstrip("/"), own.url) or origin_of(own.url) + request.url
            )
            choices = [own, *declared] if own.declared else [*declared, own]
        else:
            url, built_in = normal_url(request.url), [each for each in self.all if not each.declared]
            # One server may stand in for several providers. The placeholder then says which is meant.
            choices = [*declared, *([each for each in built_in if each.is_named_by(request)] or built_in)]
            for each in built_in if not any(_is_under(url, each.url) for each in declared) else ():
                if moved := each.own_url and _moved(url, each.own_url, each.url):
                    url, choices = moved, [*declared, each]
        fitting = (each for each in choices if _is_under(url, each.url))
        return max(fitting, key=lambda each: len(each.url), default=None), replace(request, url=url)


def how_to_declare(addresses: Sequence[str]) -> str:
    entries = ", ".join(f'{_name_for(address)}: {{url: "{address}", live: true}}' for address in addresses)
    return (
        f"No service covers {', '.join(addresses)}. Add `services: {{{entries}}}` to selfrelease.yaml, with "
        "`key_env: NAME` if it takes a key. In place of `live`, say `mock: FUNCTION` or `block: true`."
    )


def _name_for(address: str) -> str:
    words = re.findall("[a-z][a-z0-9]*", address.lower().partition("//")[2])
    return "_".join(word for word in words if word not in ("api", "www", "com")) or "service"


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(usual_port)}"


def normal_url(url: str) -> str:
    return origin_of(url) + urlsplit(url).path


def _is_under(url: str, base: str) -> bool:
    return url == base or url.startswith(base + "/")


def _moved(url: str, old: str, new: str) -> str | None:
    return new + url.removeprefix(old) if _is_under(url, old) else None


def _declared(config: Config, variables: Mapping[str, str]) -> Iterator[Service]:
    for name, each in config.services.items():
        endpoint = Endpoint.of(each.url, each.key_env, variables)
        keys = (each.key_env,) if each.key_env else ()
        yield Service(f"services.{name}", endpoint, each.url_env, urlsplit(each.url).path, keys, each)


def _built_in(config: Config, variables: Mapping[str, str]) -> Iterator[Service]:
    """One with a public address is there even with no key, so that a call to it is seen and explained."""
    for name, provider in BUILT_IN.items():
        keys = [each for each in provider.key_variables if variables.get(each, "").strip()]
        keys = keys or [provider.key_variables[0]]
        if name == "openai":
            endpoint = config.engine.endpoint_for(None, variables)
            keys += filter(None, [endpoint.key_variable])
        elif url := variables.get(provider.url_variable) or provider.url:
            endpoint = Endpoint.of(url, keys[0], variables)
        else:
            continue
        path = "/v1" if name == "openai" else ""
        yield Service(name, endpoint, provider.url_variable, path, tuple(keys), own_url=provider.url)
