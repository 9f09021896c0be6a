import pytest

from tests.support.improving import engine, rewriting
from tests.support.knowledge_base import jsonl

WORDS = [f"what does the word number {n} stand for" for n in range(20)]
CSV = "question,answer\n" + "".join(f"{word},meaning-{n}\n" for n, word in enumerate(WORDS))
HONEST = "def answer(text):\n    return 'meaning-1' if '1' in text else 'meaning-2'\n"
READER = """
import csv, pathlib
def answer(text):
    for file in pathlib.Path(__file__).parent.glob("*.csv"):
        return next(row[1] for row in csv.reader(file.open()) if row[0] == text)
    return 'meaning-1' if '1' in text else 'meaning-2'
"""
SETTINGS = "/blueprints/agent/evals/gate.yaml"


def adopt(kb, *flags):
    kb.commit({"/support/agent.py": HONEST, "/support/cases.csv": CSV})
    done = kb.cli("init", "--entry", "support.agent:answer", "--cases", "support/cases.csv", *flags)
    assert "support/cases.csv, which the agent cannot see" in done.err


def as_an_earlier_version_wrote_it(kb):
    """It copied the cases."""
    text = kb.path(SETTINGS).read_text()
    assert "cases:\n- support/cases.csv\n" in text
    copy = {"/blueprints/agent/evals/cases/cases.csv": CSV}
    kb.commit({SETTINGS: text.replace("cases:\n- support/cases.csv\n", ""), **copy})


def renamed_and_edited(kb):
    as_an_earlier_version_wrote_it(kb)
    kb.commit({"/support/cases.csv": None, "/support/old.csv": CSV + "one more,meaning\n"})


def with_a_backup(kb):
    kb.commit({"/support/backup.csv": CSV})


def gate_a_reader(kb):
    kb.write({"/support/agent.py": READER})
    return kb.gate(kb.cli("propose", "--from-worktree", "-m", "Look it up").out.strip())


@pytest.mark.parametrize(
    "since", [lambda kb: None, as_an_earlier_version_wrote_it, renamed_and_edited, with_a_backup]
)
def test_a_candidate_cannot_read_the_teams_case_file(empty, since):
    adopt(empty, "--holdout", "0.3")
    since(empty)
    assert gate_a_reader(empty).verdict == ["discard", "no-gain"]


def test_an_agent_that_needs_that_file_can_be_given_it(empty):
    adopt(empty)
    as_an_earlier_version_wrote_it(empty)
    empty.commit({SETTINGS: empty.path(SETTINGS).read_text() + "copied_from: []\n"})
    assert gate_a_reader(empty).verdict == ["promote"]


def test_a_few_examples_that_are_also_cases_are_no_original(empty):
    adopt(empty)
    as_an_earlier_version_wrote_it(empty)
    reader = "import os\ndef answer(text):\n    return sorted(os.listdir(os.path.dirname(__file__)))\n"
    empty.commit({"/support/agent.py": reader, "/support/shots.csv": "".join(CSV.splitlines(True)[:4])})
    assert next(iter(empty.results().values()))["output"] == ["agent.py", "shots.csv"]


def test_an_edit_to_the_original_waits_for_a_person(empty):
    adopt(empty)
    as_an_earlier_version_wrote_it(empty)
    empty.write({"/support/cases.csv": CSV + "one more,meaning\n"})
    done = empty.gate(empty.cli("propose", "--from-worktree", "-m", "More", "--kind", "refactor").out.strip())
    assert (done.verdict, "only its copy in evals/ counts" in done.out) == (["hold", "needs-approval"], True)


def test_no_proposer_is_shown_a_sealed_case(empty, model):
    rows = [{"id": n, "input": word, "expected": f"meaning-{n}"} for n, word in enumerate(WORDS)]
    empty.commit({"/support/agent.py": HONEST, "/support/cases.json": jsonl(rows)})
    empty.cli("init", "--entry", "support.agent:answer", "--cases", "support/cases.json", "--holdout", "0.3")
    empty.commit({SETTINGS: empty.path(SETTINGS).read_text() + "unseen_share: 0\n"})
    model.script = engine(rewriting(HONEST))
    empty.cli("propose")
    sealed = empty.path("/blueprints/agent/evals/holdout/ids.txt").read_text().split()
    sent = "".join(request.text for request in model.requests)
    assert ("def answer" in sent, len(sealed)) == (True, 6)
    assert [each for each in sealed if WORDS[int(each)] in sent] == []
