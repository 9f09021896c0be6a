"""Do time, memory and disk stay in bounds with many cases, releases and functions, and with long traces?

python -m tests.benchmarks.size [cases] [history] [audit] [traces]
"""

import contextlib
import itertools
import json
import os
import random
import statistics
import sys
import tempfile
from collections import deque
from dataclasses import replace
from pathlib import Path
from unittest import mock

from selfrelease.audit import record
from selfrelease.audit.history import History
from selfrelease.audit.messages import audit_message, release_message
from selfrelease.blueprint.project import Project
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import Snapshot
from tests.benchmarks.workloads import gate_slug, selfrelease
from tests.support.knowledge_base import (
    BENCHMARK_IDENTITY,
    DOUBLE_CASES,
    DOUBLE_WITH_A_BUG,
    FIX,
    KnowledgeBase,
)
from tests.support.scripted_model import ScriptedModel, completion
from tests.support.tools import descriptor

RELEASES = 1000
REPEATS = 3
COMMITTER = "benchmark <benchmark@selfrelease.invalid>"

AUDITED_CASES, CALLS_A_CASE = 200, 5
PROMPT_BYTES, RESULT_BYTES, REPLY_BYTES = 2000, 500, 300
TRACED_CASES, LONG_TRACE_BYTES = 300, 1_000_000
VOCABULARY = 20_000
LETTERS = "eeeeeetttttaaaaooooiiiinnnnssshhhrrrddllcumwfgypbvk"
SEARCH = """
    import json, os

    def search(query):
        with open(os.path.join(os.path.dirname(__file__), "../data/pages.json")) as pages:
            return json.load(pages)[query]
"""


def many_cases(folder):
    for count in (10_000, 100_000):
        (folder / str(count)).mkdir()
        timing = gate_slug(folder / str(count), count, "worker")
        print(f"{count:,} cases: {timing.seconds:.1f} s, {timing.peak_mb:.0f} MB", flush=True)


def long_history(folder):
    kb = KnowledgeBase.create(folder / "kb")
    kb.commit({"functions/double.py": DOUBLE_WITH_A_BUG, "evals/cases/double.jsonl": DOUBLE_CASES})
    kb.gate(kb.candidate(FIX))
    _repeat_the_release(kb)
    for command, key in ((["log"], "decisions"), (["blame", "negative"], "events")):
        assert len(json.loads(selfrelease(kb.folder, *command, "--json").out)[key]) == RELEASES
        times = [selfrelease(kb.folder, *command).seconds for _ in range(REPEATS)]
        print(f"{command[0]}: {statistics.median(times):.2f} s")
    gates = []
    for number in range(REPEATS):
        branch = kb.candidate(
            {"functions/double.py": f"def double(n):\n    return n + n  # {number}\n"},
            "refactor",
            str(number),
        )
        gates.append(selfrelease(kb.folder, "gate", branch, "--json"))
        assert json.loads(gates[-1].out)["releases"] == [f"demo/v{RELEASES + 1 + number}"]
    print(f"gate of 3 cases: {statistics.median(each.seconds for each in gates):.2f} s")


def _repeat_the_release(kb):
    """Copies of a real release and its record, each adding a tool. Gating them all would take an hour."""
    repository = Repository(kb.folder)
    verdict, stream = History(Project.open(repository)).records[0].verdict, []
    nothing = Snapshot(repository, {})

    def commit(branch, message, files, number):
        stream.append(f"commit refs/heads/{branch}\ncommitter {COMMITTER} {number} +0000\n".encode())
        stream.append(
            _data(message.encode()) + (f"from refs/heads/{branch}^0\n".encode() if number == 2 else b"")
        )
        stream.extend(
            f"M 100644 inline {path}\n".encode() + _data(content) for path, content in files.items()
        )

    for number in range(2, RELEASES + 1):
        name, copy = f"f{number}", replace(verdict, releases=[f"demo/v{number}"])
        files = {
            f"functions/{name}.py": f"def {name}():\n    return {number}\n",
            f"tools/{name}.json": descriptor(name, f"Gives {number}."),
            f"intents/{name}.yaml": f"kind: feature\nsummary: Add {name}\n",
        }
        commit(
            "main",
            release_message(copy),
            {f"blueprints/demo/{path}": text.encode() for path, text in files.items()},
            number,
        )
        stream.append(f"reset refs/tags/demo/v{number}\nfrom refs/heads/main\n".encode())
        commit(
            "selfrelease/audit", audit_message(copy, nothing, nothing), dict(record.files_of(copy)), number
        )
    repository.run("fast-import", "--quiet", stdin=b"".join(stream))
    kb.git("reset", "-q", "--hard")


def _data(content):
    return b"data %d\n%s\n" % (len(content), content)


