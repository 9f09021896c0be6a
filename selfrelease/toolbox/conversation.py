"""`ask`: answers with released tools, and grows the one that is missing."""

import re
from dataclasses import dataclass, field, replace

from selfrelease.blueprint.functions import function_names
from selfrelease.core.errors import NoCandidateError, ToolError
from selfrelease.core.text import as_text, clip
from selfrelease.extend.propose import context_for
from selfrelease.extend.requirement import Requirement, check_request_length
from selfrelease.extend.resources import Resources
from selfrelease.llm.engine import Engine, ToolsRefusedError, UnusableReplyError
from selfrelease.llm.prompts import Messages
from selfrelease.runner.session import Session
from selfrelease.toolbox import by_function_calling, by_schema
from selfrelease.toolbox.growth import Growth
from selfrelease.toolbox.released import Toolbox, ToolCall
from selfrelease.toolbox.steps import Say, Situation, Step, Use
from selfrelease.toolbox.user_input import UserInput

SHORTLIST = 12
MOST_STEPS = 12
MOST_NEW_TOOLS = 3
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
    _takes_tools: bool = True

    def ask(self, session: Session, request: str) -> Answer:
        check_request_length(request)
        earlier, toolbox = self.turns[-TURNS_REMEMBERED:], Toolbox(session, self.blueprint)
        topic = " ".join([request, *(turn["content"] for turn in earlier[-2:])])
        resources = Resources.of(session, toolbox.blueprint, topic, None, share=1 / 2)
        said = UserInput(
            toolbox.blueprint, session.credentials, [request, *(turn["content"] for turn in earlier)]
        )
        situation = Situation(
            request.strip(), earlier, toolbox, toolbox.shortlist(topic, SHORTLIST), resources, said
        )
        releases: list[str] = []
        try:
            text = _grounded(self._work(session, situation, releases), situation.calls)
        except UnusableReplyError as error:
            raise NoCandidateError(
                f"There is no result. {error}", "Reword it, or use a stronger model."
            ) from None
        for role, content in (("user", request), ("assistant", text)):
            self.turns.append({"role": role, "content": clip(content, MAX_TURN_CHARACTERS)})
        return Answer(text, situation.calls, releases)

    def _work(self, session: Session, situation: Situation, releases: list[str]) -> str:
        for _ in range(MOST_STEPS):
            step = self._next_step(session, situation)
            if isinstance(step, Say):
                return step.text
            if isinstance(step, Requirement):
                releases += self._provide(session, situation, step, may_grow=len(releases) < MOST_NEW_TOOLS)
            else:
                call = situation.toolbox.call(step.tool, step.arguments)
                situation.calls.append(replace(call, result=session.scrubber.mask(call.result)))
                situation.user_input.add([call.error or as_text(call.result)])
                situation.turns.append(step.turn)
                situation.grown = None
                session.progress.say(str(situation.calls[-1]))
        raise UnusableReplyError(f"The dispatcher had not finished after {MOST_STEPS} steps.")

    def _next_step(self, session: Session, situation: Situation) -> Step:
        earlier = (turn["content"] for turn in situation.earlier if turn["role"] == "user")
        with session.engine.answering([situation.request, *earlier]):
            step = self._decide(session.engine, situation)
            if any(Use(call.tool, call.arguments) == step for call in situation.calls):
                return by_schema.reply(session.engine, situation)  # it has all that it is going to get
        return step

    def _decide(self, engine: Engine, situation: Situation) -> Step:
        if self._takes_tools:
            try:
                return by_function_calling.next_step(engine, situation)
            except ToolsRefusedError:
                self._takes_tools = False
        return by_schema.next_step(engine, situation)

    def _provide(
        self, session: Session, situation: Situation, wanted: Requirement, *, may_grow: bool
    ) -> list[str]:
        """A name that is taken is the tool that the search missed. A request never rewrites one."""
        blueprint, releases = situation.toolbox.blueprint, []
        if wanted.name not in situation.toolbox.descriptors:
            lack = f"No released tool does this, so there is no result. It needs `{wanted.signature}`"
            if self.growth is None or not may_grow:
                raise NoCandidateError(lack, "Ask again, with growing allowed.")
            if wanted.name in function_names(blueprint):
                raise NoCandidateError(
                    lack, f"That function exists: describe it in tools/{wanted.name}.json."
                )
            session.progress.say("No released tool does this, so one is being written")
            with context_for(session, blueprint.name, wanted.name) as context:
                proposed = context.propose(wanted)
            releases = self.growth.release(session, proposed).releases
            situation.toolbox = Toolbox(session, self.blueprint)
            if wanted.name not in situation.toolbox.descriptors:
                raise NoCandidateError(
                    f"{wanted.name} takes objects, so no request can call it", "Import it."
                )
        situation.offered = list(dict.fromkeys([*situation.offered, wanted.name]))
        situation.grown = wanted.name
        return releases


def _grounded(text: str, calls: list[ToolCall]) -> str:
    """A model's words never stand in for a result."""
    if not calls:
        return f"{text}\n{UNCHECKED}"
    last = calls[-1]
    if last.error:
        raise ToolError(f"There is no result: {last}", "`selfrelease propose --from-usage` proposes a fix.")
    result = as_text(last.result)
    is_quoted = re.search(rf"(?<![\w.-]){re.escape(result)}(?!\w|[.,]\d)", text)
    return text if is_quoted or len(result) > LONGEST_QUOTED_RESULT else f"{text}\n({last})"
