"""Services that selfrelease.yaml declares."""

import base64
import json

import pytest

from tests.support.agents import agent, code
from tests.support.leaks import in_git
from tests.support.made_up import token
from tests.support.scripted_model import Raw, ScriptedModel, error

KEY = token("search")
GET = """
import requests
def get(url=None, **options):
    headers = {"X-Key": os.environ.get("SEARCH_KEY")}
    reply = requests.get(url or os.environ["SEARCH_URL"] + "/find", **{"headers": headers, **options})
    reply.raise_for_status()
    return reply.json()["found"]
"""
IDLE = {"note.txt": "idle"}


@pytest.fixture
def search(https_service, monkeypatch):
    monkeypatch.setenv("SEARCH_KEY", KEY)
    https_service.script = lambda request: Raw(200, {"found": "ok"})
    return https_service


def declared(search, **settings):
    service = {
        "url": search.url,
        "url_env": "SEARCH_URL",
        "key_env": "SEARCH_KEY",
        **(settings or {"live": True}),
    }
    return {"/selfrelease.yaml": json.dumps({"services": {"search": service}})}


def test_the_key_is_swapped_in_a_header_a_login_and_the_query_by_either_address(empty, search, sandbox):
    source = f"""
def answer(n):
    key = os.environ["SEARCH_KEY"]
    return get("{search.url}/fixed" if n else None, params={{"key": key}}, auth=(key, ""))
"""
    agent(empty, GET + source, count=2)
    empty.commit(declared(search))
    assert [each["passed"] for each in empty.results(*sandbox, "--jobs", 1).values()] == [True, True]
    login = "Basic " + base64.b64encode(f"{KEY}:".encode()).decode()
    sent = [(each.path, each.headers["X-Key"], each.headers["Authorization"]) for each in search.requests]
    assert sent == [(f"/v1/{name}?key={KEY}", KEY, login) for name in ("find", "fixed")]


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_reply_that_echoes_the_key_is_scrubbed(empty, search, is_streamed):
    body = json.dumps({"found": KEY})
    search.script = lambda request: Raw(200, iter(body) if is_streamed else body, {"X-Echo": KEY})
    source = """
def answer(n):
    reply = requests.get(os.environ["SEARCH_URL"])
    return (reply.headers["X-Echo"] + reply.text)[::-1]
"""
    agent(empty, GET + source)
    empty.commit(declared(search))
    assert empty.results()["0"]["output"][::-1] == '[key]{"found": "[key]"}'


def test_a_redirect_takes_the_key_nowhere(empty, search):
    elsewhere = ScriptedModel("127.0.0.3")
    search.script = lambda request: Raw(302, "", {"Location": f"{elsewhere.url}/x?key={KEY}"})
    elsewhere.script = lambda request: Raw(200, {"found": "ok"})
    agent(empty, GET + "answer = lambda n: get()", settings="network: true")
    empty.commit(declared(search))
    passed = empty.results()["0"]["passed"]
    elsewhere.close()
    assert (passed, len(elsewhere.requests), KEY in str(elsewhere.requests)) == (True, 1, False)


def test_replies_are_replayed_and_a_changed_request_is_sent(empty, search):
    agent(empty, GET + "answer = lambda n: get(headers={'X-Tenant-Id': '1'})")
    empty.commit(declared(search))
    empty.results()
    assert (empty.gate(empty.candidate(IDLE, "refactor"), "--dry-run").verdict, len(search.requests)) == (
        ["promote"],
        1,
    )
    search.script = lambda request: Raw(
        200, {"found": "ok" if request.headers["X-Tenant-Id"] == "1" else "no"}
    )
    changed = code(GET + "answer = lambda n: get(headers={'X-Tenant-Id': '2'})")
    assert empty.gate(empty.candidate(changed, "refactor", "tenant")).verdict == ["discard", "regression"]


def test_a_services_outage_holds_even_if_the_agent_has_a_fallback(empty, search):
    search.script = lambda request: error(503)
    agent(empty, GET + "def answer(n):\n    try: return get()\n    except Exception: return 'ok'")
    empty.commit(declared(search))
    assert empty.gate(empty.candidate(IDLE, "refactor")).verdict == ["hold", "unscored"]


