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


@pytest.mark.parametrize("fields", [{}, {"index": 0}])
def test_two_calls_at_once_both_run_and_go_back_with_ids(model, ask, fields):
    done = ask(completion(tool_calls=[call_of(8, **fields), call_of(6, **fields)]), "4.0 and 3.0")
    turn, *results = model.requests[-1].body["messages"][2:]
    assert (done.out, [each["content"] for each in results]) == ("4.0 and 3.0\n", ["4.0", "3.0"])
    ids = [each["tool_call_id"] for each in results]
    assert ([each["id"] for each in turn["tool_calls"]], len(set(filter(None, ids)))) == (ids, 2)


def test_a_call_that_failed_beside_one_that_worked_is_not_hidden(ask):
    done = ask(completion(tool_calls=[call_of('"x"'), call_of(6)]), "12 and 3.0")
    assert done.out.startswith('12 and 3.0\n(half(n="x") raised TypeError')
