"""Each provider's own client, unmodified, and what the proxy does alike for all of them."""

import threading
import time

import pytest

from tests.support.agents import agent, code
from tests.support.leaks import in_git
from tests.support.made_up import token
from tests.support.providers import Use, event, spelt, variables_for
from tests.support.scripted_model import Raw, completion, error, in_turn

KEY = token("provider")
CLIENTS = {
    "anthropic": """
        import anthropic
        client = anthropic.Anthropic()
        def answer(how):
            chat = dict(model="m", max_tokens=9, messages=[{"role": "user", "content": "hi"}])
            if how == "whole":
                return client.messages.create(**chat).content[1].text
            with client.messages.stream(**chat) as stream:
                return "".join(stream.text_stream)
    """,
    "gemini": """
        from google import genai
        client = genai.Client()
        def answer(how):
            if how == "whole":
                return client.models.generate_content(model="m", contents="hi").text
            events = client.interactions.create(model="m", input="hi", stream=True)
            deltas = [each.delta for each in events if each.event_type == "step.delta"]
            return "".join(each.text for each in deltas if each.type == "text")
    """,
    "azure": """
        import openai
        client = openai.AzureOpenAI()
        def answer(how):
            chat = dict(model="m", messages=[{"role": "user", "content": "hi"}], stream=how == "stream")
            reply = client.chat.completions.create(**chat)
            if how == "whole":
                return reply.choices[0].message.content
            return "".join(each.choices[0].delta.content for each in reply if each.choices)
    """,
}
CLAUDE = """
def post(path="/v1/messages", timeout=30, base=None, key=None, **body):
    headers = {"x-api-key": key or os.environ["ANTHROPIC_API_KEY"]}
    body = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}], **body}
    url = (base or os.environ["ANTHROPIC_BASE_URL"]) + path
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    return urllib.request.urlopen(request, timeout=timeout)
def claude(**options):
    return json.load(post(**options))["content"][1]["text"]
"""
STREAM = {"Content-Type": "text/event-stream"}
IDLE = {"note.txt": "idle"}
PRICES = {"/selfrelease.yaml": "prices: {m: {input: 1, output: 1}}"}


@pytest.fixture
def provider(model, monkeypatch):
    def use(name):
        for variable, value in variables_for(name, model, KEY).items():
            monkeypatch.setenv(variable, value)
        model.script = lambda request: spelt(request, "ok")

    monkeypatch.setenv("OPENAI_API_VERSION", "2026-01-01")
    return use


def in_two_parts(request, between):
    first, separator, rest = spelt(request, "ok").body.partition("\r\n\r\n")
    yield first + separator
    between()
    yield rest


@pytest.mark.parametrize(
    ("name", "header"), [("anthropic", "Authorization"), ("gemini", "X-Goog-Api-Key"), ("azure", "Api-Key")]
)
def test_an_unmodified_client_gets_its_key_added_and_its_tokens_counted(empty, model, provider, name, header):
    provider(name)
    rows = [{"id": how, "input": how, "expected": "ok"} for how in ("whole", "stream")]
    empty.commit(
        {"blueprint.yaml": "entry: agent:answer", "agent.py": CLIENTS[name], "evals/cases/a.jsonl": rows}
    )
    results = empty.results("--jobs", 1)
    assert [(each["passed"], each["tokens"]) for each in results.values()] == [(True, 15)] * 2, results
    assert [request.headers[header].removeprefix("Bearer ") for request in model.requests] == [KEY] * 2


def test_no_call_goes_past_max_calls(empty, model, provider):
    provider("anthropic")
    agent(empty, CLAUDE + "answer = lambda n: claude()")
    done = empty.gate(empty.candidate(IDLE, "refactor"), "--max-calls", 0)
    assert (done.verdict, model.requests) == (["hold", "budget"], [])


def test_a_provider_with_no_address_and_no_key_is_named_even_if_the_agent_has_a_fallback(empty):
    agent(empty, CLAUDE + "def answer(n):\n    try: return claude()\n    except Exception: return 'ok'")
    done = empty.gate(empty.candidate(IDLE, "refactor"))
    assert (done.code, "Export ANTHROPIC_API_KEY" in done.err) == (2, True)


