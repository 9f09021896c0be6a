import json

import pytest

from tests.support.agents import prompt

INPUTS = [
    "When are you open?",
    "Label this",
    "label  THIS",
    "Tell a joke",
    "Returns?",
    "Prices?",
    "Never seen",
]
PROSE = "We are open from nine to five."


def script(request):
    if "You write test inputs" in request.system:
        assert "Open 9 to 5." in request.last
        return {"inputs": INPUTS}
    if "You review" in request.system:
        return {"description": "Fine.", "passed": "French" not in request.last, "symptom": "none"}
    return "French" if "French" in request.system else "billing" if "Label" in request.last else PROSE


@pytest.fixture
def kb(empty, model):
    model.script = script
    empty.commit(prompt("Open 9 to 5."))
    return empty


def rows_on(kb, done):
    [path] = [
        each for each in kb.git("diff", "--name-only", "main", done.out.strip()).split() if "/cases/" in each
    ]
    return [json.loads(line) for line in kb.git("show", f"{done.out.strip()}:{path}").splitlines()]


def test_a_person_makes_a_first_suite_that_catches_a_harmful_edit(kb):
    done = kb.cli(
        "cases", "draft", stdin="a\nAccept\nwhat\nd\nc\nWithin 21 days, with a receipt.\nw\nnine, five\n"
    )
    assert rows_on(kb, done) == [
        {"input": INPUTS[0], "expected": PROSE, "scorer": "critic", "author": "model"},
        {"input": "Label this", "expected": "billing", "scorer": "exact", "author": "model"},
        {
            "input": "Returns?",
            "expected": "Within 21 days, with a receipt.",
            "scorer": "critic",
            "author": "person",
        },
        {"input": "Prices?", "expected": ["nine", "five"], "scorer": "icontains", "author": "person"},
    ]
    assert kb.gate(done.out.strip()).verdict == ["promote"]
    assert kb.gate(kb.candidate(prompt("Speak French."), "refactor")).verdict[:2] == ["discard", "regression"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("inputs.txt", "\ufeffLabel this\r\n\r\n"),
        ("inputs.csv", "Our questions\n\nQuestion;Note\nLabel this;\n"),
        ("inputs.json", '["Label this"]'),
        ("inputs.jsonl", '{"Input": "Label this"}'),
    ],
)
def test_the_inputs_may_come_from_a_file(kb, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    done = kb.cli("cases", "draft", tmp_path / name, stdin="a\n")
    assert rows_on(kb, done) == [
        {"input": "Label this", "expected": "billing", "scorer": "exact", "author": "person"}
    ]


def test_an_answer_that_nobody_has_read_is_only_a_baseline(kb):
    assert "--yes" in kb.cli("cases", "draft", "-n", 1, stdin="").err
    done = kb.cli("cases", "draft", "--yes", "-n", 1)
    assert rows_on(kb, done) == [
        {"input": INPUTS[0], "scorer": "critic", "recorded_answer": PROSE, "author": "model"}
    ]
