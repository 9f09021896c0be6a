import json
import os

import pytest

from selfrelease.core.errors import InputError, OutageError
from selfrelease.llm.budget import Budget
from selfrelease.llm.endpoint import BUILT_IN
from selfrelease.llm.engine import Engine
from selfrelease.llm.settings import OPENAI_URL, EngineSettings
from tests.support.agents import agent
from tests.support.made_up import token
from tests.support.scripted_model import Raw, ScriptedModel, error

A, B, SHELL = (f"http://127.0.0.1:1/{name}" for name in ("a", "b", "shell"))
KEYS = {name: token(name) for name in ("OPENAI_API_KEY", "ENGINE_KEY", "ROLE_KEY")}
AMBIENT = {name: token(name) for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY")}
CUSTOM = token("custom")
ENGINE_KEY, ROLE_KEY = {"api_key_env": "ENGINE_KEY"}, {"api_key_env": "ROLE_KEY"}


@pytest.fixture(autouse=True)
def shell(monkeypatch):
    for name, value in (KEYS | AMBIENT).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway: {CUSTOM}")


@pytest.fixture
def other():
    server = ScriptedModel()
    yield server
    server.close()


def secrets_at(server):
    assert server.requests
    sent = json.dumps([request.headers for request in server.requests])
    return {name for name, value in (KEYS | AMBIENT | {"custom": CUSTOM}).items() if value in sent}


def ask(role, **settings):
    return Engine(EngineSettings(**settings), Budget({})).converse(
        role, [{"role": "user", "content": "Hi"}], lambda reply: reply.text
    )


@pytest.mark.parametrize(
    ("engine", "role", "shell_url", "url", "variable"),
    [
        ({}, {}, "", OPENAI_URL, "OPENAI_API_KEY"),
        ({}, {}, SHELL, SHELL, "OPENAI_API_KEY"),
        ({"base_url": A}, {}, "", A, None),
        ({"base_url": A, **ENGINE_KEY}, {}, "", A, "ENGINE_KEY"),
        ({"base_url": A, **ENGINE_KEY}, {}, SHELL, SHELL, "OPENAI_API_KEY"),
        ({"base_url": A, **ENGINE_KEY}, {}, A + "/", A, "ENGINE_KEY"),
        ({"base_url": A}, {}, A, A, "OPENAI_API_KEY"),
        ({"base_url": A, **ENGINE_KEY}, {"base_url": B}, SHELL, B, None),
        ({"base_url": A, **ENGINE_KEY}, {"base_url": B, **ROLE_KEY}, SHELL, B, "ROLE_KEY"),
        (ENGINE_KEY, {}, "", OPENAI_URL, "ENGINE_KEY"),
        (ENGINE_KEY, ROLE_KEY, "", OPENAI_URL, "ROLE_KEY"),
        (ENGINE_KEY, ROLE_KEY, SHELL, SHELL, "OPENAI_API_KEY"),
        (ENGINE_KEY, {"base_url": B}, "", B, None),
    ],
)
def test_each_address_gets_its_own_key(monkeypatch, engine, role, shell_url, url, variable):
    monkeypatch.setenv("OPENAI_BASE_URL", shell_url)
    endpoint = EngineSettings(**engine, roles={"critic": role}).endpoint_for("critic", os.environ)
    assert (endpoint.url, endpoint.key) == (url, KEYS.get(variable))


def test_a_roles_key_beside_the_engines_address_is_refused(kb):
    engine = {"base_url": A, "roles": {"critic": ROLE_KEY}}
    kb.commit({"/selfrelease.yaml": json.dumps({"engine": engine})})
    assert kb.cli("log").code == 0
    with pytest.raises(InputError, match=f"names a key but no address. Add `base_url: {A}`"):
        EngineSettings(**engine).endpoint_for("critic", os.environ)


@pytest.mark.parametrize(("named", "sent"), [({}, set()), (ROLE_KEY, {"ROLE_KEY"})])
def test_what_the_sdk_reads_from_the_shell_goes_only_to_the_shells_address(
    model, other, monkeypatch, named, sent
):
    roles = {"critic": {"base_url": other.url, **named}}
    ask("coder", roles=roles)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway: {CUSTOM}\nAuthorization: Bearer {CUSTOM}")
    ask("critic", roles=roles)
    assert secrets_at(model) == {"OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "custom"}
    assert secrets_at(other) == sent


def test_a_redirect_is_not_followed(model, other):
    model.script = lambda request: Raw(307, "", {"Location": f"{other.url}/chat/completions"})
    with pytest.raises(OutageError, match=f"redirects.* leads to {other.url}"):
        ask("coder")
    assert (len(model.requests), other.requests) == (1, [])


def test_a_refused_or_missing_key_names_the_line_to_add(model, other, monkeypatch):
    model.script = other.script = lambda request: error(401)
    with pytest.raises(OutageError, match=r"`engine\.roles\.coder`.*`api_key_env: OPENAI_API_KEY`"):
        ask("coder", roles={"coder": {"base_url": other.url}})
    with pytest.raises(OutageError, match=f"ENGINE_KEY there, commit `base_url: {model.url}` under `engine`"):
        ask("coder", **ENGINE_KEY)
    monkeypatch.setitem(BUILT_IN, "openai", BUILT_IN["openai"]._replace(url=other.url))
    with pytest.raises(InputError, match="`api_key_env: OPENAI_API_KEY`"):
        ask("coder", roles={"coder": {"base_url": other.url}})


@pytest.mark.parametrize("command", ["run", "doctor"])
def test_the_agents_proxy_and_doctor_keep_the_pairs(empty, model, other, monkeypatch, command):
    agent(empty, "def answer(text):\n    return ask(text)")
    empty.commit({"/selfrelease.yaml": json.dumps({"engine": {"base_url": other.url, **ENGINE_KEY}})})
    empty.cli(command)
    monkeypatch.delenv("OPENAI_BASE_URL")
    empty.cli(command)
    assert secrets_at(model) & KEYS.keys() == {"OPENAI_API_KEY"}
    assert secrets_at(other) == {"ENGINE_KEY"}
