import shutil

import pytest

from tests.support.agents import code
from tests.support.grading import has
from tests.support.machine import lacking

ECHO = code("answer = lambda given: given['say']")


def python(source, **more):
    return {"type": "python", "value": source, **more}


def javascript(source, **more):
    return {"type": "javascript", "value": source, **more}


def weighed(*assertions):
    return {"type": "assert-set", "threshold": 0.6, "assert": assertions}


def saying(name, *assertions):
    return {"id": name, "vars": {"say": '{"n": 3}', "limit": 5}, "assert": assertions}


def results_of(kb, assertions, settings=""):
    cases = [saying(str(number), each) for number, each in enumerate(assertions)]
    kb.commit({**ECHO, "evals/cases/a.jsonl": cases, "evals/gate.yaml": settings})
    return list(kb.results().values())


PYTHON = [
    (python("json.loads(output)['n'] < context['vars']['limit']"), True),
    (python("import re\nreturn len(re.findall('n', output)) == {{limit}}"), False),
    (python("context['config']['n'] / 10", config={"n": 3}, threshold=0.3), True),
    (python("0.2", threshold=0.3), False),
    (python("{'pass': True, 'score': 0.2, 'reason': 'thin'}", threshold=0.3), False),
    (python("False", type="not-python"), True),
    (weighed(python("output.count('n')", type="not-python"), has("n")), False),
    (weighed(python("output.count('x')", type="not-python"), has("n")), True),
    (weighed(python("len(output)"), has("x")), False),
    (python("1 / 0", type="not-python"), False),
    (python("'no'", type="not-python"), False),
    (python("output ===", type="not-python"), None),
]
JAVASCRIPT = [
    (javascript("console.log(output) ?? JSON.parse(output).n < context.vars.limit;"), True),
    (javascript("const n = JSON.parse(output).n; n > 5"), False),
    (javascript("const n = 0.1;\nreturn Promise.resolve({pass: true, score: n, reason: ''});"), True),
    (javascript("output.no.more", type="not-javascript"), False),
    (javascript("output ===", type="not-javascript"), None),
    ({"type": "equals", "value": 3, "transform": "JSON.parse(output).n"}, True),
    (has("x", type="not-contains", transform="JSON.parse(output).missing"), False),
]


@pytest.mark.parametrize(
    ("program", "table"), [("python3", PYTHON), ("node", JAVASCRIPT)], ids=["python", "node"]
)
def test_code_passes_fails_or_leaves_its_case_unscored(empty, program, table):
    if not shutil.which(program):
        lacking(f"{program} is not installed")
    results = results_of(empty, [assertion for assertion, _ in table])
    assert [each["passed"] for each in results] == [passed for _, passed in table]


def test_code_that_never_ends_is_unscored_and_code_cannot_read_the_checkout(empty):
    opens = python(f"bool(open({str(empty.path('/.git/HEAD'))!r}))")
    endless, curious = results_of(empty, [python("while True:\n    pass"), opens], "timeout: 1")
    assert (endless["passed"], curious["passed"]) == (None, False)


def test_a_case_with_code_is_added_only_with_approval_and_judges_from_then_on(empty):
    empty.commit({**ECHO, "evals/cases/a.jsonl": [saying("text", has("n"))]})
    in_a_set = {"type": "assert-set", "assert": [python("'3' in output")]}
    branch = empty.candidate({"evals/cases/b.jsonl": [saying("code", in_a_set)]}, "refactor")
    held = empty.gate(branch)
    assert (held.verdict, held.json["usage"]["runs"]) == (["hold", "needs-approval"], 0)
    assert empty.gate(branch, "--approve", empty.tip(branch)).verdict == ["promote"]

    broken = empty.gate(empty.candidate(code("answer = lambda given: 'n'"), "refactor", "broken"))
    assert (broken.verdict, broken.flips["regressed"]) == (["discard", "regression"], ["code"])
