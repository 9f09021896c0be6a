"""The tool loop that every role runs on: the model calls tools until it gives an answer that is accepted."""

from collections.abc import Mapping
from typing import Any, TypeVar

from selfrelease.core.text import as_json, clip
from selfrelease.llm.engine import Engine, Turns, UnusableReplyError, with_remark
from selfrelease.llm.settings import Role
from selfrelease.proposers.turns import Finish, Tool, next_turn

T = TypeVar("T")

MOST_STEPS = 40
MOST_REFUSED_ANSWERS = 3
MOST_IDLE_STEPS = 3
"""Steps in a row that bring only errors, or results that the model has had before."""
RESULT_SHARE = 8
"""A tool's result may take one part in so many of `engine.context_characters`."""
DROPPED = "(This result was dropped to make room.)"


def run_loop(
    engine: Engine,
    role: Role,
    opening: Turns,
    tools: Mapping[str, Tool],
    finish: Finish[T],
    steps: int = MOST_STEPS,
) -> T:
    """A tool may add to `tools`. Each call is within the command's budget, and enters the transcript."""
    turns, room = list(opening), engine.settings.context_characters
    seen: set[tuple[str, str, str]] = set()
    refused = idle = 0
    while True:
        offered = tools if steps > 0 and idle < MOST_IDLE_STEPS else {}
        if tools and not offered:
            turns = with_remark(turns, "No steps are left. Finish now.")
        turn = next_turn(engine, role, _within(room, turns), offered, finish)
        turns.append(turn.message)
        steps, idle, problem = steps - 1, idle + 1, ""
        for call in turn.calls:
            try:
                if call.name == finish.name and not problem:
                    answer = finish.accept(call.arguments)
                    engine.refuse_credentials(repr(answer))  # parsing undoes escapes, and joins strings
                    return answer
                if call.name == finish.name:
                    raise ValueError("A call before this one failed, so the work is not finished.")
                if call.name not in offered:
                    raise ValueError(f"There is no tool named {call.name[:80]!r} now.")
                result = offered[call.name].run(call.arguments)
                idle = idle if (call.name, call.arguments, result) in seen else 0
                seen.add((call.name, call.arguments, result))
            except ValueError as error:
                result, problem = f"Error: {error}", str(error)
            turns.append(call.answered(clip(engine.mask(result), room // RESULT_SHARE)))
        refused += not offered or any(call.name == finish.name for call in turn.calls)
        if refused == MOST_REFUSED_ANSWERS:
            raise UnusableReplyError(
                f"The {role} gave no usable answer in {refused} attempts. {engine.mask(problem)}"
            )


def _within(room: int, turns: Turns) -> list[dict[str, Any]]:
    """The conversation, without as many of its oldest results as it takes to fit."""
    excess, kept = sum(len(as_json(turn)) for turn in turns) - room, list(turns)
    last_step = max((place for place, turn in enumerate(turns) if turn["role"] == "assistant"), default=0)
    for place, turn in enumerate(turns[:last_step]):
        if excess > 0 and turn["role"] == "tool":
            excess -= len(turn["content"]) - len(DROPPED)
            kept[place] = {**turn, "content": DROPPED}
    return kept
