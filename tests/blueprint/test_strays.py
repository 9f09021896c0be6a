import json

import pytest

from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.core.errors import InputError
from selfrelease.git.repository import Repository
from selfrelease.git.snapshot import Snapshot
from tests.support.knowledge_base import FIX, jsonl

ROWS = [{"input": "hi", "expected": "hello"}]
CASES = jsonl(ROWS)
TABLE = "input,expected\nhi,hello\n"
TEST = "def test_it():\n    assert True\n"


def validate(kb, files):
    commit = kb.commit({f"evals/{name}": content for name, content in files.items()})
    Blueprint("demo", Snapshot.of(Repository(kb.folder), commit)).validate()


STRAYS = [
    ("more.jsonl", CASES, "Move it to evals/cases/more.jsonl"),
    ("case/x.csv", TABLE, "Move it to evals/cases/x.csv"),
    ("cases.yaml", "cases:\n- {function: double, args: [1], raises: KeyError}", "evals/cases/cases.yaml"),
    ("holdout.jsonl", CASES, "Move it to evals/holdout/holdout.jsonl"),
    ("tests/more.json", json.dumps(ROWS * 5000), "evals/cases/more.json"),
    ("broken.jsonl", '{"input": "hi", "expected": }', "evals/cases/broken.jsonl"),
    ("for_the_critic.jsonl", '{"input": "hi"}', "evals/cases/"),
    ("promptfoo.csv", "city,__expected\nOslo,Norway\n", "evals/cases/"),
    ("cases/.more.jsonl", CASES, "Move it to evals/cases/more.jsonl"),
    ("cases/x.md", f"# More\n\n```json\n{CASES}```\n", "Save it as .jsonl"),
    ("cases/table.md", "| Input | Expected |\n|---|---|\n| hi | hello |\n", "Save it as .jsonl"),
    ("my cases.xlsx", b"PK\x03\x04\xff", "Save it as .jsonl"),
    ("../Evals/cases/x.jsonl", CASES, "Move it to evals/cases/x.jsonl"),
    ("tests/tests.py", TEST, "evals/tests/test_more.py"),
    ("test_x.py", TEST, "evals/tests/test_x.py"),
    ("test/test_x.py", TEST + "(", "evals/tests/test_x.py"),
    ("tests/checks.py", "class A(unittest.TestCase):\n  def test_a(self): ...", "evals/tests/test_checks.py"),
    ("tests/agent.test.js", "test('a', () => {})", "for pytest"),
]


@pytest.mark.parametrize(("name", "content", "fix"), STRAYS, ids=[name for name, _, _ in STRAYS])
def test_cases_and_tests_that_nothing_reads_are_an_error(kb, name, content, fix):
    readers = {
        "scorers.py": '"""See more.jsonl"""\nsame = lambda output, case: output == case["case"]',
        "tests/test_a.py": f"HERE = 'evals/tests'\n{TEST}",
    }
    with pytest.raises(InputError, match=f"{name.removeprefix('..')} looks like .*{fix}"):
        validate(kb, {**readers, name: content})


def test_the_blueprints_own_column_names_mark_a_stray(kb):
    with pytest.raises(InputError, match="looks like cases"):
        validate(kb, {"gate.yaml": "columns: {input: text, expected: label}", "x.csv": "text,label\na,b\n"})


@pytest.mark.parametrize(
    "files",
    [
        {"scorers.py": "open('evals/gold.jsonl')", "gold.jsonl": CASES},
        {"scorers.py": "import loading", "loading.py": "HERE / 'gold'", "gold/a.csv": TABLE},
        {"scorers.py": "open(f'{HERE}/{name}.jsonl')", "a.jsonl": CASES},
        {"scorers.py": "open('gold.jsonl'", "gold.jsonl": CASES},
        {"scorers.py": "", "cases/b.jsonl": [{"input": 1, "gold": "a/b.jsonl"}], "a/b.jsonl": CASES},
        {"tests/test_a.py": "HERE.glob('*.csv')", "tests/a.csv": TABLE},
        {"tests/test_a.py": TEST, "tests/test_a/a.csv": TABLE},
        {"tests/conftest.py": "HERE / 'fixtures'", "tests/fixtures/a.jsonl": CASES},
        {"tests/test_a.py": "from .shared.base import *", "tests/shared/base.py": TEST},
        {"tests/plugin.py": "@pytest.fixture(scope='module')\ndef test_client(): ..."},
        {"tests/helpers.py": "def double(n): ...\nclass TestData: ...", "tests/__init__.py": ""},
        {"prices.csv": "item,price\ntea,3\n", "schema.json": '{"properties": {"input": {}, "expected": {}}}'},
        {"last_run.jsonl": [{**ROWS[0], "passed": True}], "image.json": b"\xff\0", "empty.yaml": ""},
        {"cases/README.md": CASES, "cases/notes.md": f"Write a case like this:\n\n```\n{CASES}```\n"},
        {"cases/.gitkeep": "", "cases/.DS_Store": b"\0\0\xff", "cases/~$a.csv": b"\x05"},
    ],
    ids=lambda files: list(files)[-1],
)
def test_data_helpers_and_notes_are_left_alone(kb, files):
    validate(kb, files)


def test_a_link_in_place_of_the_tests_is_an_error(kb):
    kb.path("evals/tests").symlink_to("../../../tests")
    with pytest.raises(InputError, match="evals/tests is a link"):
        validate(kb, {})


@pytest.mark.parametrize(("name", "content"), [("evals/more.jsonl", CASES), ("evals/tests/tests.py", TEST)])
def test_a_candidate_that_adds_a_stray_is_refused_even_once_approved(kb, name, content):
    branch = kb.candidate({**FIX, name: content})
    assert kb.gate(branch).code != 0
    assert f"{name} looks like" in kb.gate(branch, "--approve", kb.tip(branch)).complaint
