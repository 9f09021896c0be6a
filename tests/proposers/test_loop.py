import json

import jsonschema
import pytest

from selfrelease.core.errors import BudgetError
from selfrelease.llm.budget import Budget
from selfrelease.llm.engine import Engine, RefusedError, UnusableReplyError
from selfrelease.llm.parsing import Shape
from selfrelease.llm.settings import EngineSettings
from selfrelease.proposers.loop import run_loop
from selfrelease.proposers.turns import Finish, Tool
from tests.support.scripted_model import call, error, in_turn, tool_call, tool_calls

OPENING = [{"role": "system", "content": "Add up."}, {"role": "user", "content": "What is 2 + 3?"}]


class Part(Shape):
    value: int


class Sum(Shape):
    parts: list[Part]


def add(a: int, b: int = 0) -> str:
    """Add two numbers."""
    return str(a + b)


def run(finish=None, steps=40, max_calls=None):
    engine = Engine(EngineSettings(), Budget({}, max_calls))
    return run_loop(engine, "coder", OPENING, {"add": Tool.of(add)}, finish or Finish(int), steps), engine


def counting(request):
    return tool_call("add", a=len(request.body["messages"]))


def test_mistakes_go_back_to_the_model_and_the_transcript_has_each_turn_once(model):
    mistakes = tool_calls(call("add", a="x"), call("subtract"), call("finish", answer="1"))
    model.script = in_turn(mistakes, tool_call("add", a=2, b=3), "five", tool_call("finish", answer="5"))
    answer, engine = run()
    wrong_type, no_tool, too_soon, result = model.requests[-1].results
    assert (answer, result) == (5, "5")
    assert ("a: Input should be" in wrong_type, "no tool named 'subtract'" in no_tool) == (True, True)
    assert "not finished" in too_soon
    transcript = engine.take_transcript()
    assert [transcript.count(each) for each in ("What is 2", 'add({"a": 2, "b": 3})', no_tool)] == [1, 1, 1]


def test_the_budget_is_checked_before_each_call(model):
    model.script = counting
    with pytest.raises(BudgetError):
        run(max_calls=2)
    assert len(model.requests) == 2


def test_when_the_steps_are_used_up_only_finishing_is_offered(model):
    model.script = lambda request: "7" if "No steps are left" in request.last else counting(request)
    assert run(steps=3)[0] == 7
    assert [len(each.body["tools"]) for each in model.requests] == [2, 2, 2, 1]
    model.script = counting
    with pytest.raises(UnusableReplyError, match="no usable answer"):
        run(steps=3)


def test_a_model_without_tools_gets_the_same_actions_by_a_schema(model):
    steps = [
        {"action": {"tool": "add", "arguments": {"a": 2, "b": 3}}},
        {"action": {"tool": "finish", "arguments": {"parts": [{"value": 5}]}}},
    ]
    model.script = in_turn(error(400, "does not support tools"), *steps)
    assert run(Finish.of(Sum, lambda answer: answer.parts[0].value))[0] == 5
    last = model.requests[-1].body
    assert [turn["role"] for turn in last["messages"]] == ["system", "user", "assistant", "user"]
    assert json.loads(last["messages"][2]["content"]) == steps[0]
    assert last["messages"][3]["content"].startswith("Result:\n5\n")
    validator = jsonschema.Draft202012Validator(last["response_format"]["json_schema"]["schema"])
    unknown = {"action": {"tool": "subtract", "arguments": {}}}
    assert list(map(validator.is_valid, [*steps, unknown])) == [True, True, False]


def test_by_a_schema_an_answer_in_text_is_asked_for_apart(model):
    model.script = in_turn(error(400), {"action": {"tool": "finish", "arguments": {}}}, "5")
    assert run()[0] == 5
    last = model.requests[-1]
    assert ("response_format" in last.body, "Now give your answer itself" in last.last) == (False, True)


def test_a_request_that_is_too_long_is_not_taken_for_a_refusal_of_tools(model):
    model.script = lambda request: error(400, "The context length is exceeded")
    with pytest.raises(RefusedError, match="context_characters"):
        run()
    assert len(model.requests) == 1
