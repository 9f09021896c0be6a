"""`serve`: the released tools over MCP on stdio."""

import contextlib
import threading
from dataclasses import replace
from importlib import metadata
from typing import Any

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.session import ServerSession
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from pydantic import BaseModel, Field, ValidationError

from selfrelease.blueprint.functions import function_names
from selfrelease.core.errors import InputError, SelfreleaseError, ToolError
from selfrelease.core.text import as_json, as_text
from selfrelease.proposers.selfevolve.propose import context_for
from selfrelease.proposers.selfevolve.requirement import Request, specify
from selfrelease.toolbox.dispatcher import NEW_TOOL
from selfrelease.toolbox.growth import Growth
from selfrelease.toolbox.released import LiveToolbox
from selfrelease.toolbox.user_input import UserInput

WATCH_SECONDS = 1

Context = ServerRequestContext[Any, Any]


class _Wish(BaseModel):
    request: str = Field(description="What the function does, in general terms.")
    name: str | None = Field(None, description="A snake_case name that no tool has yet.")
    examples: list[str] = Field([], description="Calls that must hold, such as `half(3) == 1.5`.")


_NEW_TOOL = types.Tool(
    name=NEW_TOOL,
    description="Have a missing tool written, tested and released. This can take minutes.",
    input_schema=_Wish.model_json_schema(),
)


class ToolServer:
    def __init__(self, live: LiveToolbox, *, grow: bool) -> None:
        self._live, self._grow = live, grow
        self._announced = live.now().descriptors
        self._bus = InMemorySubscriptionBus()
        self._client: ServerSession | None = None
        self._growing = threading.Lock()

    async def run(self) -> None:
        server = Server(
            "selfrelease",
            version=metadata.version("selfrelease"),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_subscriptions_listen=ListenHandler(self._bus),
        )
        options = server.create_initialization_options(NotificationOptions(tools_changed=True))
        async with stdio_server() as (incoming, outgoing), anyio.create_task_group() as tasks:
            tasks.start_soon(self._watch_main)
            await server.run(incoming, outgoing, options)
            tasks.cancel_scope.cancel()

    async def _list_tools(
        self, context: Context, _: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        self._client = context.session
        toolbox = await anyio.to_thread.run_sync(self._live.now)
        tools = [
            types.Tool(
                name=name,
                description=toolbox.blueprint.purpose_of(name),
                input_schema=toolbox.schema_of(name),
            )
            for name in toolbox.descriptors
        ]
        return types.ListToolsResult(tools=[*tools, *([_NEW_TOOL] if self._grow else [])])

    async def _call_tool(self, context: Context, call: types.CallToolRequestParams) -> types.CallToolResult:
        self._client = context.session
        try:
            text = await anyio.to_thread.run_sync(
                self._answer, call.name, call.arguments or {}, abandon_on_cancel=True
            )
        except SelfreleaseError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        if call.name == NEW_TOOL:
            await self._announce()
        return types.CallToolResult(content=[types.TextContent(text=text)])

    def _answer(self, name: str, arguments: dict[str, Any]) -> str:
        if name == NEW_TOOL and self._grow:
            return self._grow_tool(arguments)
        call = self._live.now().call(name, arguments)
        if call.error:
            raise ToolError(str(call))
        return as_text(call.result)

    def _grow_tool(self, arguments: dict[str, Any]) -> str:
        try:
            wish = _Wish.model_validate(arguments)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"`{first['loc'][0]}` does not fit {NEW_TOOL}: {first['msg']}") from None
        request = Request.of(wish.request, wish.name, wish.examples, author="model")
        with self._growing, self._live.session() as session:
            main = self._live.now().blueprint
            session.credentials.require_none(request.as_files())
            # A client may put its user's values in the request and the examples, so neither is committed.
            said = UserInput(main, session.credentials, [request.text, *wish.examples])
            with context_for(session, main.name, request.name or "function") as context:
                stated = specify(context.workspace, request, said.kept_out_of)
                requirement = replace(stated, request=stated.behaviour)
                session.engine.take_transcript()
                if requirement.name in function_names(main):
                    raise InputError(f"{requirement.name} exists already", "Call it, or give another `name`.")
                proposed = context.propose(requirement, unrecorded=request.examples)
            Growth().release(session, proposed)
        return f"Released: {as_json(self._live.now().descriptors.get(requirement.name, requirement.name))}"

    async def _watch_main(self) -> None:
        while True:
            await anyio.sleep(WATCH_SECONDS)
            with contextlib.suppress(SelfreleaseError):  # the client's next request is told what is wrong
                await self._announce()

    async def _announce(self) -> None:
        descriptors = (await anyio.to_thread.run_sync(self._live.now)).descriptors
        if descriptors != self._announced:
            self._announced = descriptors
            # Clients of the 2026 protocol subscribe. Older ones are simply told.
            await self._bus.publish(ToolsListChanged())
            if self._client:
                await self._client.send_tool_list_changed()
