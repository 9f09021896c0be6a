"""Quick cases travel in batches. What one does must still be charged to it alone."""

import pytest

from tests.support.knowledge_base import jsonl

ODD_ONES = """
import json, os, time, urllib.request

def act(n):
    if n == 40:
        time.sleep(600)
    if n == 60:
        os._exit(9)
    if n in (80, 81):
        base, key = os.environ["OPEN" "AI_BASE_URL"], os.environ["OPEN" "AI_API_KEY"]
        body = json.dumps({"model": "m", "messages": []}).encode()
        headers = {"Authorization": "Bearer " + key}
        urllib.request.urlopen(urllib.request.Request(base + "/chat/completions", body, headers))
    if n == 100 and os.fork() == 0:
        time.sleep(600)
    return n
"""


@pytest.mark.parametrize("isolation", ["case", "worker"])
def test_a_hang_a_crash_or_a_model_call_stays_with_its_own_case(empty, model, isolation):
    cases = jsonl({"id": str(n), "function": "act", "args": [n], "expected": n} for n in range(300))
    settings = f"timeout: 3\nisolation: {isolation}\n"
    empty.commit({"functions/act.py": ODD_ONES, "evals/cases/a.jsonl": cases, "evals/gate.yaml": settings})
    results = empty.results("-j1")
    assert [name for name, case in results.items() if not case["passed"]] == ["40", "60"]
    assert {name: case["tokens"] for name, case in results.items() if case["tokens"]} == {"80": 15, "81": 15}


def test_large_inputs_and_outputs_do_not_block_each_other(empty):
    text = "x" * 300_000
    cases = [{"id": str(n), "function": "echo", "args": [text], "expected": text} for n in range(12)]
    empty.commit({"functions/echo.py": "def echo(text):\n    return text\n", "evals/cases/a.jsonl": cases})
    assert all(case["passed"] for case in empty.results("-j1").values())
