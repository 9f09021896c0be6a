"""The dispatcher, on a server that takes `tools`."""

from typing import Any

from selfrelease.core.errors import InputError
from selfrelease.extend.requirement import Requirement, Statement
from selfrelease.llm.engine import Engine
from selfrelease.llm.parsing import json_object, parse_shape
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
    for turn, call in zip(situation.turns, situation.calls, strict=True):
        outcome = {"role": "tool", "tool_call_id": turn["tool_calls"][0]["id"], "content": outcome_of(call)}
        messages += [turn, outcome]

    def parse(reply: Content) -> Step:
        if not reply.tool_calls:
            if situation.grown:
                raise ValueError(f"Call {situation.grown} first.")
            return Say(reply.text.strip())
        call = next(iter(reply.tool_calls.values()))
        if call["name"] == NEW_TOOL:
            wanted = Requirement.stated(parse_shape(call["arguments"], Statement))
            return wanted if wanted.name in toolbox.descriptors else situation.user_input.kept_out_of(wanted)
        try:
            arguments = toolbox.check(call["name"], json_object(call["arguments"] or "{}"))
        except InputError as error:
            raise ValueError(str(error)) from None
        return Use(call["name"], arguments, _turn(reply, len(situation.calls)))

    functions = [
        {**toolbox.descriptors[name]["function"], "description": toolbox.when_to_call(name)}
        for name in situation.offered
    ]
    tools = [*({"type": "function", "function": each} for each in functions), _NEW_TOOL]
    return engine.converse("dispatcher", messages, parse, tools=tools)


def _turn(reply: Content, number: int) -> dict[str, Any]:
    """The model's turn as it is sent back, with the reasoning and signatures that reasoning models want.

    Only its first call is made, and a server refuses a call that has no result, so the others are left out.
    """
    call = next(iter(reply.tool_calls.values()))
    made = {
        **reply.message.get("tool_calls", [{}])[0],
        "id": call["id"] or f"call{number:05}",
        "type": "function",
        "function": {"name": call["name"], "arguments": call["arguments"] or "{}"},
    }
    return {"role": "assistant", "content": None, **reply.message, "tool_calls": [made]}
