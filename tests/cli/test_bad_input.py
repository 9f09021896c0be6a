import pytest

from tests.support.knowledge_base import DOUBLE, DOUBLE_CASES, invoke

FIX = {"functions/double.py": DOUBLE}


def test_a_folder_that_is_no_repository(tmp_path):
    assert "selfrelease init" in invoke("-C", tmp_path / "home", "gate").complaint


def test_a_repository_with_no_commits(empty):
    assert "no commits" in empty.gate().complaint


def test_an_unknown_branch_names_those_that_wait(kb):
    kb.candidate(FIX)
    assert "Name one of: rc/change" in kb.gate("rc/chnage").complaint


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"intents/change.yaml": "kind: fix\nsummary: a: b"},
            "intents/change.yaml:2: this is not valid YAML",
        ),
        (
            {"intents/change.yaml": "kind: fix\nsumary: a"},
            "change.yaml:2: unknown key `sumary`. Did you mean `summary`?",
        ),
        ({"intents/change.yaml": "summary: a\nkind: bugfix"}, "change.yaml:2: `kind` cannot be 'bugfix'"),
        ({"intents/other.yaml": "{kind: fix, summary: a}"}, "has 2 intents"),
        ({"blueprint.yaml": "\nentry: agent"}, "blueprint.yaml:2: `entry` cannot be 'agent'"),
        ({"evals/cases/more.jsonl": DOUBLE_CASES[1:]}, "more.jsonl:1: duplicate id 'two', first used at"),
        ({"evals/cases/more.jsonl": '\n{"input": }'}, "more.jsonl:2: this is not valid JSON"),
        (
            {"evals/cases/more.jsonl": [{"function": "double", "args": [1]}]},
            "more.jsonl:1: `expected` is missing",
        ),
        ({"evals/cases/more.xlsx": "PK"}, "more.xlsx: cases cannot be read from this kind of file"),
        ({"tools/t.json": "[" * 100_000 + "]" * 100_000}, "t.json:1: values are nested more than 100 deep"),
        ({"tools/t.json": '{"name": "t"}\n{}'}, "t.json:2: this is not valid JSON"),
    ],
)
def test_a_bad_file_is_named_with_its_line_and_no_ref_changes(kb, files, expected):
    branch = kb.candidate({**FIX, **files})
    before = kb.refs()
    assert expected in kb.gate(branch).complaint
    assert kb.refs() == before


def test_a_candidate_with_no_intent(kb):
    kb.git("switch", "-qc", "rc/bare")
    kb.commit(FIX)
    assert "blueprints/demo/intents/bare.yaml" in kb.gate().complaint


def test_no_git_identity(kb, sealed_home):
    branch = kb.candidate(FIX)
    (sealed_home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    assert "git config --global user.name" in kb.gate(branch).complaint


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["propose", "Halve a number"], "No model is set"),
        (["propose", "Halve", "--example", "half(2) is about 1"], "cannot be read"),
        (["propose", "Halve", "--name", "../half"], "cannot name a function"),
        (["propose", "Halve", "--name", "half", "--example", "halve(2) == 1"], "does not call half"),
        (["propose", "--from-worktree"], "needs a summary"),
        (["propose", "--from-worktree", "-m", "Nothing"], "no edits"),
        (["gate", "--waive", "zero"], "--reason"),
        (["gate"], "main is not a candidate"),
        (["run", "nowhere"], "no branch, tag or commit"),
        (["run", "--blueprint", "other"], "one of: demo"),
        (["init", "demo"], "exists already"),
        (["init", "a b"], "cannot name a blueprint"),
    ],
)
def test_bad_usage(kb, arguments, expected):
    before = kb.refs()
    assert expected in kb.cli(*arguments).complaint
    assert kb.refs() == before


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_a_prompt_in_another_encoding(empty, model, encoding):
    cases = [{"input": "hi", "expected": "ok"}]
    empty.commit({"prompts/system.md": "Be brief.".encode(encoding), "evals/cases/a.jsonl": cases})
    assert ["UTF-8" in result["error"] for result in empty.results().values()] == [True]
