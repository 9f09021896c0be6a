"""`ask`: a chat whose answers come from released tools."""

import re
from dataclasses import dataclass, field

from selfrelease.core.errors import NoCandidateError, ToolError
from selfrelease.core.text import as_text, clip
from selfrelease.llm.engine import UnusableReplyError
from selfrelease.llm.prompts import Messages
from selfrelease.proposers.selfevolve.requirement import check_request_length
from selfrelease.runner.session import Session
from selfrelease.toolbox.dispatcher import Dispatcher
from selfrelease.toolbox.growth import Growth
from selfrelease.toolbox.released import ToolCall

TURNS_REMEMBERED = 8
MAX_TURN_CHARACTERS = 2000
LONGEST_QUOTED_RESULT = 80
UNCHECKED = "(No tool ran. These are the model's own words, not a result.)"


@dataclass(frozen=True)
class Answer:
    text: str
    calls: list[ToolCall]
    """What the text rests on. With none, it is the model's own word, and says so."""
    releases: list[str]
    """The tags of the tools that were grown for it."""


@dataclass
class Conversation:
    blueprint: str | None
    growth: Growth | None
    turns: Messages = field(default_factory=list)

    def ask(self, session: Session, request: str) -> Answer:
        check_request_length(request)
        dispatcher = Dispatcher(
            session, self.blueprint, self.growth, request.strip(), self.turns[-TURNS_REMEMBERED:]
        )
        try:
            text = _grounded(dispatcher.answer(), dispatcher.calls)
        except UnusableReplyError as error:
            raise NoCandidateError(
                f"There is no result. {error}", "Reword it, or use a stronger model."
            ) from None
        for role, content in (("user", request), ("assistant", text)):
            self.turns.append({"role": role, "content": clip(content, MAX_TURN_CHARACTERS)})
        return Answer(text, dispatcher.calls, dispatcher.releases)


def _grounded(text: str, calls: list[ToolCall]) -> str:
    """A model's words never stand in for a result."""
    if not calls:
        return f"{text}\n{UNCHECKED}"
    *earlier, last = calls
    if last.error:
        raise ToolError(f"There is no result: {last}", "`selfrelease propose --from-usage` proposes a fix.")
    result = as_text(last.result)
    is_quoted = re.search(rf"(?<![\w.-]){re.escape(result)}(?!\w|[.,]\d)", text)
    unsaid = [call for call in earlier if call.error]
    unsaid += [] if is_quoted or len(result) > LONGEST_QUOTED_RESULT else [last]
    return "\n".join([text, *(f"({call})" for call in unsaid)])
