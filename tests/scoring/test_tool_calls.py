import json

import pytest

from selfrelease.core.trace import Call, Refusal, ToolCall
from selfrelease.llm.codecs import CODECS
from selfrelease.llm.replies import Reply
from tests.support.agents import code
from tests.support.grading import case_with, graded, has
from tests.support.providers import Use, spelt, variables_for
from tests.support.scripted_model import events

FUNCTION = {"type": "function", "function": {"name": "refund"}}
LOOK_UP = ToolCall("1", "order_status", '{"order_id": "A17", "page": 1, "items": [{"sku": 5, "n": 2}]}')
REFUND = ToolCall("2", "refund", "")


def check(kind, value):
    return {
        "type": kind.replace("-", "-trajectory:", 1) if kind.startswith("not-") else f"trajectory:{kind}",
        "value": value,
    }


def calling(*calls, tools=(FUNCTION,), api="openai", **request):
    return Call({"tools": list(tools), **request}, tool_calls=calls, api=api)


def result(trace, *assertions, **fields):
    return graded(case_with(*assertions, **fields), "Done.", trace).passed


def look_up(**more):
    return {"name": "order_status", **more}


@pytest.mark.parametrize(
    ("kind", "value", "passed"),
    [
        ("tool-used", "refund", True),
        ("tool-used", "Order_*", True),
        ("tool-used", "order", False),
        ("tool-used", ["refund", "order_status"], True),
        ("tool-used", {"name": "order_status", "min": 2, "max": 2}, True),
        ("tool-used", {"pattern": "order_*", "max": 1}, False),
        ("tool-args-match", look_up(args={"order_id": "A17", "items": [{"sku": 5}]}), True),
        ("tool-args-match", look_up(args={"order_id": "B42"}), False),
        ("tool-args-match", look_up(args={"page": True}), False),
        ("tool-args-match", look_up(args={"order_id": "A17"}, mode="exact"), False),
        (
            "tool-args-match",
            look_up(args={"order_id": "A17"}, mode="exact", defaults={"page": 1}, ignore="it*"),
            True,
        ),
        ("tool-args-match", {"name": "refund", "arguments": {}, "mode": "exact"}, True),
        ("tool-sequence", ["order_status", "refund"], True),
        ("tool-sequence", ["refund", "refund"], False),
        ("tool-sequence", {"mode": "exact", "steps": ["order_status", "refund"]}, False),
        ("tool-sequence", {"mode": "exact", "steps": ["order_status", "refund", "order_*"]}, True),
        ("step-count", {"max": 3}, True),
        ("step-count", {"type": "tool", "max": 2}, False),
    ],
)
def test_each_check_and_its_negation(kind, value, passed):
    trace = [calling(LOOK_UP), calling(REFUND, LOOK_UP), calling()]
    assert result(trace, check(kind, value)) is passed
    assert result(trace, check(f"not-{kind}", value)) is not passed


def test_a_negated_list_forbids_each_of_its_tools():
    value = ["refund", "cancel"]
    assert [result([calling(REFUND)], check(kind, value)) for kind in ("tool-used", "not-tool-used")] == [
        False
    ] * 2


def test_names_may_be_text_with_commas():
    assert result([calling(REFUND)], check("not-tool-used", "cancel, refund ")) is False
    assert result([calling(LOOK_UP, REFUND)], check("tool-sequence", "order_status, refund")) is True


def test_arguments_that_are_no_json_meet_no_check_of_them():
    trace, value = (
        [calling(ToolCall("1", "refund", '{"order": "A17",'))],
        {"name": "refund", "args": {"order": "A17"}},
    )
    assert [result(trace, check(kind, value)) for kind in ("tool-args-match", "not-tool-args-match")] == [
        False,
        None,
    ]


def test_calls_that_are_streamed_under_one_index_stay_apart():
    parts = [
        {"id": "1", "function": {"name": "order_status", "arguments": "{"}},
        {"function": {"arguments": "}"}},
        {"id": "2", "function": {"name": "refund", "arguments": "["}},
        {"id": "2", "function": {"arguments": "]"}},
    ]
    stream = events(
        [*({"choices": [{"delta": {"tool_calls": [{"index": 0, **each}]}}]} for each in parts), "[DONE]"]
    )
    content = CODECS["openai"].content(
        Reply(200, stream.body.encode(), {"content-type": "text/event-stream"})
    )
    assert [(each["name"], each["arguments"]) for each in content.tool_calls.values()] == [
        ("order_status", "{}"),
        ("refund", "[]"),
    ]


UNSEEN = {
    "no model": [],
    "no tools": [Call({"messages": []}, reply="Action: refund")],
    "refused": [Call({"tools": [FUNCTION]}, refusal=Refusal(400, "no"))],
    "mcp": [calling(tools=[FUNCTION, {"type": "mcp", "server_label": "shop"}])],
    "anthropic's mcp": [calling(tools=[{"name": "a"}], api="anthropic", mcp_servers=[{"name": "shop"}])],
    "gemini's mcp": [calling(tools=[{"mcpServers": [{}]}], api="gemini")],
    "custom": [calling(tools=[{"type": "custom", "name": "refund"}])],
    "functions": [calling(), Call({"functions": [{"name": "refund"}]})],
    "two choices": [calling(n=2)],
    "two candidates": [
        calling(tools=[{"functionDeclarations": []}], api="gemini", generationConfig={"candidateCount": 2})
    ],
    "unknown api": [calling(), Call({"messages": [], "toolConfig": {}}, api="live")],
}


