import json

import pytest

from tests.support.knowledge_base import DOUBLE, KnowledgeBase
from tests.support.scripted_model import tool_call


@pytest.fixture
def agent(empty):
    empty.commit(
        {
            "blueprint.yaml": "model: pinned\nparameters: {temperature: 0}",
            "prompts/system.md": "Use the tool.\n",
            "prompts/examples.jsonl": [{"input": "1", "output": 2}],
            "functions/double.py": DOUBLE,
            "tools/double.json": json.dumps({"type": "function", "function": {"name": "double"}}),
            "evals/cases/a.jsonl": [{"id": "a", "input": "21", "expected": 42}],
        }
    )
    return empty


def test_prompt_examples_parameters_and_tools_all_reach_the_model(agent, model):
    model.script = lambda request: tool_call("double", n=21) if request.last == "21" else request.last
    assert agent.results()["a"]["passed"]
    first = model.requests[0].body
    assert [turn["content"] for turn in first["messages"]] == ["Use the tool.", "1", "2", "21"]
    assert (first["model"], first["temperature"], first["tools"][0]["function"]) == (
        "pinned",
        0,
        {"name": "double"},
    )


def test_the_tool_loop_is_bounded(agent, model):
    model.script = lambda request: tool_call("double", n=1)
    assert "still called tools" in agent.results()["a"]["error"]
    assert len(model.requests) == 9


def test_the_prompt_template_runs_as_it_is(tmp_path, model):
    created = KnowledgeBase(tmp_path / "new")
    assert created.cli("init", "--template", "prompt").code == 0
    model.script = lambda request: "That is for billing."
    assert sum(result["passed"] for result in created.results().values()) == 6
