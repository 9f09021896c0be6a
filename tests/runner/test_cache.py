import venv

import pytest

from tests.support.scripted_model import ScriptedModel

FILES = {
    "blueprint.yaml": "entry: agent:answer",
    "agent.py": "import os, helper\nanswer = lambda x: x + helper.A + open('b').read() + os.environ['C']",
    "helper.py": "A = 'a'",
    "b": "b",
    "evals/gate.yaml": "env: [C]\nscorer: same",
    "evals/scorers.py": "same = lambda output, case: output == case['expected']",
    "evals/cases/a.jsonl": [{"id": "x", "input": "-", "expected": "-abc"}],
}


@pytest.fixture
def warm(empty, monkeypatch):
    monkeypatch.setenv("C", "c")
    empty.commit(FILES)
    assert empty.results()["x"]["passed"]
    return empty


def test_an_unchanged_run_is_not_repeated(warm):
    usage = warm.cli("run", "--json").json["usage"]
    assert usage["cached_runs"] == usage["runs"] == 1


@pytest.mark.parametrize(
    "change",
    [
        {"helper.py": "A = 'z'"},
        {"b": "z"},
        {"evals/scorers.py": "same = lambda output, case: False"},
        {"evals/cases/a.jsonl": [{"id": "x", "input": "z", "expected": "-abc"}]},
        {"evals/cases/a.jsonl": [{"id": "x", "input": "-", "expected": "z"}]},
    ],
    ids=["helper", "data", "scorer", "input", "expected"],
)
def test_a_changed_file_gives_a_fresh_result(warm, change):
    warm.write(change)
    assert not warm.results()["x"]["passed"]


def test_a_changed_variable_gives_a_fresh_result(warm, monkeypatch):
    monkeypatch.setenv("C", "z")
    assert warm.results()["x"]["output"] == "-abz"


def test_another_model_or_endpoint_gives_a_fresh_result(empty, model, monkeypatch):
    empty.commit({"prompts/system.md": "Hi", "evals/cases/a.jsonl": FILES["evals/cases/a.jsonl"]})
    model.script = lambda request: request.body["model"]
    assert [empty.results("--model", name)["x"]["output"] for name in "ab"] == ["a", "b"]
    other = ScriptedModel()
    monkeypatch.setenv("OPENAI_BASE_URL", other.url)
    assert empty.results("--model", "a")["x"]["output"] == "ok"
    other.close()


def test_a_timeout_is_not_cached(warm):
    warm.write({"agent.py": "def answer(_):\n    while True: pass", "evals/gate.yaml": "timeout: 0.2"})
    assert [warm.cli("run", "--json").json["usage"]["cached_runs"] for _ in range(2)] == [0, 0]


def test_a_changed_package_gives_a_fresh_result(warm, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    [packages] = (tmp_path / "env").glob("lib/*/site-packages")
    warm.write({"helper.py": None, "evals/gate.yaml": f"env: [C]\npython: {tmp_path}/env/bin/python"})
    (packages / "helper").mkdir()
    outputs = []
    for version in "12":
        (packages / "helper/__init__.py").write_text(f"A = '{version}'")
        (packages / f"helper-{version}.dist-info").mkdir()
        outputs.append(warm.results()["x"]["output"])
    assert outputs == ["-1bc", "-2bc"]
