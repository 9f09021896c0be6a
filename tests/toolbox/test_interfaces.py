import os
import sys
from concurrent.futures import ThreadPoolExecutor

import anyio
import openai
import pytest
from mcp import Client, StdioServerParameters, types

import selfrelease
from selfrelease import InputError, KnowledgeBase, ToolError
from tests.support.roles import by_role
from tests.support.scripted_model import in_turn, tool_call
from tests.support.tools import descriptor
from tests.support.vowels import SCRIPTS, WITHOUT_EXAMPLES

DOUBLE_AS_A_TOOL = {"tools/double.json": descriptor("double", "Doubles.", n={"type": "number"})}
PATIENCE = 120


def test_every_public_name_exists():
    assert [getattr(selfrelease, name).__name__ for name in selfrelease.__all__] == selfrelease.__all__


def test_a_long_lived_process_sees_each_release(toolbox, model):
    with KnowledgeBase(toolbox.folder) as tools:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda n: tools.call("half", n=n), range(4))) == [0, 0.5, 1, 1.5]
        model.script = by_role(**SCRIPTS, dispatcher=in_turn(tool_call("count_vowels", text="ai"), "2"))
        branch = tools.propose("Count the vowels", examples=["count_vowels('Area') == 3"])
        with pytest.raises(InputError, match="no tool named"):
            tools.call("count_vowels", text="a")
        decision = tools.gate(branch)
        assert (decision.verdict, decision.releases) == ("promote", ["demo/v1"])
        assert tools.ask("Vowels in ai?", grow=False).calls[0].result == 2
        toolbox.commit(DOUBLE_AS_A_TOOL)
        assert tools.call("double", {"n": 2}) == 4
        assert [each["function"]["name"] for each in tools.tools("vowel", limit=1)] == ["count_vowels"]


def test_the_descriptors_and_calls_fit_the_openai_sdk(toolbox, model):
    model.script = lambda request: tool_call(request.body["tools"][0]["function"]["name"], n=3)
    with KnowledgeBase(toolbox.folder) as tools:
        reply = openai.OpenAI(api_key="none").chat.completions.create(
            model="m", messages=[], tools=tools.tools()
        )
        [call] = reply.choices[0].message.tool_calls
        assert tools.call(call.function.name, call.function.arguments) == 1.5
        with pytest.raises(ToolError, match="TypeError"):
            tools.call("half", n="x")
        for arguments in ("[1]", {"n": {1}}, {}, {"n": 1, "m": 2}, {"n": "x" * 2_000_000}):
            with pytest.raises(InputError):
                tools.call("half", arguments)


def test_a_descriptor_cannot_make_us_fetch_a_url(toolbox, model):
    toolbox.commit({"tools/half.json": descriptor("half", "", n={"$ref": f"{model.url}/schema"})})
    with KnowledgeBase(toolbox.folder) as tools, pytest.raises(InputError, match="Unresolvable"):
        tools.call("half", n=1)


def client(toolbox, *flags, **options):
    arguments = ["-m", "selfrelease", "-C", str(toolbox.folder), "serve", *flags]
    return Client(
        StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ)), **options
    )


async def names(connected):
    return [tool.name for tool in (await connected.list_tools()).tools]


def test_an_mcp_client_calls_and_grows_tools(toolbox, model):
    model.script = by_role(**WITHOUT_EXAMPLES)

    async def talk():
        async with client(toolbox, "--grow") as connected:
            assert await names(connected) == ["half", "request-new-tool"]
            assert (await connected.call_tool("half", {"n": 3})).content[0].text == "1.5"
            for arguments in ({"n": [1]}, {"n": "x"}):
                assert (await connected.call_tool("half", arguments)).is_error
            async with connected.listen(tools_list_changed=True) as changes:
                wrong = {"request": "Count the vowels", "examples": ["count_vowels('Voss') == 2"]}
                assert (
                    "it returned 1" in (await connected.call_tool("request-new-tool", wrong)).content[0].text
                )
                wish = {"request": "Count the vowels for Voss", "examples": ["count_vowels('Voss') == 1"]}
                assert "Released" in (await connected.call_tool("request-new-tool", wish)).content[0].text
                with anyio.fail_after(PATIENCE):
                    await anext(changes)
            assert (await connected.call_tool("count_vowels", {"text": "ai"})).content[0].text == "2"
            assert "exists already" in (await connected.call_tool("request-new-tool", wish)).content[0].text

    anyio.run(talk)
    assert "Voss" not in toolbox.git("log", "--all", "-p")


def test_an_older_mcp_client_is_told_of_a_release_and_cannot_grow_unasked(toolbox):
    async def talk():
        told = anyio.Event()

        async def on_message(message):
            if isinstance(message, types.ToolListChangedNotification):
                told.set()

        async with client(toolbox, mode="legacy", message_handler=on_message) as connected:
            assert await names(connected) == ["half"]
            assert (await connected.call_tool("request-new-tool", {"request": "Anything"})).is_error
            toolbox.commit(DOUBLE_AS_A_TOOL)
            with anyio.fail_after(PATIENCE):
                await told.wait()
            assert await names(connected) == ["double", "half"]

    anyio.run(talk)
