import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from selfrelease import Agent, AgentError, InputError, OutageError
from tests.support.agents import cases, prompt, support_agent
from tests.support.credentials import credential
from tests.support.knowledge_base import FIX
from tests.support.scripted_model import error


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def faults(kb, folder):
    done = kb.cli("verify", "--deployed", folder, "--json")
    assert done.code == int(bool(done.json["faults"]))
    return [fault["code"] for fault in done.json["faults"]]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def exported(empty, model, out):
    examples = {"prompts/examples.jsonl": [{"input": "Hi", "output": "Hello"}]}
    empty.commit(
        {**prompt("Answer."), **cases(1), **examples, "blueprint.yaml": "parameters: {temperature: 0}"}
    )
    assert empty.gate(empty.candidate(prompt("Be kind."), "refactor")).code == 0
    assert empty.cli("export", "demo/v1", out).code == 0
    return empty


def test_an_export_has_the_tested_files_and_says_what_they_are(exported, out):
    inner = ["blueprint.yaml", "prompts/examples.jsonl", "prompts/system.md"]
    assert files_in(out) == [*(f"blueprints/demo/{each}" for each in inner), "release.json"]
    manifest = json.loads((out / "release.json").read_text())
    assert (manifest["release"], manifest["commit"]) == ("demo/v1", exported.tip())
    assert (manifest["model"], manifest["settings"]["parameters"]) == ("scripted", {"temperature": 0})
    assert "not an empty folder" in exported.cli("export", "demo/v1", out).complaint
    assert "is no release" in exported.cli("export", "demo/v2", out / "more").complaint


def test_verify_takes_nothing_in_the_folder_on_trust(exported, out):
    (out / "__pycache__").mkdir()
    (out / "__pycache__/a.pyc").touch()
    assert faults(exported, out) == []
    for path, text in {"blueprints/demo/prompts/system.md": "Be rude.", "extra.py": ""}.items():
        file, old = out / path, (out / path).read_text() if (out / path).exists() else None
        file.write_text(text)
        assert faults(exported, out) == ["changed"]
        file.unlink() if old is None else file.write_text(old)
    assert exported.cli("rollback").code == 0
    assert faults(exported, out) == ["rolled-back"]
    (out / "release.json").write_text((out / "release.json").read_text().replace("scripted", "other"))
    assert faults(exported, out) == ["changed", "rolled-back"]
    assert "has no release.json" in exported.cli("verify", "--deployed", out / "blueprints").complaint


def test_an_adopted_agents_export_has_no_case_file_and_no_credential(empty, out):
    files = {
        "blueprint.yaml": "entry: app:answer",
        "/app.py": "answer = lambda _: 'ok'",
        "/cases.csv": "input,expected\na,ok\n",
        "/.env": f"KEY={credential()}\n",
        "/old.py": f"KEY = {credential()!r}\n",
        "evals/gate.yaml": "include: [app.py]\npythonpath: [.]\ncases: [cases.csv]",
    }
    empty.commit(files)
    assert empty.gate(empty.candidate({"/app.py": "answer = lambda _: 'o' + 'k'"}, "refactor")).code == 0
    assert ("old.py:1" in empty.cli("export", "demo/v1", out).complaint, out.exists()) == (True, False)
    empty.commit({"/old.py": None})
    assert empty.gate(empty.candidate({"notes.py": ""}, "refactor", "notes")).code == 0
    assert ".env" in empty.cli("export", "demo/v2", out).err
    assert files_in(out) == [
        "app.py",
        "blueprints/demo/blueprint.yaml",
        "blueprints/demo/notes.py",
        "release.json",
    ]
    assert faults(empty, out) == []
    with pytest.raises(InputError, match="its own code"):
        Agent.load(out)


def test_an_untested_release_is_exported_with_a_warning_and_does_not_verify(kb, out):
    kb.gate(kb.candidate(FIX))
    kb.commit({"notes.py": ""})
    assert kb.cli("rollback", "demo/v1", "--untested").code == 0
    assert "has not been tested" in kb.cli("export", "demo/v2", out).err
    assert faults(kb, out) == ["untested"]


def test_the_agent_sends_what_the_gate_tested_with_no_git_and_no_sandbox(exported, model, out):
    tested = next(each.body for each in model.requests if each.system == "Be kind.")
    script = "import sys, selfrelease; print(selfrelease.Agent.load(sys.argv[1]).run(0))"
    variables = {**os.environ, "PATH": str(Path(sys.executable).parent), "SELFRELEASE_MODEL": "another"}
    printed = subprocess.check_output([sys.executable, "-c", script, out], env=variables, text=True)
    assert (printed, model.requests[-1].body) == ("AgentResult(output='ok', release='demo/v1')\n", tested)


def test_the_agent_outlasts_an_outage_and_refuses_edited_files(exported, model, out):
    agent = Agent.load(out)
    for status, kind in [(401, OutageError), (400, AgentError)]:
        model.script = lambda request, status=status: error(status)
        with pytest.raises(kind):
            agent.run("Hello")
    model.script = lambda request: "back"
    assert agent.run("Hello").output == "back"
    for file in (out / "release.json", out / "blueprints/demo/prompts/system.md"):
        file.write_text(file.read_text().replace("Be kind.", "Be rude."))
        with pytest.raises(InputError, match=file.name):
            Agent.load(out)


def test_the_agents_tools_run_in_the_sandbox(empty, model, out):
    model.script = support_agent
    empty.cli("init", "--template", "support")
    empty.commit({"/blueprints/support/notes.py": ""})
    assert empty.release().json["releases"] == ["support/v1"]
    tested = next(each.last for each in model.requests if each.results and "A17" in each.text)
    empty.cli("export", "support/v1", out)
    with Agent.load(out) as agent:
        assert agent.run("Where is order A17?").output == tested
    assert faults(empty, out) == []
