import json

import pytest

from tests.support.roles import asked, by_role, role_of
from tests.support.scripted_model import error, in_turn, tool_call
from tests.support.tools import descriptor
from tests.support.vowels import SCRIPTS, WITHOUT_EXAMPLES

QUESTION = "How many vowels has Ouagadougou?"
GROW = tool_call("request-new-tool", **SCRIPTS["requirement"])
COUNT = tool_call("count_vowels", text="Ouagadougou")


@pytest.fixture
def ask(toolbox, model):
    def run(*replies, flags=(), stdin=None, **scripts):
        model.requests.clear()
        model.script = by_role(**{**WITHOUT_EXAMPLES, "dispatcher": in_turn(*replies), **scripts})
        return toolbox.cli("ask", QUESTION, *flags, stdin=stdin)

    return run


def test_a_tool_is_grown_once_and_then_reused(toolbox, model, ask):
    done = ask(GROW, COUNT, "It has 8.")
    assert (done.code, done.out) == (0, "It has 8.\n")
    assert asked(model, "dispatcher")[-1].body["messages"][-1]["content"] == "8"
    assert toolbox.git("describe", "--tags") == "demo/v1"
    assert "Ouagadougou" not in toolbox.git("log", "--all", "-p")

    model.requests.clear()
    model.script = in_turn(COUNT, "Still 8.")
    assert toolbox.spawn("ask", QUESTION).communicate()[0] == "Still 8.\n"
    assert list(map(role_of, model.requests)) == ["dispatcher"] * 2
    assert "count_vowels" in json.dumps(model.requests[0].body["tools"])


def step(tool, **arguments):
    return {"action": {"tool": tool, "arguments": arguments}}


def test_a_server_that_refuses_tools_is_asked_by_schema(model, ask):
    done = ask(
        error(400, "this model does not support tools"),
        step("request-new-tool", **SCRIPTS["requirement"]),
        step("count_vowels", text="Ouagadougou"),
        step("half", n=8),
        step("finish-answer"),
        "Half of them is 4.0.",
        flags=["--json"],
    )
    assert [(call["tool"], call["result"]) for call in done.json["calls"]] == [
        ("count_vowels", 8),
        ("half", 4),
    ]
    assert (done.json["text"], done.json["releases"]) == ("Half of them is 4.0.", ["demo/v1"])
    assert ["tools" in each.body for each in asked(model, "dispatcher")] == [True] + [False] * 5


def test_only_mains_code_runs_and_only_with_fitting_arguments(toolbox, model, ask):
    toolbox.write({"functions/half.py": "def half(n):\n    return 'uncommitted'\n"})
    done = ask(tool_call("double", n=1), tool_call("half", n=[1]), tool_call("half", n=3), "1.5")
    assert done.out == "1.5\n"
    assert "no tool named 'double'" in model.requests[1].last
    assert "n: [1] is not of type" in model.requests[2].last


def test_a_guess_is_never_passed_off_as_a_result(ask):
    assert "No tool ran" in ask("It has 7.").out
    assert ask(tool_call("half", n=5), "It is 12.55.").out == "It is 12.55.\n(half(n=5) = 2.5)\n"
    failed = ask(tool_call("half", n="x"), "It is surely 3.")
    assert (failed.code, failed.out, "TypeError" in failed.err) == (1, "", True)


def test_a_tool_that_the_gate_does_not_promote_is_not_called(toolbox, ask):
    toolbox.write({"functions/count_vowels.py": "# an edit that is in the way\n"})
    held = ask(GROW, COUNT, "It has 8.")
    assert (held.code, held.out) == (3, "")
    assert "was not released, so there is no result. dirty-checkout" in held.err


def test_no_grow_uses_only_what_exists(toolbox, model, ask):
    before = toolbox.refs()
    done = ask(GROW, flags=["--no-grow"])
    assert (done.code, done.out, toolbox.refs(), len(model.requests)) == (1, "", before, 1)


def test_a_request_never_rewrites_a_function(toolbox, ask):
    before = toolbox.refs()
    again = tool_call("request-new-tool", signature="def half(n)", behaviour="Thirds.")
    assert ask(again, tool_call("half", n=4), "2.0").out == "2.0\n"
    assert ask(tool_call("request-new-tool", signature="def double(n)", behaviour="Triples.")).code == 1
    assert toolbox.refs() == before


@pytest.mark.parametrize(("answer", "code", "subject"), [("y\n", 0, "Promote"), ("n\n", 1, "Discard")])
def test_review_shows_the_code_and_tests_first(toolbox, ask, answer, code, subject):
    done = ask(GROW, COUNT, "8", flags=["--review"], stdin=answer)
    shown = done.err.partition("Release it")[0]
    assert (done.code, "return sum(" in shown, "count_vowels('sky') == 0" in shown) == (code, True, True)
    assert toolbox.git("log", "-1", "--format=%s", "selfrelease/audit").startswith(subject)


def test_a_chat_remembers_and_outlives_a_failure(toolbox, model):
    model.script = in_turn(
        tool_call("half", n=8), "4.0", tool_call("half", n="x"), "?", tool_call("half", n=4), "2.0"
    )
    done = toolbox.cli("ask", stdin="Halve 8\nHalve x\n\nAnd that again\n")
    assert (done.code, done.out) == (0, "4.0\n2.0\n")
    assert "Halve 8" in model.requests[-1].text


def test_the_prompt_stays_bounded_with_a_thousand_tools(toolbox, model, ask):
    tools = {f"tools/tool{n}.json": descriptor(f"tool{n}", f"Converts unit {n}.") for n in range(1000)}
    toolbox.commit({**tools, "tools/tool777.json": descriptor("tool777", "Counts each vowel.")})
    ask("Hello.")
    assert model.requests[0].body["tools"][0]["function"]["name"] == "tool777"
    assert len(model.requests[0].text) < 6000


def test_a_models_words_cannot_steer_the_terminal(ask):
    assert ask(tool_call("half", n=2), "1.0\x1b[2J\n::error::x").out == "1.0\\x1b[2J\n: :error::x\n"


def test_what_routing_says_of_a_tool_reaches_the_dispatcher(toolbox, model, ask):
    routing = "- Call `half` when asked for this: Halves a number.\n- `half` splits bills.\n"
    toolbox.commit({"prompts/routing.md": routing})
    ask("Hello.")
    assert (
        model.requests[0].body["tools"][0]["function"]["description"]
        == "Halves a number. `half` splits bills."
    )
