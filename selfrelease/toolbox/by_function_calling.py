"""The dispatcher, on a server that takes `tools`."""

import json
from typing import Any

from selfrelease.core.errors import InputError
from selfrelease.core.text import as_json
from selfrelease.extend.requirement import Requirement, Statement
from selfrelease.llm.engine import Engine
from selfrelease.llm.parsing import parse_shape, without_thinking
from selfrelease.llm.prompts import render
from selfrelease.llm.replies import Content
from selfrelease.toolbox.steps import Say, Situation, Step, Use, outcome_of

NEW_TOOL = "request-new-tool"
"""With hyphens, so that no function can have this name."""

_NEW_TOOL = {
    "type": "function",
    "function": {
        "name": NEW_TOOL,
        "description": "Have a Python function written, tested and released, where no other tool will do.",
        "parameters": Statement.model_json_schema(),
    },
}


def next_step(engine: Engine, situation: Situation) -> Step:
    """Raises ToolsRefusedError where the server does not take them."""
    toolbox = situation.toolbox
    system, request = render(
        __package__, "dispatcher", situation=situation, resources=situation.resources, new_tool=NEW_TOOL
    )
    messages: list[dict[str, Any]] = [system, *situation.earlier, request]
    for number, call in enumerate(situation.calls):
        function = {"name": call.tool, "arguments": as_json(call.arguments)}
        made = [{"id": f"call{number:05}", "type": "function", "function": function}]
        messages.append({"role": "assistant", "content": None, "tool_calls": made})
        messages.append({"role": "tool", "tool_call_id": made[0]["id"], "content": outcome_of(call)})

    def parse(reply: Content) -> Step:
        if not reply.tool_calls:
            if situation.grown:
                raise ValueError(f"Call {situation.grown} first.")
            return Say(without_thinking(reply.text).strip())
        call = next(iter(reply.tool_calls.values()))
        if call["name"] == NEW_TOOL:
            return Requirement.stated(parse_shape(call["arguments"], Statement))
        try:
            return Use(call["name"], toolbox.check(call["name"], json.loads(call["arguments"] or "{}")))
        except InputError as error:
            raise ValueError(str(error)) from None

    functions = [
        {**toolbox.descriptors[name]["function"], "description": toolbox.when_to_call(name)}
        for name in situation.offered
    ]
    tools = [*({"type": "function", "function": each} for each in functions), _NEW_TOOL]
    return engine.converse("dispatcher", messages, parse, tools=tools, temperature=0, max_tokens=4000)
