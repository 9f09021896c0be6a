import shutil

import pytest

from tests.support.agents import ASK, agent
from tests.support.machine import ROOT, lacking
from tests.support.scripted_model import error

PYTHON_AGENT = """
    import os
    from openai import OpenAI
    client = OpenAI()
    def answer(how):
        chat = dict(model="m", messages=[{"role": "user", "content": "hi"}])
        if how == "chat":
            return client.chat.completions.create(**chat).choices[0].message.content
        if how == "chat stream":
            chunks = client.chat.completions.create(**chat, stream=True)
            return "".join(each.choices[0].delta.content for each in chunks)
        if how == "responses":
            return client.responses.create(model="m", input="hi").output_text
        if how == "responses stream":
            events = client.responses.create(model="m", input="hi", stream=True)
            return "".join(getattr(event, "delta", "") for event in events)
        if how == "embeddings":
            return client.embeddings.create(model="m", input="hi", encoding_format="float").data[0].embedding
        return os.environ["OPENAI_API_KEY"]
"""
NODE_AGENT = """
    import OpenAI from "openai";
    import { readFileSync } from "node:fs";
    const how = JSON.parse(readFileSync(0, "utf8")), client = new OpenAI(), model = "m";
    const chat = { model, messages: [{ role: "user", content: "hi" }] };
    let text = "";
    if (how === "chat") text = (await client.chat.completions.create(chat)).choices[0].message.content;
    else if (how === "chat stream")
      for await (const each of await client.chat.completions.create({ ...chat, stream: true }))
        text += each.choices[0].delta.content;
    else if (how === "responses") text = (await client.responses.create({ model, input: "hi" })).output_text;
    else if (how === "responses stream")
      for await (const event of await client.responses.create({ model, input: "hi", stream: true }))
        text += event.delta ?? "";
    else if (how === "embeddings")
      text = JSON.stringify(
        (await client.embeddings.create({ model, input: "hi", encoding_format: "float" })).data[0].embedding);
    else text = process.env.OPENAI_API_KEY;
    console.log(text);
"""
EXPECTED = dict.fromkeys(["chat", "chat stream", "responses", "responses stream"], "hello")
EXPECTED |= {"embeddings": [0.5, 1.5], "key": "real-key"}


@pytest.mark.parametrize("language", ["python", "node"])
def test_an_unmodified_client_works_and_never_holds_the_key(empty, model, sandbox, monkeypatch, language):
    monkeypatch.setenv("OPENAI_API_KEY", "real-key")
    model.script = lambda request: [0.5, 1.5] if request.path.endswith("embeddings") else "hello"
    files = {"blueprint.yaml": "entry: agent:answer", "agent.py": PYTHON_AGENT}
    if language == "node":
        packages = ROOT / "tests/node/node_modules"
        if not (packages.is_dir() and shutil.which("node")):
            lacking("needs Node and `npm install --prefix tests/node`")
        files = {
            "blueprint.yaml": "command: [node, agent.mjs]",
            "agent.mjs": NODE_AGENT,
            "/.gitignore": "node_modules",
        }
        shutil.copytree(packages, empty.path("/node_modules"))
    cases = [{"id": how, "input": how, "expected": each} for how, each in EXPECTED.items()]
    empty.commit({**files, "evals/cases/a.jsonl": cases})
    results = empty.results(*sandbox)
    assert [name for name, result in results.items() if not result["passed"]] == ["key"], results
    assert results["key"]["output"].startswith("selfrelease-")
    assert results["chat stream"]["tokens"] == 15
    assert [request.headers["Authorization"] for request in model.requests] == ["Bearer real-key"] * 5


def test_only_the_requests_that_a_change_alters_are_sent(empty, model):
    agent(empty, "answer = lambda n: ask(f'{n}')", count=20)
    changes = [f"answer = lambda n: ask(f'{{n}}{mark}' if n < 2 else f'{{n}}')" for mark in "!?"]
    first = empty.gate(empty.candidate({"agent.py": ASK + changes[0]}, "refactor"), "--dry-run").json["usage"]
    assert (len(model.requests), first["model_calls"], first["replayed_calls"]) == (22, 22, 18)
    second = empty.cli(
        "gate", empty.candidate({"agent.py": ASK + changes[1]}, "refactor", "second"), "--quick"
    )
    assert len(model.requests) == 24
    assert "2 model calls sent, 38 replayed" in second.out


def test_five_trials_make_five_calls_and_a_repeated_request_is_asked_again(empty, model):
    agent(empty, "answer = lambda n: ask('same') and ask('same')", settings="trials: 5")
    assert len(empty.cli("run", "--json").json["cases"]) == 5
    assert len(model.requests) == 10


def test_an_outage_holds_even_if_the_agent_swallows_it(empty, model):
    agent(empty, "answer = lambda n: 'wrong'")
    swallow = "def answer(n):\n    try: ask('hi')\n    except OSError: pass\n    return 'ok'"
    model.script = lambda request: error(500)
    done = empty.gate(empty.candidate({"agent.py": ASK + swallow}))
    assert (done.verdict, done.flips["unscored"], done.flips["fixed"]) == (["hold", "unscored"], ["0"], [])


def test_the_cap_for_each_case_fails_the_case(empty, model):
    agent(empty, "def answer(n):\n    while True: ask('more')", settings="max_calls_per_case: 3")
    result = empty.results()["0"]
    assert (result["passed"], len(model.requests)) == (False, 3)
    assert "max_calls_per_case" in result["error"]


@pytest.mark.parametrize(
    "files",
    [
        {
            "blueprint.yaml": "entry: agent:answer",
            "agent.py": "class Outage(Exception): pass\ndef answer(_): raise Outage",
        },
        {"blueprint.yaml": "command: [sh, -c, 'exit 75']"},
    ],
)
def test_an_agent_can_say_that_its_own_service_is_down(empty, files):
    agent(empty, "answer = lambda n: 'ok'")
    assert empty.gate(empty.candidate(files)).verdict == ["hold", "unscored"]