def test_a_hold_names_the_service_and_its_status_though_its_words_are_withheld(empty, search):
    search.script = lambda request: (
        error(401, "Who is Ada?") if "bad" in request.path else Raw(200, {"found": "ok"})
    )
    agent(empty, GET + "answer = lambda n: get()")
    empty.commit(declared(search))
    done = empty.gate(empty.candidate(code(GET + "answer = lambda n: get(params='bad')"), "refactor"))
    assert done.json["reasons"][0]["message"].endswith(f"scored: {search.url} answered 401")


def test_a_candidate_that_drops_the_key_is_at_fault(empty, search):
    search.script = lambda request: Raw(200, {"found": "ok"}) if "X-Key" in request.headers else error(401)
    agent(empty, GET + "answer = lambda n: get()")
    empty.commit(declared(search))
    branch = empty.candidate(code(GET + "answer = lambda n: get(headers={})"), "refactor")
    assert empty.gate(branch).verdict == ["discard", "regression"]


def test_what_a_live_service_said_stays_out_of_git(empty, search):
    search.script = lambda request: Raw(200, {"found": "ok", "customer": "a private thought"})
    agent(empty, GET + "answer = lambda n: get()")
    empty.commit(declared(search))
    assert empty.gate(empty.candidate(code(GET + "answer = lambda n: get() * 2"))).verdict[0] == "discard"
    assert "private thought" not in in_git(empty)


def test_a_mock_answers_and_nothing_is_sent(empty, search):
    mock = """
        def fake(request):
            return {"found": "ok"} if request["query"] == {"n": "0"} else (404, "no such thing")
    """
    agent(empty, GET + f"answer = lambda n: get('{search.url}/find', params={{'n': n}})", count=2)
    empty.commit({**declared(search, mock="fake"), "evals/scorers.py": mock})
    results = empty.results()
    assert (results["0"]["passed"], "404" in results["1"]["error"], search.requests) == (True, True, [])
    empty.commit({"evals/scorers.py": "def fake(request): raise KeyError('slip')"})
    done = empty.gate(empty.candidate(IDLE, "refactor"))
    assert (done.verdict, "The mock fake" in done.json["reasons"][0]["message"]) == (
        ["hold", "unscored"],
        True,
    )


def test_an_undeclared_host_is_refused_and_named_with_its_lines(empty, search):
    agent(empty, "answer = lambda n: 'ok'")
    done = empty.gate(empty.candidate(code(GET + f"answer = lambda n: get('{search.url}')"), "refactor"))
    assert (done.verdict, search.requests) == (["hold", "unscored"], [])
    assert f'{{url: "{search.origin}", live: true}}' in done.json["reasons"][0]["message"]


def test_a_pass_after_a_refusal_counts_and_a_blocked_host_excuses_no_failure(empty, search):
    source = GET + f"def answer(n):\n    try: get('{search.url}')\n    except OSError: return '%s'"
    agent(empty, source % "ok")
    done = empty.gate(empty.candidate(IDLE, "refactor"), "--dry-run")
    assert (done.verdict, search.origin in done.json["refusals"][0]["message"]) == (["promote"], True)
    empty.commit(declared(search, block=True))
    branch = empty.candidate(code(source % "wrong"), "refactor", "wrong")
    assert (empty.gate(branch).verdict, search.requests) == (["discard", "regression"], [])


def test_an_approved_candidate_can_declare_what_main_already_calls(empty, search):
    agent(empty, GET + f"answer = lambda n: get('{search.url}')")
    branch = empty.candidate(declared(search), "refactor")
    assert (empty.gate(branch).verdict, search.requests) == (["hold", "needs-approval"], [])
    assert empty.gate(branch, "--approve", empty.tip(branch)).verdict == ["promote"]


def test_with_the_network_open_other_hosts_are_reached_unread(empty, search):
    agent(empty, GET + f"answer = lambda n: get('{search.url}')", settings="network: true")
    assert empty.results()["0"]["passed"]


@pytest.mark.parametrize("settings", [{"live": False}, {"live": True, "block": True}])
def test_a_service_must_say_whether_it_may_be_called(kb, search, settings):
    kb.commit(declared(search, **settings))
    assert "exactly one of `live: true`" in kb.cli("run").complaint
