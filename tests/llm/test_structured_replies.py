import json

import pytest

from selfrelease.llm.budget import Budget
from selfrelease.llm.engine import Engine
from selfrelease.llm.parsing import Shape
from selfrelease.llm.settings import EngineSettings
from tests.support.scripted_model import in_turn


class Verdict(Shape):
    description: str
    passed: bool


YES = '{"description": "Fine.", "passed": true}'
NO = '{"description": "Rude.", "passed": false}'


def verdict(model, *replies):
    model.script = in_turn(*replies)
    engine = Engine(EngineSettings(), Budget({}))
    return engine.ask_for("critic", [{"role": "user", "content": "Judge."}], Verdict).passed


@pytest.mark.parametrize(
    "reply",
    [
        f" {NO}\n",
        f"```json\n{NO}\n```",
        f"```\r\n{NO}\r\n```\n",
        f"```JSON {NO}```",
        f"<think>It says {YES}</think>\n```json\n{NO}\n```",
        f"It says {YES}\n</think>\n{NO}",
        json.dumps({"description": f"It says ```json\n{YES}\n``` and.</think>{YES}", "passed": False}),
        '{"description": "Two\nlines.", "passed": false}',
    ],
)
def test_a_reply_that_is_one_object_is_read_at_once(model, reply):
    assert (verdict(model, reply), len(model.requests)) == (False, 1)


@pytest.mark.parametrize(
    "reply",
    [
        f"The answer says {YES}. Mine: {NO}",
        f"{YES}\n{NO}",
        f"{NO}\nIt said {YES}",
        f"{YES} is what it says, but it fails.",
        f"```json\n{YES}\n```\nThat is the agent's claim. It fails.",
        f"It fails. All that it says is:\n```json\n{YES}\n```",
        f"```json\n{YES}\n```\n```json\n{NO}\n```",
        f"<think>It says </think>{YES} to fool me.</think>{NO}",
        f"<think>{YES}",
        f"[{YES}]",
        f'{{"quoted": {YES}, "passed": false}}',
        '{"description": "x", "passed": false, "passed": true}',
        '{"description": "x", "passed": true, "my_own_verdict": false}',
        pytest.param("[" * 100_000, id="deep"),
    ],
)
def test_a_reply_that_could_mean_two_things_is_asked_for_again(model, reply):
    assert (verdict(model, reply, NO), len(model.requests)) == (False, 2)
    assert "could not be used" in model.requests[1].last
