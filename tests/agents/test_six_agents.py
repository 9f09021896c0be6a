"""Six agents, each as its framework's quick start has it, with their real packages and scripted services."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.leaks import in_git, in_state
from tests.support.made_up import token
from tests.support.providers import Use, spelt, variables_for
from tests.support.scripted_model import Raw, error

pytestmark = pytest.mark.downloads

KEY = token("agents")
CASES = "question,answer\nWhere is order A17?,A17 has shipped\n"
ENTRY = ("--entry", "agent:answer")
AGENTS = {
    "openai_agents": ("openai", ("--entry", "shop:answer")),
    "anthropic_sdk": ("anthropic", ENTRY),
    "google_genai": ("gemini", ENTRY),
    "langgraph_requests": ("openai", ENTRY),
    "typescript": ("openai", ("--command", "npx tsx src/agent.ts")),
    "fastapi_server": (
        "openai",
        (
            *("--command", "uvicorn app:app --port {port}", "--path", "/chat"),
            *("--field", "input=message", "--field", "output=reply"),
            *("--companion", "8000=uvicorn backend:app --port 8000"),
        ),
    ),
}
BUMPS = {
    "anthropic_sdk": ("/requirements.txt", "2.0.1", "2.1.2"),
    "typescript": ("/package.json", "3.14.1", "4.1.0"),
}


def support(request):
    """It follows the prompt: it calls the tool, and repeats what that said."""
    if re.search("tool_result|function_result|function_call_output|tool_call_id", request.text):
        return spelt(request, "".join(re.findall(r"\w+ has shipped", request.text)) or "The tool failed.")
    if "Always look the order up" not in request.text:
        return spelt(request, "I cannot say.")
    return spelt(request, Use("order_status", {"order_id": re.search(r"order (\w\d+)", request.text)[1]}))


@pytest.fixture
def orders(https_service):
    def script(request):
        is_known = request.headers["Authorization"] == f"Bearer {KEY}"
        return Raw(200, f"{request.path[-3:]} has shipped") if is_known else error(401)

    https_service.script = script
    return https_service


def lock(kb):
    if kb.path("/pyproject.toml").exists():
        subprocess.run([find_uv_bin(), "lock", "-q", "--python", sys.executable], cwd=kb.folder, check=True)
    if kb.path("/package.json").exists():
        subprocess.run(["npm", "install", "--package-lock-only", "--silent"], cwd=kb.folder, check=True)


def checked(kb, edits):
    """The verdict on a pull request."""
    kb.write(edits)
    lock(kb)
    return kb.gate(kb.pull_request({}), "--check")


@pytest.mark.parametrize("name", AGENTS)
def test_one_init_adopts_it_and_the_gate_judges_it(empty, model, orders, name):
    provider, flags = AGENTS[name]
    model.script = support
    shutil.copytree(Path(__file__).with_name("projects") / name, empty.folder, dirs_exist_ok=True)
    variables = variables_for(provider, model, KEY)
    if name == "langgraph_requests":
        # Its fixed address must be one that this test can listen on.
        empty.write(
            {
                "/agent.py": empty.path("/agent.py")
                .read_text()
                .replace("https://orders.invalid", orders.origin)
            }
        )
        service = {"url": orders.origin, "key_env": "ORDERS_API_KEY", "live": True}
        empty.write({"/selfrelease.yaml": json.dumps({"services": {"orders": service}})})
        variables["ORDERS_API_KEY"] = KEY
    lock(empty)
    empty.commit({"/evals/cases.csv": CASES, "/.gitignore": ".env", "/README.md": "An agent."})
    empty.write({"/.env": "".join(f"{variable}={value}\n" for variable, value in variables.items())})

    started = empty.cli("init", *flags, "--cases", "evals/cases.csv", "--scorer", "contains")
    assert ("A17 has shipped" in started.err, "Still missing" in started.err) == (True, False), started.err
    changed = empty.git("diff", "--name-only", "main^", "main").split()
    assert [path for path in changed if not path.startswith(("blueprints/", "selfrelease.yaml"))] == []

    sent = len(model.requests) + len(orders.requests)
    idle = checked(empty, {"/README.md": "The agent."})
    assert (idle.verdict, idle.flips["stable_pass"]) == (["promote"], 1)
    assert len(model.requests) + len(orders.requests) == sent

    assert checked(empty, {"/prompts/system.md": "Never use a tool."}).verdict == ["discard", "regression"]
    if name in BUMPS:
        path, old, new = BUMPS[name]
        assert checked(empty, {path: empty.path(path).read_text().replace(old, new)}).verdict == [
            "discard",
            "regression",
        ]

    looked_up = {
        "type": "trajectory:tool-args-match",
        "value": {"name": "order_*", "args": {"order_id": "A17"}},
    }
    forbidden = {"type": "not-trajectory:tool-used", "value": "order_status"}
    checks = [
        {"id": each["type"], "question": "Where is order A17?", "assert": [each]}
        for each in (looked_up, forbidden)
    ]
    [folder] = empty.path("/blueprints").iterdir()
    empty.write({f"/blueprints/{folder.name}/evals/cases/tools.jsonl": checks})
    results = empty.results()
    assert [results[each["id"]]["passed"] for each in checks] == [True, False]
    shutil.rmtree(folder / "evals/cases")

    model.script = lambda request: error(529, "Overloaded")
    reworded = empty.path("/prompts/system.md").read_text() + "Be kind."
    assert checked(empty, {"/prompts/system.md": reworded}).verdict == ["hold", "unscored"]
    assert KEY not in in_git(empty) + in_state(empty, "cache")
