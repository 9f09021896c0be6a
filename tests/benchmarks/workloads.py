"""The same work for selfrelease and for each peer. Each run is a whole process, with checked results."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support.knowledge_base import KnowledgeBase, jsonl

SLUG = "def slug(text):\n    return '-'.join(text.lower().split())\n"
SLUG_AGAIN = "def slug(text):\n    return '-'.join(text.split()).lower()\n"
AT_ONCE = 32

PYTEST = """
import json
import pytest
from slug import slug

@pytest.mark.parametrize("case", [json.loads(line) for line in open("cases.jsonl")])
def test_slug(case):
    assert slug(case["input"]) == case["expected"]
"""
EVALS = """
import json
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected
{task}
rows = map(json.loads, open("cases.jsonl"))
cases = [Case(name=row["id"], inputs=row["input"], expected_output=row["expected"]) for row in rows]
dataset = Dataset(name="cases", cases=cases, evaluators=[EqualsExpected()])
report = dataset.evaluate_sync(task, progress=False, max_concurrency={at_once})
print(sum(case.assertions["EqualsExpected"].value for case in report.cases))
"""
ASYNC_AGENT = """
import openai
client = openai.AsyncOpenAI()

async def task(text):
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]
    return (await client.chat.completions.create(model="scripted", messages=turns)).choices[0].message.content
"""
SDK_AGENT = """
import openai
client = openai.OpenAI()

def answer(text):
    system = {prompt}
    turns = [{{"role": "system", "content": system}}, {{"role": "user", "content": text}}]
    return client.chat.completions.create(model="scripted", messages=turns).choices[0].message.content
"""
NODE_SLUG = """
module.exports = class {
  id() { return "slug"; }
  async callApi(text) { return { output: text.toLowerCase().split(/\\s+/).join("-") }; }
};
"""


@dataclass
class Timing:
    seconds: float
    out: str
    peak_mb: float


def timed(command, folder, **variables):
    with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as err:
        started = time.monotonic()
        process = subprocess.Popen(
            command, cwd=folder, stdout=out, stderr=err, env={**os.environ, **variables}
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
        printed, complaints = (Path(each.name).read_text() for each in (out, err))
    assert status == 0, complaints[-2000:] + printed[:2000]
    return Timing(seconds, printed, usage.ru_maxrss / 1024)


def selfrelease(folder, *arguments):
    return timed([sys.executable, "-m", "selfrelease", *arguments], folder)


def slug_cases(count):
    return [
        {"id": f"n{n}", "input": f"Title Number {n}", "expected": f"title-number-{n}"} for n in range(count)
    ]


def model_cases(count):
    return [{"id": f"n{n}", "input": f"Question {n}", "expected": "ok"} for n in range(count)]


def gate(folder, cases, main, candidate, *flags, warm=False):
    kb = KnowledgeBase.create(folder / "kb")
    kb.commit({**main, "evals/cases/all.jsonl": cases})
    branch = kb.candidate(candidate, "refactor")
    if warm:
        selfrelease(kb.folder, "run", f"-j{AT_ONCE}")
    timing = selfrelease(kb.folder, "gate", "--json", branch, *flags)
    verdict = json.loads(timing.out)
    assert (verdict["releases"], verdict["blueprints"]["demo"]["stable_pass"]) == (["demo/v1"], len(cases))
    return timing


def gate_slug(folder, count, isolation, flags=()):
    main = {
        "blueprint.yaml": "entry: slug:slug",
        "slug.py": SLUG,
        "evals/gate.yaml": f"isolation: {isolation}",
    }
    return gate(folder, slug_cases(count), main, {"slug.py": SLUG_AGAIN}, *flags)


def gate_prompt(folder, count, flags=()):
    sides = ({"prompts/system.md": prompt} for prompt in ("Be brief.", "Be very brief."))
    return gate(folder, model_cases(count), *sides, f"-j{AT_ONCE}", *flags)


def gate_sdk(folder, count, change="'Be very brief.'", warm=False):
    """A quick gate."""
    main = {"blueprint.yaml": "entry: agent:answer", "agent.py": SDK_AGENT.format(prompt="'Be brief.'")}
    return gate(
        folder,
        model_cases(count),
        main,
        {"agent.py": SDK_AGENT.format(prompt=change)},
        f"-j{AT_ONCE}",
        "--quick",
        warm=warm,
    )


class Peers:
    """Each in a throwaway environment of its own."""

    def __init__(self, home):
        self._home = home

    def python(self, package):
        folder = self._home / package
        if not (folder / "ready").exists():
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            extras = ["openai"] if package == "pydantic-evals" else []
            subprocess.run([folder / "bin/pip", "install", "-q", package, *extras], check=True)
            (folder / "ready").touch()
        return folder / "bin/python"

    def node(self):
        folder = self._home / "node"
        path = {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}
        if not (folder / "ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            subprocess.run(
                ["micromamba", "create", "-yq", "-p", folder, "-c", "conda-forge", "nodejs=22"], check=True
            )
            install = [
                folder / "bin/npm",
                "install",
                "-g",
                "--ignore-scripts",
                "--no-audit",
                "--no-fund",
                "promptfoo",
            ]
            subprocess.run([*install, "--loglevel=error"], check=True, env={**os.environ, **path})
            (folder / "ready").touch()
        return path

    def pytest(self, folder, count):
        files = {"cases.jsonl": jsonl(slug_cases(count)), "slug.py": SLUG, "test_slug.py": PYTEST}
        _write(folder, files)
        timing = timed([self.python("pytest"), "-m", "pytest", "-q", "-p", "no:cacheprovider"], folder)
        assert f"{count} passed" in timing.out
        return timing

    def evals(self, folder, count, *, with_model):
        task = ASYNC_AGENT if with_model else SLUG + "async def task(text):\n    return slug(text)\n"
        cases = (model_cases if with_model else slug_cases)(count)
        _write(folder, {"cases.jsonl": jsonl(cases), "run.py": EVALS.format(task=task, at_once=AT_ONCE)})
        timing = timed([self.python("pydantic-evals"), "run.py"], folder, OPENAI_API_KEY="none")
        assert int(timing.out) == count
        return timing

    def promptfoo(self, folder, count, *, with_model):
        cases = (model_cases if with_model else slug_cases)(count)
        tests = [
            {"vars": {"text": each["input"]}, "assert": [{"type": "equals", "value": each["expected"]}]}
            for each in cases
        ]
        provider = "openai:chat:scripted" if with_model else "file://slug.cjs"
        config = {"prompts": ["{{text}}"], "providers": [provider], "tests": tests}
        _write(folder, {"promptfooconfig.json": json.dumps(config), "slug.cjs": NODE_SLUG})
        quiet = {
            f"PROMPTFOO_DISABLE_{name}": "1"
            for name in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
        }
        flags = ["--no-cache", "--no-table", "--no-progress-bar", "-j", str(AT_ONCE), "-o", "out.json"]
        variables = {
            **self.node(),
            **quiet,
            "PROMPTFOO_CONFIG_DIR": str(folder / "state"),
            "OPENAI_API_KEY": "none",
        }
        timing = timed(["promptfoo", "eval", *flags], folder, **variables)
        assert json.loads((folder / "out.json").read_text())["results"]["stats"]["successes"] == count
        return timing


def _write(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
