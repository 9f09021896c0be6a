import pytest

from tests.support.scripted_model import completion, in_turn
from tests.support.tools import HALF, descriptor


def call_of(n, **fields):
    return {"type": "function", "function": {"name": "half", "arguments": f'{{"n": {n}}}'}, **fields}


@pytest.fixture
def ask(kb, model):
    kb.commit({"functions/half.py": HALF, "tools/half.json": descriptor("half", "Halves.", n={})})

    def run(*replies):
        model.script = in_turn(*replies)
        return kb.cli("ask", "Halve 8 twice")

    return run


def test_each_turn_goes_back_with_its_reasoning_and_signature(model, ask):
    first = {
        "content": [{"type": "thinking", "thinking": "Hm."}],
        "tool_calls": [call_of(8, id="a", extra_content={"google": {"thought_signature": "s"}})],
    }
    second = {"content": None, "reasoning_content": "Again.", "tool_calls": [call_of(4, id="b")]}
    assert ask(completion(**first), completion(**second), "<think>Or 3?</think>2.0").out == "2.0\n"
    assert model.requests[-1].body["messages"][2:] == [
        {"role": "assistant", **first},
        {"role": "tool", "tool_call_id": "a", "content": "4.0"},
        {"role": "assistant", **second},
        {"role": "tool", "tool_call_id": "b", "content": "2.0"},
    ]
    assert all(set(request.body) == {"model", "messages", "tools"} for request in model.requests)


def test_every_call_that_goes_back_has_an_id_and_a_result(model, ask):
    assert ask(completion(tool_calls=[call_of(8), call_of(6)]), "4.0").code == 0
    turn, result = model.requests[-1].body["messages"][2:]
    assert turn["tool_calls"] == [call_of(8, id=result["tool_call_id"])]
    assert result["tool_call_id"]
