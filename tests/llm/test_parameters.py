import json

import pytest

from selfrelease.llm.budget import Budget
from selfrelease.llm.engine import Engine, RefusedError, UnusableReplyError
from selfrelease.llm.settings import EngineSettings
from tests.support.roles import asked, by_role, role_of
from tests.support.scripted_model import completion, error, in_turn
from tests.support.vowels import SCRIPTS


def ask(**settings):
    engine = Engine(EngineSettings(**settings), Budget({}))
    return engine.converse("coder", [{"role": "user", "content": "Write."}], lambda reply: reply.text)


def parameters_of(request):
    return {name: value for name, value in request.body.items() if name not in ("model", "messages", "tools")}


def propose(kb):
    return kb.cli("propose", "Count the vowels in a text", "--example", "count_vowels('Area') == 3")


def test_a_reasoning_model_writes_a_function(kb, model):
    def reasoner(request):
        if set(parameters_of(request)) - {"response_format"}:
            return error(400, "Unsupported parameter")
        reply = SCRIPTS[role_of(request)]
        draft = '{"verdict": "reject"}\n```python\ndef count_vowels(text): ...\n```\n'
        return f"<think>{draft * 500}</think>{reply if isinstance(reply, str) else json.dumps(reply)}"

    model.script = reasoner
    assert (propose(kb).code, len(model.requests)) == (0, len(SCRIPTS))


def test_asking_again_adds_no_parameter(model):
    model.script = in_turn(completion("length", content="d"), "", "done")
    assert ask() == "done"
    assert list(map(parameters_of, model.requests)) == [{}] * 3


def test_configured_parameters_are_sent_as_they_are_and_a_null_removes_one(kb, model):
    settings = """
        engine:
          max_tokens: 900
          parameters: {temperature: 0, response_format: null, thinking: {budget: 5, stop: null}}
          roles:
            coder:
              parameters: {temperature: null, max_tokens: null, reasoning_effort: high, thinking: false}
            tester: {max_tokens: 50}
    """
    kb.commit({"/selfrelease.yaml": settings})
    model.script = by_role(**SCRIPTS)
    assert propose(kb).code == 0
    shared = {"max_tokens": 900, "temperature": 0, "thinking": {"budget": 5, "stop": None}}
    assert parameters_of(asked(model, "final")[0]) == shared
    assert parameters_of(asked(model, "tester")[0]) == shared | {"max_tokens": 50}
    assert parameters_of(asked(model, "coder")[0]) == {"reasoning_effort": "high", "thinking": False}


def test_the_engine_tells_a_roles_parameters_with_those_that_are_removed():
    settings = EngineSettings(max_tokens=9, roles={"critic": {"parameters": {"response_format": None}}})
    engine = Engine(settings, Budget({}))
    assert engine.parameters("critic") == {"max_tokens": 9, "response_format": None}
    assert engine.parameters("coder") == {"max_tokens": 9}


@pytest.mark.parametrize("name", ["model", "messages", "tools", "stream"])
@pytest.mark.parametrize("form", ["{parameters: {%s: null}}", "{roles: {critic: {parameters: {%s: x}}}}"])
def test_what_the_engine_decides_is_no_parameter(kb, form, name):
    kb.commit({"/selfrelease.yaml": f"engine: {form % name}"})
    complaint = kb.cli("run").complaint
    assert "selfrelease.yaml:1" in complaint
    assert f"`{name}`" in complaint


@pytest.mark.parametrize("value", [float("nan"), [float("inf")], b"x"])
def test_a_parameter_must_be_json(value):
    with pytest.raises(ValueError, match="parameters"):
        EngineSettings(parameters={"seed": value})


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({}, "the server's own"),
        ({"max_tokens": 5}, "remove `engine.max_tokens`"),
        ({"max_tokens": 5, "roles": {"coder": {"max_tokens": 6}}}, "`engine.roles.coder.max_tokens`"),
        ({"parameters": {"max_completion_tokens": 5}}, "`engine.parameters.max_completion_tokens`"),
        ({"max_tokens": 5, "roles": {"coder": {"parameters": {"max_tokens": None}}}}, "the server's own"),
    ],
)
def test_a_reply_that_is_cut_off_names_the_limit(model, settings, named):
    model.script = in_turn(completion("length", content="<think>Hm"))
    with pytest.raises(UnusableReplyError, match=named):
        ask(**settings)


def test_a_refused_parameter_is_reported_and_never_dropped(model):
    model.script = in_turn(error(400, "temperature is not supported"), "done")
    with pytest.raises(RefusedError, match=r"400 temperature is not supported.*\{temperature: null\}"):
        ask(parameters={"temperature": 0})
    assert len(model.requests) == 1
