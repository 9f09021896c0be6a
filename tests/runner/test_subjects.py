import json
import subprocess
import sys

import pytest

from tests.support.knowledge_base import DOUBLE

SHOUT = [{"id": "shout", "input": "hi", "expected": "HI"}]


@pytest.mark.parametrize(
    "files",
    [
        {"blueprint.yaml": "entry: agent:answer", "agent.py": "def answer(text): return text.upper()"},
        {"blueprint.yaml": "entry: agent:answer", "agent.py": "async def answer(text): return text.upper()"},
        {
            "blueprint.yaml": "entry: agent:answer",
            "agent.py": "answer = lambda _: open('data/a').read()",
            "data/a": "HI",
        },
        {"blueprint.yaml": "command: [sh, agent.sh]", "agent.sh": "tr -d '\"' | tr a-z A-Z"},
    ],
    ids=["entry", "async", "data", "command"],
)
def test_each_kind_of_agent_runs(empty, sandbox, files):
    empty.commit({**files, "evals/cases/a.jsonl": SHOUT})
    assert empty.results(*sandbox)["shout"]["passed"]


def test_functions_compose_take_keywords_and_may_be_expected_to_raise(empty):
    source = "from functions.double import double\ndef scale(n, by):\n    return (double(n) / by,)\n"
    cases = """
        - {id: named, function: scale, args: {n: 3, by: 2}, expected: [3]}
        - {id: raises, function: scale, args: [1, 0], raises: ArithmeticError}
        - {id: other-error, function: scale, args: [1, 0], raises: ValueError}
        - {id: missing, function: absent, raises: Exception}
    """
    empty.commit({"functions/double.py": DOUBLE, "functions/scale.py": source, "evals/cases/a.yaml": cases})
    passed = {name: result["passed"] for name, result in empty.results().items()}
    assert passed == {"named": True, "raises": True, "other-error": False, "missing": False}


@pytest.fixture
def adopted(empty):
    """An agent in src/, with an interpreter that has neither selfrelease nor pytest."""
    empty.commit(
        {
            "/.gitignore": ".venv\n",
            "/src/support/__init__.py": "",
            "/src/support/agent.py": "import helper\ndef answer(text): return helper.change(text)\n",
            "blueprint.yaml": "entry: support.agent:answer",
            "evals/gate.yaml": "include: [src/support]\npythonpath: [src]\npython: .venv/bin/python",
            "evals/cases/a.jsonl": SHOUT,
        }
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", empty.path("/.venv")], check=True)
    [empty.packages] = empty.path("/.venv").glob("lib/*/site-packages")
    (empty.packages / "helper.py").write_text("change = str.lower")
    return empty


def test_an_agent_is_gated_where_it_lies_with_its_own_interpreter(adopted, sandbox):
    branch = adopted.candidate({"/src/support/agent.py": "import helper\nanswer = str.upper\n"})
    assert adopted.gate(branch, *sandbox).flips["fixed"] == ["shout"]


@pytest.mark.parametrize("agent", ["entry: support.agent:answer", "command: [echo, hi]"])
def test_an_interpreter_without_memfd_create_runs(adopted, sandbox, agent):
    """As conda builds it."""
    (adopted.packages / "conda.pth").write_text("import os; del os.memfd_create")
    adopted.write({"blueprint.yaml": agent})
    assert adopted.results(*sandbox)["shout"]["output"].strip() == "hi"


def test_a_change_to_an_installed_package_gives_a_fresh_result(adopted):
    assert not adopted.results()["shout"]["passed"]
    (adopted.packages / "helper.py").write_text("change = str.upper")
    assert adopted.results()["shout"]["passed"]


def test_an_editable_install_of_the_checkout_is_refused_with_its_remedy(adopted):
    (adopted.packages / "support-1.0.dist-info").mkdir()
    origin = {"url": adopted.folder.as_uri(), "dir_info": {"editable": True}}
    (adopted.packages / "support-1.0.dist-info/direct_url.json").write_text(json.dumps(origin))
    (adopted.packages / "support.pth").write_text(str(adopted.path("/src")))
    assert adopted.results()["shout"]["output"] == "hi"
    adopted.commit({"evals/gate.yaml": "include: [src/support]\npython: .venv/bin/python"})
    assert "pythonpath: [src]" in adopted.cli("run").complaint
