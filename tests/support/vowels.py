"""A scripted model that writes count_vowels."""

import json

from tests.support.roles import ACCEPT, asserting, fenced

RIGHT = "def count_vowels(text: str) -> int:\n    return sum(letter in 'aeiou' for letter in text.lower())"
WRONG = RIGHT.replace(".lower()", "")
SCRIPTS = {
    "requirement": {"signature": "def count_vowels(text: str) -> int", "behaviour": "Counts a, e, i, o, u."},
    "tester": asserting("count_vowels('') == 0", "count_vowels('sky') == 0"),
    "coder": fenced(RIGHT),
    "intermediate": ACCEPT,
    "unit_tester": fenced("with pytest.raises(AttributeError):\n    count_vowels(None)"),
    "final": ACCEPT,
}
# With no example, some test has to expect more than 0.
WITHOUT_EXAMPLES = {**SCRIPTS, "tester": asserting("count_vowels('sky') == 0", "count_vowels('oak') == 2")}


def on_branch(kb, path):
    return kb.git("show", f"rc/count-vowels:blueprints/demo/{path}")


def cases_on_branch(kb):
    rows = map(json.loads, on_branch(kb, "evals/cases/count_vowels.jsonl").splitlines())
    return {row["args"][0]: (row.get("expected", row.get("raises")), row["author"]) for row in rows}
