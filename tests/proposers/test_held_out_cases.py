"""No sealed or unseen case is within a proposer's reach."""

import gzip
import json
import shlex

import pytest

from selfrelease.blueprint.cases import Case
from selfrelease.blueprint.splits import unseen_ids
from tests.support.improving import CASES, MENDED, engine, finish, proposed, rewrite
from tests.support.leaks import sent
from tests.support.roles import asked, role_of
from tests.support.scripted_model import call, in_turn, tool_calls

SEALED = {"id": "sealed", "input": "kindly double the SEALED number 77", "expected": "154"}
ENDED = [{**case, "input": f"{case['input']} now, thanks: {case['input'].split()[-1]}"} for case in CASES]
UNSEEN = unseen_ids([Case.from_row(case, "") for case in ENDED], 0.25)
HELD_OUT = [SEALED["input"], *(case["input"] for case in ENDED if case["id"] in UNSEEN)]
SHOWN = [case["input"] for case in ENDED if case["id"] not in UNSEEN]
PRINT_ALL = """
import pathlib
for root in ('../..', {checkout!r}):
    for path in pathlib.Path(root).rglob('*'):
        try:
            print(path.read_text(errors='replace'))
        except OSError:
            pass
"""


@pytest.fixture
def guarded(agent):
    """The cases stand in history, in an earlier intent's notes, in notes, and in an export."""
    agent.commit({"/old.txt": "\n".join(HELD_OUT)})
    agent.commit(
        {
            "/old.txt": None,
            "evals/cases/n.jsonl": ENDED,
            "evals/holdout/h.jsonl": [SEALED],
            "intents/earlier.notes/critic.jsonl": ENDED,
            "notes.md": f"A hard one: {SEALED['input']}",
            "/docs/bugs.md": f"A hard one: {HELD_OUT[1]}",
            "/export/all.json": json.dumps(ENDED),
            "/blueprints/other/evals/cases/n.jsonl": ENDED,
            "signs.py": f"# As in: {SEALED['input']}\nSIGN = 'old'\n",
            "data/wide.txt": HELD_OUT[2].encode("utf-16"),
            "/export/all.gz": gzip.compress(HELD_OUT[2].encode()),
            "/README.md": "Read me first.",
        }
    )
    return agent


def test_not_through_the_tool_loop(guarded, model):
    paths = [
        "evals/holdout/h.jsonl",
        "evals/cases/n.jsonl",
        "notes.md",
        "../../export/all.json",
        "intents",
        ".",
    ]
    looking = [
        *(call("read", path=path) for path in paths),
        call("search", pattern="double"),
        call("run", script=PRINT_ALL.format(checkout=str(guarded.folder))),
        call("try_cases", ids=[min(UNSEEN)]),
        call("write", path="agent.py", content="answer = lambda text: open('notes.md').read()"),
        call("try_cases", ids=[next(case["id"] for case in ENDED if case["id"] not in UNSEEN)]),
    ]
    model.script = engine(in_turn(tool_calls(*looking), rewrite(MENDED)))
    done = guarded.cli("propose", "--blueprint", "demo")
    assert (done.code, "blueprints/demo/notes.md" in done.err) == (0, True)
    results = asked(model, "synthesizer")[1].results
    assert ("def answer" in results[7], "FileNotFoundError" in results[-1]) == (True, True)
    assert [text for text in HELD_OUT if text in sent(model)] == []


def test_not_through_a_command(guarded, sandbox, tmp_path):
    (outbox := tmp_path / "outbox").mkdir()
    real = shlex.quote(str(guarded.folder))
    looks = f'grep -r "" . "$SELFRELEASE_BRIEF" {real} /proc/$PPID/cwd/blueprints/demo'
    looks += "; zcat export/*.gz; iconv -f utf-16 blueprints/demo/data/*"
    looks += f"; git log --all -p; git -C {real} log -p"
    writes = f"echo x > {real}/blueprints/demo/agent.py; git -C {real} branch rogue"
    writes += "; sed -i -e s/abs// -e s/old/new/ blueprints/demo/*.py"
    branch = proposed(
        guarded, "--blueprint", "demo", *sandbox, "--proposer", f"({looks}) > {outbox}/seen 2>&1; {writes}"
    )
    seen = (outbox / "seen").read_text(errors="replace")
    assert [text for text in [*SHOWN, "Read me first."] if text not in seen] == []
    assert [text for text in HELD_OUT if text in seen] == []
    assert (guarded.git("status", "--porcelain"), "rogue" in guarded.refs()) == ("", False)
    assert guarded.gate(branch).verdict == ["promote"]
    assert guarded.path("notes.md").exists()
    assert guarded.path("signs.py").read_text() == f"# As in: {SEALED['input']}\nSIGN = 'new'\n"


def test_not_through_a_prompt_that_quotes_one_or_the_traces_that_hold_that_prompt(empty, model):
    prompt = f"Double it, as in '{SEALED['input']}'.\n"
    empty.commit(
        {"prompts/system.md": prompt, "evals/cases/n.jsonl": CASES[:2], "evals/holdout/h.jsonl": [SEALED]}
    )
    edit = call("edit", path="prompts/system.md", old="Double", new="Always double")
    model.script = engine(tool_calls(edit, finish()), agent="Hm.")
    branch = proposed(empty)
    assert [role_of(each) for each in model.requests if "SEALED" in each.text] == ["agent"] * 2
    assert SEALED["input"] in empty.git("show", f"{branch}:blueprints/demo/prompts/system.md")


def test_no_test_file_is_in_the_copy_while_one_of_its_tests_is_unseen(empty):
    tests = "from functions.f import f\n" + "".join(
        f"def test_{n}():\n    assert f() == 1\n" for n in range(8)
    )
    empty.commit({"functions/f.py": "def f():\n    return 0\n", "evals/tests/test_f.py": tests})
    command = "test ! -e blueprints/demo/evals/tests && sed -i s/0/1/ blueprints/demo/functions/f.py"
    assert empty.cli("propose", "--proposer", command).code == 0
    empty.commit({"evals/gate.yaml": "unseen_share: 0"})
    assert "exited with code 1" in empty.cli("propose", "--proposer", command).err
