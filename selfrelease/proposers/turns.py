"""One turn of the tool loop: by function calling, or by a response schema where the server refuses tools."""

import contextlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import create_model

from selfrelease.core.text import as_json, as_text
from selfrelease.llm.engine import Engine, ToolsRefusedError, Turns, response_format, with_remark
from selfrelease.llm.parsing import Shape, ShapeT, json_object, parse_shape
from selfrelease.llm.replies import Content
from selfrelease.llm.settings import Role

T = TypeVar("T")
Schema = dict[str, Any]


@dataclass(frozen=True)
class Tool:
    description: str
    parameters: Schema
    run: Callable[[str], str]
    """Gets the arguments as JSON text. A ValueError goes back to the model."""

    @classmethod
    def of(cls, function: Callable[..., str]) -> "Tool":
        """The function's docstring and parameters describe it to the model."""
        parameters = inspect.signature(function).parameters.values()
        fields: dict[str, Any] = {
            each.name: (each.annotation, ... if each.default is each.empty else each.default)
            for each in parameters
        }
        shape = create_model(function.__name__, __base__=Shape, **fields)
        purpose = " ".join((function.__doc__ or "").split())
        return cls(
            purpose, shape.model_json_schema(), lambda text: function(**dict(parse_shape(text, shape)))
        )


@dataclass(frozen=True)
class Finish(Generic[T]):
    """How a role's answer is read. A reply that calls no tool is an answer too."""

    accept: Callable[[str], T]
    """Gets the answer's text. A ValueError goes back to the model."""
    shape: type[Shape] | None = None
    """Set where the answer is a JSON object."""
    name: str = "finish"

    @classmethod
    def of(cls, shape: type[ShapeT], accept: Callable[[ShapeT], T]) -> "Finish[T]":
        return cls(lambda text: accept(parse_shape(text, shape)), shape)


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str
    id: str | None = None
    """None for a plain reply."""

    def answered(self, result: str) -> dict[str, Any]:
        if self.id is None:
            return {"role": "user", "content": f"{result} Reply again, in full."}
        return {"role": "tool", "tool_call_id": self.id, "content": result}


@dataclass(frozen=True)
class Turn:
    message: dict[str, Any]
    """As it is sent back, with the reasoning and signatures that reasoning models want."""
    calls: list[Call]


class _Answer(Shape):
    answer: str


def next_turn(engine: Engine, role: Role, turns: Turns, tools: Mapping[str, Tool], finish: Finish[T]) -> Turn:
    needs_tools = tools or any(turn["role"] == "tool" for turn in turns)
    if needs_tools and role not in engine.without_tools:
        with contextlib.suppress(ToolsRefusedError):
            return _by_function_calling(engine, role, turns, tools, finish)
    plain = list(map(_as_plain_turn, turns))
    if tools and (turn := _by_schema(engine, role, plain, tools, finish)):
        return turn
    if needs_tools:  # or it would go on in the form of its steps
        plain = with_remark(plain, "Now give your answer itself, in the form that was first asked for.")
    form = {"response_format": response_format(finish.shape)} if finish.shape else {}
    return engine.converse(role, plain, lambda reply: _turn_of(reply, finish, len(turns)), **form)


def _by_function_calling(
    engine: Engine, role: Role, turns: Turns, tools: Mapping[str, Tool], finish: Finish[T]
) -> Turn:
    functions = [
        {"type": "function", "function": {"name": name, "description": purpose, "parameters": parameters}}
        for name, purpose, parameters in _offer(tools, finish, _Answer.model_json_schema())
    ]
    return engine.converse(role, turns, lambda reply: _turn_of(reply, finish, len(turns)), tools=functions)


def _by_schema(
    engine: Engine, role: Role, turns: Turns, tools: Mapping[str, Tool], finish: Finish[T]
) -> Turn | None:
    """None where the model is ready to give an answer in text, which then needs no JSON around it."""
    offer = _offer(tools, finish, _object())
    actions = [
        _object(tool={"type": "string", "enum": [name]}, arguments=schema) for name, _, schema in offer
    ]
    shared = {name: part for _, _, schema in offer for name, part in schema.get("$defs", {}).items()}
    schema = _object(action={"anyOf": actions}) | ({"$defs": shared} if shared else {})
    question = [
        'Take the next step. Reply with one JSON object: {"action": {"tool": NAME, "arguments": {...}}}.',
        *(f"- {name}({', '.join(each.get('properties', ()))}): {purpose}" for name, purpose, each in offer),
    ]

    def parse(reply: Content) -> Turn | None:
        match json_object(reply.text):
            case {"action": {"tool": finish.name}} if not finish.shape:
                return None
            case {"action": {"tool": str(name), "arguments": arguments}}:
                call = {"id": "", "name": name, "arguments": as_text(arguments)}
                return _turn_of(Content(tool_calls={0: call}), finish, len(turns))
        raise ValueError("It needs an `action`, with `tool` and `arguments`.")

    form = {"type": "json_schema", "json_schema": {"name": "step", "schema": schema}}
    return engine.converse(role, with_remark(turns, "\n".join(question)), parse, response_format=form)


def _offer(tools: Mapping[str, Tool], finish: Finish[T], for_text: Schema) -> list[tuple[str, str, Schema]]:
    answer = finish.shape.model_json_schema() if finish.shape else for_text
    listed = [(name, tool.description, tool.parameters) for name, tool in tools.items()]
    return [*listed, (finish.name, "End the work, and give your answer.", answer)]


def _object(**properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def _turn_of(reply: Content, finish: Finish[T], number: int) -> Turn:
    if not reply.tool_calls:
        return Turn({"role": "assistant", "content": reply.text}, [Call(finish.name, reply.text)])
    calls, made = [], []
    originals = reply.message.get("tool_calls") or [{}] * len(reply.tool_calls)
    for place, (call, original) in enumerate(zip(reply.tool_calls.values(), originals, strict=True)):
        name, arguments = call["name"], call["arguments"] or "{}"
        call_id = call["id"] or f"c{number:04}{place:04}"
        function = {"name": name, "arguments": arguments}
        made.append({**original, "id": call_id, "type": "function", "function": function})
        if name == finish.name and not finish.shape:
            arguments = parse_shape(arguments, _Answer).answer
        calls.append(Call(name, arguments, call_id))
    return Turn({"role": "assistant", "content": None, **reply.message, "tool_calls": made}, calls)


def _as_plain_turn(turn: dict[str, Any]) -> dict[str, Any]:
    if turn["role"] == "tool":
        return {"role": "user", "content": f"Result:\n{turn['content']}"}
    steps = [
        f'{{"action": {{"tool": {as_json(call["name"])}, "arguments": {call["arguments"]}}}}}'
        for call in (each["function"] for each in turn.get("tool_calls", ()))
    ]
    return {"role": "assistant", "content": "\n".join(steps)} if steps else turn
