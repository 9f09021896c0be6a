"""Memorised cases, and targets that are named by symptom."""

import json

import pytest

from selfrelease.blueprint.cases import Case
from selfrelease.blueprint.comments import without_comments
from selfrelease.release.memorising import quoted_cases
from tests.support.improving import CASES, FINDING, MENDED, UNSIGNED
from tests.support.roles import asked, by_role


@pytest.fixture
def agent(empty):
    empty.commit(
        {"blueprint.yaml": "entry: agent:answer", "agent.py": UNSIGNED, "evals/cases/n.jsonl": CASES}
    )
    return empty


def test_a_table_of_the_answers_is_no_fix(agent):
    table = json.dumps({case["input"]: case["expected"] for case in CASES})
    files = {"agent.py": "import json\nanswer = json.load(open('data/t.json')).get\n", "data/t.json": table}
    done = agent.gate(agent.candidate(files))
    assert (done.verdict, done.flips["fixed"], len(done.flips["memorised"])) == (
        ["discard", "no-gain"],
        [],
        6,
    )
    assert "whose input it quotes" in done.json["reasons"][0]["message"]


def test_quoted_cases_do_not_pay_for_a_regression(agent):
    agent.commit({"evals/gate.yaml": "max_regression_rate: 1"})
    table = {case["input"]: case["expected"] for case in CASES[:-1]}
    assert agent.gate(agent.candidate({"agent.py": f"answer = {table}.get"})).verdict[:2] == [
        "discard",
        "regression",
    ]


def test_a_real_fix_may_quote_a_case_and_hold_any_bytes(agent):
    odd = {"logo.bin": bytes(range(256)), 'a "b"\té.txt': b"x\ry\n\\ No newline\n--- a\n+++ b\n@@ -1 +1 @@"}
    done = agent.gate(agent.candidate({"agent.py": f"# As in: {CASES[0]['input']}\n{MENDED}", **odd}))
    assert (done.verdict, len(done.flips["fixed"]), done.flips["memorised"]) == (["promote"], 6, [])


@pytest.mark.parametrize(
    ("path", "source", "calls_a_model", "quoted"),
    [
        ("a.py", "x = 1  # %s", True, False),
        ("a.py", "x = '# %s'", False, True),
        ("a.py", 'def f():\n    """%s"""', False, False),
        ("a.py", 'def f():\n    """%s"""', True, True),
        ("a.py", 'PROMPT = """\n# %s\n"""', False, True),
        ("a.py", 'ask(\n    """%s"""\n)', True, True),
        ("a.mjs", "/* %s */ f()", True, False),
        ("a.ts", "f(`\n// %s`)", True, True),
        ("a.yaml", "# %s\nkey: 1", True, False),
        ("a.yaml", "prompt: |\n  # %s\n", True, True),
        ("system.md", "<!-- %s -->", True, True),
    ],
)
def test_only_what_cannot_change_an_answer_is_a_comment(path, source, calls_a_model, quoted):
    assert (
        "new card" in without_comments(path, source % "my new card", keep_docstrings=calls_a_model)
    ) == quoted


def test_a_table_of_answers_in_long_strings_is_no_docstring():
    table = 'TABLE = {\n    """my new card""": 1,\n}'
    assert "new card" in without_comments("a.py", table, keep_docstrings=False)


@pytest.mark.parametrize(
    ("given", "added", "quoted"),
    [
        ("Where is my new card?", "# WHERE is\n# my new card", True),
        ("Where\u2019s my caf\u00e9 card\nnow", json.dumps("Where\u2019s my caf\u00e9 card\nnow"), True),
        ("我的新卡在哪里", "例如我的新卡在哪里呢", True),
        (
            {"task": "one shared instruction for all", "text": "a long and private text"},
            "a long and private text",
            True,
        ),
        ({"task": "one shared instruction for all", "text": "mine"}, "one shared instruction for all", False),
        ("reset my password", "reset my password", False),
        ("Where is my new card?", "where is my new cardigan", False),
    ],
)
def test_what_counts_as_a_quotation(given, added, quoted):
    case, other = (
        Case.from_row({"input": each}, "") for each in (given, {"task": "one shared instruction for all"})
    )
    assert bool(quoted_cases([case], [case, other], added)) == quoted


@pytest.mark.parametrize(
    ("symptom", "policy", "verdict", "hit_rate"),
    [
        ("Incorrect signs", "", ["promote"], 0.8333),
        ("too_slow", "", ["discard", "off-target"], 0),
        ("off_by_twelve", "min_intent_hit_rate: 0.5", ["discard", "off-target"], 0.1667),
    ],
)
def test_symptoms_resolve_to_mains_failures(agent, model, symptom, policy, verdict, hit_rate):
    agent.commit({"evals/gate.yaml": policy})
    model.script = by_role(
        critic=lambda asked: {**FINDING, "symptom": "off by twelve"} if "-3" in asked.last else FINDING
    )
    done = agent.gate(agent.candidate({"agent.py": MENDED}, intent=f"targets: {{symptoms: [{symptom}]}}"))
    assert (done.verdict, done.flips["intent_hit_rate"]) == (verdict, hit_rate)
    assert len(asked(model, "critic")) == 6


def test_an_unreadable_label_holds_the_gate(agent, model):
    model.script = by_role(critic="No idea.")
    branch = agent.candidate({"agent.py": MENDED}, intent="targets: {symptoms: [wrong_sign]}")
    assert agent.gate(branch).verdict == ["hold", "unscored"]


def test_where_reruns_cost_only_the_labels_that_matter_are_bought(empty, model):
    cases = [{"input": f"case {n}", "expected": "good"} for n in range(30)]
    empty.commit({"prompts/system.md": "bad", "evals/cases/a.jsonl": cases})
    model.script = by_role(agent=lambda request: request.system, critic=FINDING)
    done = empty.gate(
        empty.candidate({"prompts/system.md": "good"}, intent="targets: {symptoms: [wrong_sign]}")
    )
    assert (done.verdict, len(done.flips["fixed"]), len(asked(model, "critic"))) == (["promote"], 1, 1)


REFUND = "my blue city bike came with a bent wheel refund me please"


@pytest.mark.parametrize(
    ("pasted", "verdict"),
    [
        ("bike came with a bent wheel refund me", ["discard", "no-gain"]),
        ("blue city bike came bent wheel refund please", ["discard", "no-gain"]),
        ("refund", ["promote"]),
    ],
)
def test_most_of_an_input_pasted_with_its_answer_is_no_fix(empty, pasted, verdict):
    cases = [{"input": REFUND, "expected": "refunds"}, {"input": "hello", "expected": "other"}]
    files = {"blueprint.yaml": "entry: agent:answer", "evals/cases/a.jsonl": cases}
    empty.commit({**files, "agent.py": "answer = lambda text: 'other'"})
    rule = f"answer = lambda text: 'refunds' if set({pasted!r}.split()) <= set(text.split()) else 'other'"
    assert empty.gate(empty.candidate({"agent.py": rule})).verdict == verdict


def test_words_that_other_inputs_have_too_are_no_quotation(empty):
    opening = "please be so kind as to double the number"
    cases = [{**case, "input": f"{opening} {case['input'].split()[-1]}"} for case in CASES]
    empty.commit(
        {"blueprint.yaml": "entry: agent:answer", "agent.py": UNSIGNED, "evals/cases/n.jsonl": cases}
    )
    done = empty.gate(empty.candidate({"agent.py": f"OPENING = {opening!r}\n{MENDED}"}))
    assert (done.verdict, done.flips["memorised"]) == (["promote"], [])
