import re

from tests.support.agents import code
from tests.support.grading import has
from tests.support.roles import asked, by_role

ECHO = code("answer = str")


def rubric(words="Polite.", **more):
    return {"type": "llm-rubric", "value": words, **more}


def critic(request):
    """It passes an answer that holds a number, with that number as its score where one is asked for."""
    found = re.search(r"answer: \"(0\.\d)?", request.last.rpartition("The agent's")[2])[1]
    finding = {"description": "Seen.", "passed": bool(found), "symptom": "none"}
    return finding | ({"score": float(found or 0)} if '"score"' in request.system else {})


def test_the_critics_score_counts_at_every_threshold(empty, model):
    table = [
        ("0.2", {"assert": [rubric()]}, True),
        ("0.6", {"assert": [rubric(threshold=0.7)]}, False),
        ("0.7", {"assert": [rubric(threshold=0.7)]}, True),
        ("0.4", {"assert": [rubric(), has("0")], "threshold": 0.75}, False),
        (
            "0.5",
            {"assert": [{"type": "assert-set", "assert": [rubric()]}, has("0")], "threshold": 0.75},
            True,
        ),
        ("0.9", {"assert": [rubric(type="not-llm-rubric")]}, False),
        ("0.8", {"assert": [rubric()], "expected": "other"}, False),
        ("0.3", {"assert": [rubric()], "scorer": "critic"}, True),
        ("rude", {"assert": [{"type": "factuality", "value": "Oslo is the capital."}]}, False),
    ]
    model.script = by_role(critic=critic)
    empty.commit({**ECHO, "evals/cases/a.jsonl": [{"input": say, **fields} for say, fields, _ in table]})
    assert [each["passed"] for each in empty.results().values()] == [passed for *_, passed in table]
    assert (
        sum("contradicts this" in each.last and "Oslo" in each.last for each in asked(model, "critic")) == 1
    )


def test_a_critic_that_gives_no_score_leaves_a_case_with_a_threshold_unscored(empty, model):
    model.script = by_role(critic={"description": "Fine.", "passed": True, "symptom": "none"})
    empty.commit({**ECHO, "evals/cases/a.jsonl": [{"input": "hi", "assert": [rubric(threshold=0.7)]}]})
    assert [each["passed"] for each in empty.results().values()] == [None]


def test_a_lower_score_is_a_regression_that_the_critic_confirms_anew(empty, model):
    model.script = by_role(critic=critic)
    case = {"input": "0.9", "assert": [rubric(threshold=0.7)]}
    empty.commit({**ECHO, "evals/cases/a.jsonl": [case]})
    gated = empty.gate(empty.candidate(code("answer = lambda text: '0.6'"), "refactor"))
    assert gated.verdict == ["discard", "regression"]
    assert sum('"0.6"' in each.last for each in asked(model, "critic")) > 2