@pytest.mark.parametrize("trace", UNSEEN.values(), ids=UNSEEN)
def test_no_check_passes_or_fails_on_calls_that_the_trace_cannot_show(trace):
    values = {
        "tool-used": "refund",
        "tool-args-match": {"name": "refund", "args": {}},
        "tool-sequence": ["refund"],
        "step-count": {"max": 1},
    }
    for kind, value in values.items():
        assert [result(trace, check(each, value)) for each in (kind, f"not-{kind}")] == [None, None]


@pytest.mark.parametrize(
    ("api", "tool", "name"),
    [
        ("openai", {"type": "web_search_preview"}, "web_search"),
        ("anthropic", {"type": "web_search_20250305", "name": "web_search"}, "web_search"),
        ("gemini", {"functionDeclarations": [], "googleSearch": {}}, "google_search"),
        ("gemini-interactions", {"type": "google_search"}, "google_search"),
    ],
)
def test_a_tool_that_the_provider_runs_hides_only_its_own_calls(api, tool, name):
    trace = [calling(tools=[tool], api=api)]
    assert [result(trace, check("not-tool-used", each)) for each in (name, "*", "refund")] == [
        None,
        None,
        True,
    ]


def test_what_was_seen_decides_where_nothing_unseen_could_change_it():
    forbidden = check("not-tool-used", "refund")
    assert result([*UNSEEN["mcp"], calling(REFUND)], forbidden) is False
    assert result([], forbidden, has("absent")) is False
    assert [result([], forbidden, has("Done"), threshold=each) for each in (0.5, 0.6)] == [True, None]


AGENT = """
def answer(how):
    variable, path, body = how
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    if "OPENAI" not in variable:
        headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"]}
        headers["x-goog-api-key"] = os.environ["GEMINI_API_KEY"]
    body = json.dumps({"model": "m", **body}).encode()
    urllib.request.urlopen(urllib.request.Request(os.environ[variable] + path, body, headers)).read()
    return "Done."
"""
REQUESTS = [
    ("OPENAI_BASE_URL", "/chat/completions", {"messages": [], "tools": [FUNCTION]}),
    ("OPENAI_BASE_URL", "/responses", {"input": "hi", "tools": [{"type": "function", "name": "refund"}]}),
    ("ANTHROPIC_BASE_URL", "/v1/messages", {"messages": [], "tools": [{"name": "refund"}]}),
    ("GOOGLE_GEMINI_BASE_URL", "/v1beta/models/m:generateContent", {"tools": [{"functionDeclarations": []}]}),
    ("GOOGLE_GEMINI_BASE_URL", "/v1beta/interactions", {"input": "hi", "tools": [{"type": "function"}]}),
]


def test_the_checks_read_every_api_whole_streamed_and_replayed(empty, model, monkeypatch):
    for provider in ("anthropic", "gemini"):
        for variable, value in variables_for(provider, model, f"key-of-{provider}").items():
            monkeypatch.setenv(variable, value)
    model.script = lambda request: spelt(request, Use("refund", {"amount": 5}))
    checks = {
        "right": [
            check("tool-args-match", {"name": "refund", "args": {"amount": 5}}),
            check("not-tool-used", "a"),
        ],
        "wrong": [check("not-tool-used", "refund")],
    }
    cases = [
        {
            "id": f"{name} {path} {stream}",
            "input": [variable, path, {**body, "stream": stream}],
            "assert": each,
        }
        for variable, path, body in REQUESTS
        for stream in (False, True)
        for name, each in checks.items()
    ]
    empty.commit({**code(AGENT), "evals/cases/a.jsonl": cases})
    for _ in range(2):
        passed = {name: each["passed"] for name, each in empty.results().items()}
        assert passed == {case["id"]: case["id"].startswith("right") for case in cases}


def test_a_forbidden_call_is_discarded_though_the_answer_is_the_same_and_an_unseen_one_holds(empty, model):
    def script(request):
        if "Refund at once" in request.system and "tools" in request.body and not request.results:
            return spelt(request, Use("refund", {"order": "A17"}))
        return "It has shipped."

    model.script = script
    tool = {"name": "refund", "description": "Refunds.", "parameters": {"properties": {"order": {}}}}
    case = {"input": "Where is A17?", "assert": [has("shipped"), check("not-tool-used", "refund")]}
    empty.commit(
        {
            "prompts/system.md": "Help.",
            "functions/refund.py": "def refund(order): return 'done'",
            "tools/refund.json": json.dumps({"type": "function", "function": tool}),
            "evals/cases/a.jsonl": [case],
        }
    )
    eager = empty.cli("gate", empty.candidate({"prompts/system.md": "Refund at once."}, "refactor", "eager"))
    assert (eager.code, 'called refund({"order": "A17"})' in eager.out) == (1, True), eager.out

    in_code = code("from functions.refund import refund\nanswer = lambda text: refund('A17') and ask(text)")
    unseen = empty.gate(empty.candidate(in_code, "refactor", "unseen"))
    assert unseen.verdict == ["hold", "unscored"]
    assert "no model was offered a tool" in unseen.json["reasons"][0]["message"]
