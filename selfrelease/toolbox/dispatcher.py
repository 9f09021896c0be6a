"""SelfEvolve's dispatcher: it calls released tools in the tool loop, and grows one that is missing."""

from dataclasses import replace
from functools import partial

from selfrelease.blueprint import layout
from selfrelease.blueprint.functions import function_names
from selfrelease.core.errors import InputError, NoCandidateError
from selfrelease.core.text import as_json, as_text, some_of
from selfrelease.llm.parsing import json_object, parse_shape
from selfrelease.llm.prompts import Messages, render
from selfrelease.proposers.actions import READING, Actions
from selfrelease.proposers.loop import run_loop
from selfrelease.proposers.selfevolve.propose import context_for
from selfrelease.proposers.selfevolve.requirement import Requirement, Statement, material_in
from selfrelease.proposers.turns import Finish, Tool
from selfrelease.proposers.workspace import Workspace
from selfrelease.runner.session import Session
from selfrelease.toolbox.growth import Growth
from selfrelease.toolbox.released import Toolbox, ToolCall
from selfrelease.toolbox.user_input import UserInput

SHORTLIST = 12
MOST_STEPS = 12
MOST_NEW_TOOLS = 3
FILES_NAMED = 40
# With hyphens, so that no function can have these names.
NEW_TOOL, FINISH = "request-new-tool", "finish-answer"


class Dispatcher:
    def __init__(
        self, session: Session, blueprint: str | None, growth: Growth | None, request: str, earlier: Messages
    ) -> None:
        """`earlier` has the turns of the chat before this request."""
        self._session, self._growth, self._request, self._earlier = session, growth, request, earlier
        self._toolbox = Toolbox(session, blueprint)
        said = [request, *(turn["content"] for turn in earlier)]
        self._user_input = UserInput(self._toolbox.blueprint, session.credentials, said)
        self._tools: dict[str, Tool] = {}
        self._unused: str | None = None
        """A tool that was provided for this request, and has not been called yet."""
        self.calls: list[ToolCall] = []
        self.releases: list[str] = []

    def answer(self) -> str:
        engine, main = self._session.engine, self._toolbox.blueprint
        topic = " ".join([self._request, *(turn["content"] for turn in self._earlier[-2:])])
        for name in self._toolbox.shortlist(topic, SHORTLIST):
            self._offer(name)
        purpose = "Have a Python function written, tested and released, where no other tool will do."
        self._tools[NEW_TOOL] = Tool(purpose, Statement.model_json_schema(), self._provide)
        files = []
        if self._growth:
            actions = Actions(Workspace(self._session, self._toolbox.commit, main, main.cases))
            files = [path for path in material_in(actions) if not path.startswith(f"{layout.FUNCTIONS}/")]
            self._tools |= {f"{name}-files": tool for name, tool in actions.tools(*READING).items() if files}
        system, request = render(
            __package__,
            "dispatcher",
            request=self._request,
            files=some_of(files, FILES_NAMED),
            new_tool=NEW_TOOL,
        )
        typed = [self._request, *(turn["content"] for turn in self._earlier if turn["role"] == "user")]
        with engine.answering(typed):
            opening, finish = [system, *self._earlier, request], Finish(self._accept, name=FINISH)
            return run_loop(engine, "dispatcher", opening, self._tools, finish, MOST_STEPS)

    def _accept(self, text: str) -> str:
        if self._unused:
            raise ValueError(f"Call {self._unused} first.")
        return text.strip()

    def _offer(self, name: str) -> None:
        toolbox = self._toolbox
        self._tools[name] = Tool(
            toolbox.when_to_call(name), toolbox.schema_of(name), partial(self._call, name)
        )

    def _call(self, name: str, spelt: str) -> str:
        try:
            arguments = self._toolbox.check(name, json_object(spelt))
        except InputError as error:
            raise ValueError(str(error)) from None
        call = self._toolbox.call(name, arguments)
        self._user_input.add([call.error or as_text(call.result)])
        self.calls.append(call := replace(call, result=self._session.scrubber.mask(call.result)))
        self._session.progress.say(str(call))
        self._unused = None
        return f"Error: {call.error}" if call.error else as_json(call.result)

    def _provide(self, spelt: str) -> str:
        """A name that is taken is the tool that the search missed. A request never rewrites one."""
        wanted = Requirement.stated(parse_shape(spelt, Statement))
        if wanted.name not in self._toolbox.descriptors:
            self._user_input.kept_out_of(wanted)
            with self._session.engine.answering(None):
                self._grow(wanted)
        self._offer(wanted.name)
        self._unused = wanted.name
        return f"{wanted.name} is released. Call it now."

    def _grow(self, wanted: Requirement) -> None:
        session, main = self._session, self._toolbox.blueprint
        lack = f"No released tool does this, so there is no result. It needs `{wanted.signature}`"
        if self._growth is None or len(self.releases) >= MOST_NEW_TOOLS:
            raise NoCandidateError(lack, "Ask again, with growing allowed.")
        if wanted.name in function_names(main):
            raise NoCandidateError(lack, f"That function exists: describe it in tools/{wanted.name}.json.")
        session.progress.say("No released tool does this, so one is being written")
        with context_for(session, main.name, wanted.name) as context:
            proposed = context.propose(wanted)
        self.releases += self._growth.release(session, proposed).releases
        self._toolbox = Toolbox(session, main.name)
        if wanted.name not in self._toolbox.descriptors:
            raise NoCandidateError(f"{wanted.name} takes objects, so no request can call it", "Import it.")