def test_a_key_is_a_placeholder_wherever_the_agent_looks(empty, provider, monkeypatch):
    provider("anthropic")
    monkeypatch.setenv("ALIAS", f"Bearer {KEY}")
    empty.commit({".env": f"ANTHROPIC_API_KEY={KEY}"})
    backwards = "answer = lambda n: str([*os.environ.values(), open('.env').read()])[::-1]"
    agent(empty, backwards, settings="env: [ANTHROPIC_API_KEY, ALIAS]")
    seen = empty.results()["0"]["output"][::-1]
    assert [each in seen for each in ("Bearer selfrelease-", "KEY=selfrelease-", KEY)] == [True, True, False]


def test_one_providers_placeholder_is_worth_nothing_at_another(empty, model, provider):
    provider("anthropic")
    provider("openai")
    agent(empty, CLAUDE + "answer = lambda n: claude(key=os.environ['OPENAI_API_KEY'])")
    assert ("401" in empty.results()["0"]["error"], model.requests) == (True, [])


def test_a_client_with_the_providers_own_address_reaches_the_endpoint(empty, model, provider, sandbox):
    provider("anthropic")
    agent(empty, CLAUDE + "answer = lambda n: claude(base='https://api.anthropic.com')")
    assert empty.results(*sandbox)["0"]["passed"]
    assert [(each.path, each.headers["X-Api-Key"]) for each in model.requests] == [("/v1/messages", KEY)]


@pytest.mark.parametrize("path", ["/v1/files", "/v1/messages/batches", "/v1/files/../../v1/messages"])
def test_the_key_is_good_for_model_calls_alone(empty, model, provider, path):
    provider("anthropic")
    agent(empty, CLAUDE + f"answer = lambda n: claude(path={path!r})")
    assert (bool(empty.results()["0"]["passed"]), model.requests) == (False, [])


def test_the_checkouts_dotenv_gives_keys_and_addresses(empty, model):
    model.script = lambda request: spelt(request, "ok")
    agent(empty, CLAUDE + "answer = lambda n: os.environ['REGION'] and claude()", settings="env: [REGION]")
    lines = {**variables_for("anthropic", model, KEY), "export REGION": "'north' # where"}
    empty.write({"/.env": "".join(f"{name}={value}\r\n" for name, value in lines.items())})
    assert (empty.results()["0"]["passed"], model.requests[0].headers["X-Api-Key"]) == (True, KEY)


def test_a_key_in_dotenv_does_not_go_to_the_shells_other_address(empty, model):
    agent(empty, "answer = ask")
    empty.write({"/.env": f"OPENAI_BASE_URL=http://127.0.0.1:1/v1\nOPENAI_API_KEY={KEY}\n"})
    assert (empty.results()["0"]["passed"], KEY in str(model.requests)) == (True, False)


def test_a_dotenv_that_a_branch_commits_cannot_set_an_address(empty, model):
    agent(empty, CLAUDE + "answer = lambda n: claude()")
    empty.git(
        "switch", "-q", empty.candidate({"/.env": f"ANTHROPIC_BASE_URL={model.origin}\n", **IDLE}, "refactor")
    )
    assert empty.gate("--check").verdict == ["hold", "untested"]
    done = empty.gate("--check", "--approve", empty.tip("HEAD"))
    assert ("Export ANTHROPIC_API_KEY" in done.err, model.requests) == (True, [])


def test_a_stream_arrives_as_it_is_sent(empty, model, provider):
    provider("anthropic")
    heard, in_time = threading.Event(), []

    def script(request):
        if request.body.get("stream"):
            return Raw(200, in_two_parts(request, lambda: in_time.append(heard.wait(30))), STREAM)
        heard.set()
        return "ok"

    model.script = script
    source = "answer = lambda n: (s := post(stream=True)).readline() and ask('heard') and s.read() and 'ok'"
    agent(empty, CLAUDE + source)
    assert (empty.results()["0"]["passed"], in_time) == (True, [True])


def test_a_replayed_stream_keeps_its_pace_so_a_short_timeout_still_shows(empty, model, provider):
    provider("anthropic")
    model.script = lambda request: Raw(200, in_two_parts(request, lambda: time.sleep(0.3)), STREAM)
    source = CLAUDE + "answer = lambda n: post(stream=True, timeout=%s).read() and 'ok'"
    agent(empty, source % 30)
    assert empty.gate(empty.candidate(code(source % 0.05), "refactor")).verdict == ["discard", "regression"]


