import json
from collections import Counter

import pytest

from tests.support.knowledge_base import DOUBLE, jsonl
from tests.support.scripted_model import error

SEALED = [
    {"id": name, "function": "double", "args": [n], "expected": 2 * n}
    for name, n in (("zero", -4321), ("two", -8765), ("large", 9999))
]


def test_each_release_is_scored_once_against_the_one_before(kb):
    kb.commit({"evals/holdout/sealed.jsonl": SEALED})
    first = kb.cli("holdout", "--json").json
    assert (first["passed"], first["cases"], first["previous"], first["looks"]) == (1, 3, None, 1)
    kb.gate(kb.candidate({"functions/double.py": DOUBLE}))

    second = kb.cli("holdout").out
    assert "Holdout at demo/v1: 3 of 3 pass" in second
    assert "+67 points" in second
    assert "looked at 2 times" in second
    assert (
        kb.git("log", "-1", "--format=%s", "selfrelease/audit")
        == "Holdout demo at demo/v1: 3 of 3 cases pass"
    )
    assert "4321" not in second + json.dumps(json.loads(kb.record("holdout.json"))["results"])

    kb.commit({"/README.md": "Not part of the agent."})
    refs, again = kb.refs(), kb.cli("holdout", "--json").json
    assert (again["new"], again["looks"], again["usage"]["runs"], kb.refs()) == (False, 2, 0, refs)
    assert again["change"]["wins"] == 2


def test_an_outage_is_neither_a_score_nor_a_look(empty, model):
    empty.commit({"prompts/system.md": "Hi", "evals/holdout/a.jsonl": [{"input": "a", "expected": "ok"}]})
    model.script = lambda request: error(401)
    assert empty.cli("holdout").code == 3
    model.script = lambda request: "ok"
    assert empty.cli("holdout", "--json").json["looks"] == 1


def test_no_sealed_cases(kb):
    assert "evals/holdout/" in kb.cli("holdout").complaint


def test_doctor_reports_a_case_in_both_sets(empty):
    cases = {"cases": "Where is it?", "holdout": " where  is it? "}
    empty.commit(
        {
            f"evals/{folder}/a.jsonl": [{"id": folder, "input": text, "expected": 1}]
            for folder, text in cases.items()
        }
    )
    done = empty.cli("doctor")
    assert done.code == 1
    assert "not sealed: blueprints/demo/evals/holdout/a.jsonl:1" in done.out


@pytest.mark.parametrize("name", ["cases.csv", "cases.jsonl"])
def test_init_seals_each_answer_in_proportion(empty, name):
    rows = [{"Question": f"{n}; or, so", "Answer": str(n % 2)} for n in range(20)]
    table = "Title\nQuestion\tAnswer\n" + "".join("\t".join(row.values()) + "\n" for row in rows)
    empty.commit(
        {
            "/agent.py": "def answer(text):\n    return '0'",
            f"/{name}": table if "csv" in name else jsonl(rows),
        }
    )
    started = empty.cli("init", "demo", "--entry", "agent:answer", "--cases", name, "--holdout", "0.3")
    assert "Sealed 6 more cases" in started.err
    assert Counter(case["passed"] for case in empty.results().values()) == {True: 7, False: 7}
    sealed = empty.cli("holdout", "--json").json
    assert (sealed["passed"], sealed["cases"], sealed["overlap"]) == (3, 6, 0)


def test_a_sealed_case_that_is_also_a_development_case_is_not_scored(kb):
    sealed = [{"id": f"s{n}", "function": "double", "args": [n], "expected": 2 * n} for n in (2, -7)]
    kb.commit({"evals/holdout/a.jsonl": sealed})
    score = kb.cli("holdout", "--json").json
    assert (score["passed"], score["cases"], score["overlap"]) == (0, 1, 1)
