"""The dispatcher, on a server that refuses `tools`: one small structured question at a time."""

from typing import Any

from pydantic import Field, create_model

from selfrelease.core.errors import InputError
from selfrelease.core.text import as_json, clip
from selfrelease.extend.descriptor import descriptor_of
from selfrelease.extend.requirement import Requirement, Statement
from selfrelease.llm.engine import Engine
from selfrelease.llm.parsing import Shape, json_object
from selfrelease.llm.prompts import Messages, render
from selfrelease.toolbox.steps import MAX_RESULT_CHARACTERS, Say, Situation, Step, Use

MISSING, REPLY = "new tool", "just reply"

_SINGLE = ("string", "number", "integer", "boolean")
_A_FEW_SHORT_TEXTS: dict[str, Any] = {"maxItems": 4, "items": {"type": "string", "maxLength": 40}}


class _Choice(Shape):
    # Said first, so that a tool for one value is not picked for a question about several.
    inputs: list[Any] = Field([], json_schema_extra=_A_FEW_SHORT_TEXTS)
    needs: str = ""
    tool: str


def next_step(engine: Engine, situation: Situation) -> Step:
    choice = _Choice(tool=situation.grown) if situation.grown else _choose(engine, situation)
    if choice.tool == REPLY:
        return reply(engine, situation)
    inputs = _separate_inputs(choice, situation)
    if choice.tool == MISSING or _is_too_narrow(situation.toolbox.schema_of(choice.tool), inputs):
        return _state_requirement(engine, situation, inputs)
    return _fill_in(engine, situation, choice.tool)


def reply(engine: Engine, situation: Situation) -> Say:
    return Say(engine.ask("dispatcher", _prompt("reply", situation), str.strip))


def _choose(engine: Engine, situation: Situation) -> _Choice:
    options: list[Any] = [*situation.offered, MISSING, REPLY]
    shape = create_model("Choice", __base__=_Choice, tool=(str, Field(json_schema_extra={"enum": options})))

    def accept(choice: _Choice) -> _Choice:
        if choice.tool not in options:
            raise ValueError(f"`tool` must be one of {as_json(options)}.")
        return choice

    takes = {name: _parameters_in_words(situation.toolbox.schema_of(name)) for name in situation.offered}
    messages = _prompt("choice", situation, takes=takes)
    return engine.ask_for("dispatcher", messages, shape, accept)


def _separate_inputs(choice: _Choice, situation: Situation) -> list[str]:
    """Those that no call has dealt with. Words that follow each other in the request are one input."""
    done = " ".join(map(str, situation.calls))
    inputs = [str(each) for each in choice.inputs if str(each) not in done]
    phrase = " ".join(inputs)
    return [phrase] if phrase and phrase in situation.request else inputs


def _is_too_narrow(schema: dict[str, Any], inputs: list[str]) -> bool:
    """A tool for one value, picked for several, would get the first, and the rest would be guessed."""
    parameters = schema.get("properties", {}).values()
    takes_single_values = all(isinstance(each, dict) and each.get("type") in _SINGLE for each in parameters)
    return takes_single_values and 0 < len(parameters) < len(inputs)


def _parameters_in_words(schema: dict[str, Any]) -> str:
    words = [
        f"a list of {name}" if isinstance(each, dict) and each.get("type") == "array" else f"one {name}"
        for name, each in schema.get("properties", {}).items()
    ]
    return " and ".join(words) or "nothing"


def _state_requirement(engine: Engine, situation: Situation, inputs: list[str]) -> Requirement:
    def accept(statement: Statement) -> Requirement:
        requirement = Requirement.stated(statement)
        if _is_too_narrow(descriptor_of(requirement.declaration, "", [])["function"]["parameters"], inputs):
            raise ValueError(
                f"That takes too few values. It needs a list parameter for {as_json(inputs)}, "
                "and must return what the request asks about them."
            )
        return situation.user_input.kept_out_of(requirement)

    messages = _prompt("missing_tool", situation, resources=situation.resources, inputs=inputs)
    return engine.ask_for("dispatcher", messages, Statement, accept)


def _fill_in(engine: Engine, situation: Situation, tool: str) -> Use:
    schema = situation.toolbox.schema_of(tool)

    def parse(text: str) -> Use:
        try:
            return Use(tool, situation.toolbox.check(tool, json_object(text)))
        except InputError as error:
            raise ValueError(str(error)) from None

    return engine.ask(
        "dispatcher",
        _prompt("arguments", situation, tool=tool, schema=schema),
        parse,
        response_format={"type": "json_schema", "json_schema": {"name": "arguments", "schema": schema}},
    )


def _prompt(name: str, situation: Situation, **values: object) -> Messages:
    results = [clip(str(call), MAX_RESULT_CHARACTERS) for call in situation.calls]
    return render(__package__, name, situation=situation, results=results, **values)