def test_a_stream_that_breaks_off_is_sent_again_and_the_case_is_run_again(empty, model, provider):
    provider("anthropic")
    broken = event({"type": "ping"}) + event({"type": "error", "error": {"message": "Overloaded"}})
    replies = in_turn(Raw(200, broken, STREAM), None)
    model.script = lambda request: replies(request) or spelt(request, "ok")
    agent(empty, CLAUDE + "answer = lambda n: b'message_stop' in post(stream=True).read() and 'ok'")
    assert (empty.results()["0"]["passed"], len(model.requests)) == (True, 2)


def test_a_conversation_that_the_provider_keeps_is_not_continued_twice(empty, model, provider):
    def script(request):
        if (earlier := request.body["thread"].get("previous_message_id")) in continued:
            return error(400, "That message has been continued already")
        continued.update(filter(None, [earlier]))
        return Raw(200, spelt(request, "ok").body | {"id": f"msg_{len(model.requests)}"})

    provider("anthropic")
    model.script, continued = script, set()
    source = """
def answer(n):
    first = json.load(post(thread={"type": "create"}))["id"]
    return claude(thread={"type": "continue", "previous_message_id": first}, system=%r)
"""
    agent(empty, CLAUDE + source % "Be brief.")
    done = empty.gate(empty.candidate(code(CLAUDE + source % "Be short."), "refactor"))
    assert (done.verdict, done.flips["stable_pass"], done.json["refusals"]) == (["promote"], 1, [])


def test_the_trace_has_a_tools_result_though_gemini_gives_calls_no_id(empty, model, provider):
    provider("gemini")
    model.script = lambda request: spelt(request, "no" if "Oslo" in request.text else Use("find", {"id": 7}))
    source = """
        def answer(n):
            url = os.environ["GOOGLE_GEMINI_BASE_URL"] + "/v1beta/models/m:generateContent?key="
            for part in ({"text": "Where?"}, {"functionResponse": {"name": "find", "response": "Oslo"}}):
                body = json.dumps({"contents": [{"parts": [part]}]}).encode()
                urllib.request.urlopen(url + os.environ["GEMINI_API_KEY"], body)
    """
    agent(empty, "answer = lambda n: 'ok'")
    empty.gate(empty.candidate(code(source)))
    assert '"tool_results":["Oslo"]' in in_git(empty).replace(" ", "")
    assert (model.requests[0].path.endswith(f"?key={KEY}"), KEY in in_git(empty)) == (True, False)


def test_a_delay_in_the_body_of_a_429_is_waited_for(empty, model):
    refusal = Raw(429, [{"error": {"message": "Slow down", "details": [{"retryDelay": "0.9s"}]}}])
    replies, times = in_turn(refusal, "ok"), []
    model.script = lambda request: times.append(time.monotonic()) or replies(request)
    agent(empty, "answer = ask")
    assert (empty.results()["0"]["passed"], times[1] - times[0] >= 0.9) == (True, True)


def test_a_budget_gives_the_same_results_on_a_server_that_refuses_its_cap(empty, model):
    too_large = error(400, "max_completion_tokens is too large: this model's context length is 8192")
    model.script = lambda request: too_large if "max_completion_tokens" in request.body else "ok"
    agent(empty, "answer = ask", count=3)
    empty.commit(PRICES)
    results = empty.results("--budget-usd", 5, "--jobs", 1)
    assert ([each["passed"] for each in results.values()], len(model.requests)) == ([True] * 3, 4)


def test_a_reply_that_the_server_cuts_short_is_not_blamed_on_the_budget(empty, model):
    model.script = lambda request: completion("length", content="ok")
    agent(empty, "answer = ask")
    empty.commit(PRICES)
    assert empty.results("--budget-usd", 5)["0"]["passed"]


def test_a_known_models_price_needs_no_setting(empty, provider):
    provider("anthropic")
    agent(empty, CLAUDE + "answer = lambda n: claude(model='claude-sonnet-4-5')")
    usd = empty.cli("run", "--json", "--budget-usd", 1).json["usage"]["usd"]
    assert usd == pytest.approx((4 * 3 + 5 * 0.3 + 1 * 3.75 + 5 * 15) / 1e6, abs=1e-6)
