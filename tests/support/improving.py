"""An agent with a fault in its code, and a scripted engine that can be told how to mend it."""

import json

from tests.support.roles import by_role, fenced
from tests.support.scripted_model import call, in_turn, tool_calls

UNSIGNED = "def answer(text):\n    return str(abs(int(text.split()[-1])) * 2)\n"
MENDED = "def answer(text):\n    return str(int(text.split()[-1]) * 2)\n"
NEGATED = "def answer(text):\n    return str(-abs(int(text.split()[-1])) * 2)\n"
CASES = [
    {"id": f"n{n}", "input": f"please double the number {n}", "expected": str(2 * n)} for n in range(-6, 6)
]
SCRIPT = """
def diagnose(records):
    failed = [each for each in records if not each["passed"]]
    trigger = "a minus in %d inputs" % sum("-" in each["input"] for each in failed)
    return [{"symptom": failed[0]["symptom"], "trigger": trigger, "cases": [each["id"] for each in failed]}]
"""
FINDING = {"description": "The sign is lost.", "passed": False, "symptom": "Wrong sign"}


def finish(summary="Keep the sign", cause="It drops the sign."):
    return call("finish", cause=cause, symptoms=["wrong_sign"], summary=summary)


def rewrite(source, path="agent.py", **account):
    """A synthesizer's turn that replaces a file, and finishes."""
    return tool_calls(call("write", path=path, content=source), finish(**account))


def rewriting(*sources, path="agent.py"):
    return in_turn(*(rewrite(source, path) for source in sources))


def engine(synthesizer, **others):
    return by_role(**{"critic": FINDING, "diagnoser": fenced(SCRIPT), "synthesizer": synthesizer, **others})


def note(kb, name):
    text = kb.record(f"notes/{name}")
    return json.loads(text) if name.endswith(".json") else text


def proposed(kb, *arguments):
    done = kb.cli("propose", *arguments)
    assert done.code == 0, done.err
    return done.out.strip()
