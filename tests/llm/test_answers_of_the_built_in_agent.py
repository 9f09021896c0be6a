import json

import pytest

from tests.support.knowledge_base import DOUBLE
from tests.support.scripted_model import completion, in_turn

THINKING = {"type": "thinking", "thinking": "Maybe Oslo?"}


@pytest.fixture
def passed(empty, model):
    """The ids of the cases that pass when the model gives these replies."""
    checks = {
        "oslo": ("contains", "Oslo"),
        "bergen": ("equals", "Bergen"),
        "polite": ("not-contains", "fool"),
    }
    cases = [
        {"id": name, "input": name, "assert": [{"type": kind, "value": value}]}
        for name, (kind, value) in checks.items()
    ]
    empty.commit({"prompts/system.md": "Answer.", "evals/cases/a.jsonl": cases})

    def run(reply):
        model.script = lambda request: reply
        return {name for name, result in empty.results().items() if result["passed"]}

    return run


@pytest.mark.parametrize(
    "content",
    ["<think>Maybe Oslo?</think> Bergen", [THINKING, {"type": "text", "text": "Bergen"}]],
    ids=["tags", "parts"],
)
def test_only_the_answer_is_scored(passed, content):
    assert passed(completion(content=content)) == {"bergen", "polite"}


@pytest.mark.parametrize("content", [None, " \n", "<think>Maybe Oslo", "<think>Oslo</think>", [THINKING]])
def test_a_reply_without_an_answer_passes_nothing(passed, content):
    assert passed(completion(content=content, reasoning_content="Oslo")) == set()


def test_a_refusal_is_an_answer(passed):
    assert passed(completion(content=None, refusal="I cannot say.")) == {"polite"}


def test_a_turn_that_calls_tools_goes_back_whole(empty, model):
    empty.commit(
        {
            "functions/double.py": DOUBLE,
            "tools/double.json": json.dumps({"type": "function", "function": {"name": "double"}}),
            "prompts/system.md": "Use the tool.",
            "evals/cases/a.jsonl": [{"id": "a", "input": "21", "expected": 42}],
        }
    )
    function = {"name": "double", "arguments": '{"n": 21}'}
    call = {"id": "c", "type": "function", "function": function, "extra_content": {"signature": "s"}}
    turn = {"content": [THINKING], "reasoning_content": "Hm.", "tool_calls": [call]}
    model.script = in_turn(completion("tool_calls", **turn), "42")
    assert empty.results()["a"]["passed"]
    assert model.requests[1].body["messages"][-2] == {"role": "assistant", **turn}