class Prose:
    """Seeded pseudo-English: made-up words at Zipf's frequencies, of which the common ones are short."""

    def __init__(self):
        draw, ranks = random.Random("words"), range(1, VOCABULARY + 1)
        lengths = (draw.randint(2, 2 + 2 * len(str(rank))) for rank in ranks)
        self._words = ["".join(draw.choices(LETTERS, k=length)) for length in lengths]
        self._weights = list(itertools.accumulate(1 / rank for rank in ranks))

    def text(self, seed, size):
        draw, text = random.Random(seed), ""
        while len(text) < size:
            words = draw.choices(self._words, cum_weights=self._weights, k=draw.randint(6, 20))
            text += " ".join(words).capitalize() + ". "
        return text[:size]


def audit_growth(folder):
    prose, kb = Prose(), KnowledgeBase.create(folder / "kb")
    cases = _prose_cases(prose, AUDITED_CASES)
    queries = [f"{case['id']}-{step}" for case in cases for step in range(1, CALLS_A_CASE)]
    prompt = prose.text("prompt", PROMPT_BYTES)
    pages = json.dumps({query: prose.text(query, RESULT_BYTES) for query in queries})
    kb.commit(
        {
            "prompts/system.md": prompt,
            "functions/search.py": SEARCH,
            "tools/search.json": descriptor("search", "Finds a page.", query={"type": "string"}),
            "data/pages.json": pages,
            "evals/cases/all.jsonl": cases,
            "evals/gate.yaml": "scorer: contains",
        }
    )

    def research(request):
        turns = request.body["messages"]
        case, step = turns[1]["content"].split()[0], len(turns) // 2
        words = prose.text(request.text, REPLY_BYTES)
        if step == CALLS_A_CASE:
            return f"{words} Settled."
        function = {"name": "search", "arguments": json.dumps({"query": f"{case}-{step}"})}
        call_id = f"call_{random.Random(request.text).randbytes(12).hex()}"
        calls = [{"id": call_id, "type": "function", "function": function}]
        return completion("tool_calls", content=words, tool_calls=calls)

    with _scripted(research):
        for decision in ("first", "second"):
            prompt = prose.text(decision, 100) + prompt[100:]
            branch = kb.candidate({"prompts/system.md": prompt}, "refactor", decision)
            before = _packed_bytes(kb)
            usage = _promote(kb, branch, AUDITED_CASES)[1]
            assert usage["model_calls"] + usage["replayed_calls"] == usage["runs"] * CALLS_A_CASE
            files, packed = _record_bytes(kb), _packed_bytes(kb) - before
            print(
                f"{decision} decision: {files / 1e6:.2f} MB as files, {packed / 1e6:.2f} MB packed",
                flush=True,
            )


def long_traces(folder):
    """Short traces give the memory that the gate needs anyway."""
    prose = Prose()
    words = prose.text("reasoning", 2 * LONG_TRACE_BYTES)
    for size in (1000, LONG_TRACE_BYTES):

        def think(request, size=size):
            start = random.Random(request.text).randrange(LONG_TRACE_BYTES)
            return completion(content="Settled.", reasoning_content=words[start : start + size])

        kb = KnowledgeBase.create(folder / str(size))
        kb.commit({"prompts/system.md": "Think.", "evals/cases/all.jsonl": _prose_cases(prose, TRACED_CASES)})
        with _scripted(think):
            timing, _ = _promote(
                kb, kb.candidate({"prompts/system.md": "Ponder."}, "refactor"), TRACED_CASES, "--quick"
            )
        recorded = _record_bytes(kb)
        assert recorded > 2 * TRACED_CASES * size
        print(
            f"traces of {size:,} bytes: {timing.seconds:.1f} s, {timing.peak_mb:.0f} MB, "
            f"for a record of {recorded / 1e6:.0f} MB",
            flush=True,
        )


def _prose_cases(prose, count):
    return [
        {"id": f"n{n}", "input": f"n{n} {prose.text(n, 100)}", "expected": "Settled."} for n in range(count)
    ]


@contextlib.contextmanager
def _scripted(script):
    with contextlib.closing(ScriptedModel()) as model:
        model.script, model.requests = script, deque(maxlen=0)
        with mock.patch.dict(os.environ, OPENAI_BASE_URL=model.url, SELFRELEASE_MODEL="scripted"):
            yield


def _promote(kb, branch, cases, *flags):
    """Gives the gate's timing and its usage."""
    timing = selfrelease(kb.folder, "gate", "--json", branch, *flags)
    verdict = json.loads(timing.out)
    assert verdict["blueprints"]["demo"]["stable_pass"] == cases
    return timing, verdict["usage"]


def _record_bytes(kb):
    return sum(map(int, kb.git("ls-tree", "-r", "--format=%(objectsize)", "selfrelease/audit").split()))


def _packed_bytes(kb):
    kb.git("gc", "-q", "--prune=now")
    return sum(pack.stat().st_size for pack in kb.path("/.git/objects/pack").glob("*.pack"))


if __name__ == "__main__":
    os.environ |= BENCHMARK_IDENTITY
    parts = {"cases": many_cases, "history": long_history, "audit": audit_growth, "traces": long_traces}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
