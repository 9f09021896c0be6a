"""Requests for functions, each with the files that it starts from and the tests that score it."""

import ast
import json
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.support.knowledge_base import KnowledgeBase

OWN = Path(__file__).parent / "tasks"
SMALL_MODEL = "engine: {context_characters: 20000, max_tokens: 1000, parameters: {temperature: 0.5}}\n"
"""The settings for a local model that reads 8,192 tokens, and may not stop by itself."""


@dataclass
class Task:
    key: str
    kind: str
    name: str
    request: str
    examples: list
    hidden: dict
    files: dict = field(default_factory=dict)

    def start(self, folder, config=""):
        kb = KnowledgeBase.create(folder)
        kb.commit(
            {
                "/selfrelease.yaml": config,
                "blueprint.yaml": "",
                "evals/gate.yaml": "timeout: 10\n",
                **self.files,
            }
        )
        return kb

    def is_solved_in(self, kb):
        """The hidden tests enter the checkout only now, and are never committed."""
        kb.write(self.hidden)
        # In a process of its own: tasks are scored from several threads, which would share one stdout.
        printed, _ = kb.spawn("run", "--json").communicate()
        results = [case["passed"] for case in json.loads(printed)["cases"] if "hidden" in case["id"]]
        kb.write(dict.fromkeys(self.hidden))
        return bool(results) and all(results)


def mbpp_tasks(path):
    for row in map(json.loads, path.read_text().splitlines()):
        name, example = row["name"], row["example"]
        shown = f"{name}({', '.join(map(repr, example['args']))}) == {example['expected']!r}"
        cases = [{"id": f"hidden-{n}", "function": name, **case} for n, case in enumerate(row["hidden"])]
        yield Task(
            f"mbpp-{row['id']}", "mbpp", name, row["request"], [shown], {"evals/cases/hidden.jsonl": cases}
        )


def own_tasks():
    for row in yaml.safe_load((OWN / "tasks.yaml").read_text()):
        name, examples = row["name"], [row["example"]] if "example" in row else []
        hidden = {"evals/tests/test_hidden.py": (OWN / f"hidden/{name}.py").read_bytes()}
        yield Task(name, row["kind"], name, row["request"], examples, hidden, _files_for(row))


def reference(name):
    return {f"functions/{name}.py": (OWN / f"reference/{name}.py").read_bytes()}


def _files_for(row):
    if row["kind"] == "data":
        return {f"data/{path.name}": path.read_bytes() for path in (OWN / "data").iterdir()}
    if row["kind"] == "integration":
        files = {f"/src/depot/{path.name}": path.read_bytes() for path in (OWN / "depot").glob("*.py")}
        return {**files, "evals/gate.yaml": "timeout: 10\ninclude: [src/depot]\npythonpath: [src]\n"}
    name, files = row["builds_on"], reference(row["builds_on"])
    purpose = ast.get_docstring(ast.parse(files[f"functions/{name}.py"]).body[-1])
    return {**files, f"tools/{name}.json": json.dumps({"name": name, "description": purpose})}
