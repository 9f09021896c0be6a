"""What ships must be what was tested, and must at least load."""

import hashlib

import pytest

from tests.support.agents import agent, cases, code, prompt
from tests.support.knowledge_base import FIX, KnowledgeBase
from tests.support.tools import descriptor

GREET = {
    "functions/greet.py": "from functions.words import HELLO\ndef greet(person):\n    return HELLO\n",
    "functions/words.py": "HELLO = 'Hello '\n",
    "tools/greet.json": descriptor("greet", "Greets.", person={"type": "string"}),
}


@pytest.mark.parametrize(
    "change",
    [
        {"functions/greet.py": "def greet(name:\n"},
        {"functions/greet.py": "def greet(who):\n    return who\n"},
        {"functions/greet.py": None},
        {"functions/words.py": "HI = 'Hi '\n"},
        {"functions/new.py": "import not_installed\n"},
    ],
    ids=["syntax", "renamed parameter", "deleted", "what it imports", "new"],
)
def test_a_function_with_no_cases_must_load_and_fit_its_descriptor(kb, change, tmp_path):
    kb.commit(GREET)
    kb.gate(kb.candidate({**FIX, **change}), "--dry-run", "--out", tmp_path / "out")
    assert kb.cli("apply", tmp_path / "out", "--json").verdict == ["discard", "does-not-load"]


def test_a_function_that_was_broken_before_and_is_left_alone_does_not_block(kb, sandbox):
    kb.commit({**GREET, "functions/words.py": ""})
    assert kb.gate(kb.candidate(FIX), *sandbox).verdict == ["promote"]


def pointer_to(kb, content, *, here):
    digest = hashlib.sha256(content).hexdigest()
    if here:
        kb.write({f"/.git/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}": content})
    return {
        "big.bin": f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(content)}\n"
    }


@pytest.mark.parametrize(
    ("here", "verdict"), [(True, ["discard", "regression"]), (False, ["hold", "untested"])]
)
def test_an_lfs_file_is_tested_with_its_content_or_holds(empty, here, verdict):
    agent(empty, "answer = lambda n: open('big.bin').read() if n else 'ok'", 2)
    empty.commit(pointer_to(empty, b"ok", here=True))
    done = empty.gate(empty.candidate(pointer_to(empty, b"corrupt", here=here), "refactor"))
    assert (done.verdict, here or "big.bin" in done.json["reasons"][0]["message"]) == (verdict, True)


def test_a_missing_submodule_holds_and_the_doctor_names_it(kb):
    branch = kb.candidate(FIX)
    kb.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},blueprints/demo/vendor")
    kb.git("commit", "-qm", "Add a submodule")
    kb.path("vendor").mkdir()
    assert kb.gate(branch).verdict == ["hold", "untested"]
    assert "blueprints/demo/vendor" in kb.cli("doctor").out


@pytest.mark.parametrize("mode", [[], ["--check"]])
def test_a_change_of_the_engines_model_is_approved_and_then_tested_on_it(empty, model, monkeypatch, mode):
    empty.commit({**prompt("hi"), **cases(2), "/selfrelease.yaml": "engine: {model: big}"})
    model.script = lambda request: "ok" if request.body["model"] != "small" else "no"
    empty.git("switch", "-qc", "cheaper")
    approval = "--approve", empty.commit({"/selfrelease.yaml": "engine: {model: small}"})
    empty.git("switch", "-q", "main")
    assert empty.gate("cheaper", *mode).verdict == ["hold", "needs-approval"]
    assert empty.gate("cheaper", *mode, *approval).verdict == ["hold", "untested"]
    monkeypatch.delenv("SELFRELEASE_MODEL")
    assert empty.gate("cheaper", *mode, *approval).verdict == ["discard", "regression"]


@pytest.mark.parametrize(("path", "code"), [("/uv.lock", 3), ("/website/package.json", 0)])
def test_a_check_holds_on_the_agents_dependency_files_alone(kb, path, code):
    branch = kb.candidate({**FIX, path: "{}"})
    assert kb.gate(branch, "--check").code == code
    assert kb.gate(branch, "--check", "--approve", kb.tip(branch)).code == 0


def test_a_candidate_that_needs_a_file_which_is_left_out_holds(empty):
    agent(empty, "answer = lambda n: 'ok'", 2)
    change = {**code("answer = lambda n: open('../../common.txt').read()"), "/common.txt": "ok"}
    done = empty.gate(empty.candidate(change, "refactor"), "--check")
    assert (done.verdict, "common.txt" in done.json["reasons"][0]["message"]) == (["hold", "untested"], True)


def test_a_candidate_that_needs_a_variable_which_is_not_set_holds(empty, monkeypatch):
    agent(empty, "answer = lambda n: 'ok'", 2)
    change = {**code("answer = lambda n: os.environ['WORD']"), "evals/gate.yaml": "env: [WORD]"}
    branch = empty.candidate(change, "refactor")
    assert empty.gate(branch, "--approve", empty.tip(branch)).verdict == ["hold", "untested"]
    monkeypatch.setenv("WORD", "ok")
    assert empty.gate(branch, "--approve", empty.tip(branch)).verdict == ["promote"]


def test_a_table_of_the_cases_is_not_promoted_unaided(empty):
    sentences = [f"how many words are in sentence {'number ' * n}" for n in range(4)]
    rows = [{"input": each, "expected": len(each.split())} for each in sentences]
    empty.commit({**code("answer = lambda text: len(text.split())"), "evals/cases/a.jsonl": rows})
    table = {row["input"]: row["expected"] for row in rows}
    branch = empty.candidate(code(f"answer = {table}.get"), "refactor")
    assert empty.gate(branch).verdict == ["hold", "needs-approval"]
    assert empty.gate(branch, "--approve", empty.tip(branch)).verdict == ["promote"]


def test_a_check_holds_where_main_is_behind_its_upstream(kb, tmp_path):
    branch = kb.candidate(FIX)
    kb.git("clone", "-q", ".", tmp_path / "clone")
    kb.commit({"/README.md": "Newer"})
    clone = KnowledgeBase(tmp_path / "clone")
    clone.git("fetch", "-q")
    done = clone.gate(branch, "--check")
    assert (done.verdict, "git " in done.json["reasons"][0]["message"]) == (["hold", "main-moved"], True)


def test_cases_that_nothing_would_read_are_an_error_before_any_approval(kb):
    stray = {"evals/more.jsonl": [{"input": "a", "expected": "b"}]}
    assert "evals/more.jsonl" in kb.gate(kb.candidate({**FIX, **stray})).complaint
