import json

import pytest

from selfrelease.blueprint.case_files import read_cases
from selfrelease.core.errors import InputError
from selfrelease.scoring.assertions import passes
from tests.support.roles import asked, by_role


def only_case(name, text):
    [case] = read_cases(name, text.encode(), {})
    return case


@pytest.mark.parametrize(
    ("cell", "right", "wrong"),
    [
        ("Oslo", "Oslo", "oslo"),
        ("Capital: Oslo", "Capital: Oslo", "Oslo"),
        ("icontains: oslo", "It is OSLO.", "Bergen"),
        ("not-contains:sorry", "Oslo", "sorry, no"),
        ("contains-any:Oslo, Christiania", "Christiania", "Bergen"),
        ("icontains-all:oslo,{{country}}", "Oslo, Norway", "Oslo"),
        ("starts-with:Os", "Oslo", "In Oslo"),
        ("regex:^O.+o$", "Oslo", "Oslo!"),
        ("is-json", '{"city": 1}', "city"),
    ],
)
def test_promptfoo_assertions_in_a_cell(cell, right, wrong):
    case = only_case("a.csv", f'country,code,__expected\nNorway,047,"{cell}"\n')
    assert case.fields["input"] == {"country": "Norway", "code": "047"}
    assert [passes("assert", output, case, spelt=True) for output in (right, wrong)] == [True, False]


def test_the_default_test_of_a_promptfoo_configuration_counts():
    config = """
        defaultTest: {vars: {tone: dry}, assert: [{type: not-contains, value: "!"}]}
        tests: [{description: A greeting, vars: {name: you}, assert: [{type: contains, value: "{{name}}"}]}]
    """
    case = only_case("a.yaml", config)
    assert (case.id[:11], case.fields["input"]) == ("a-greeting-", {"tone": "dry", "name": "you"})
    assert [passes("assert", output, case, spelt=True) for output in ("hi you", "hi you!", "hi")] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("a.csv", "a,__expected\n1,similar(0.8):hello", "similar"),
        ("a.csv", "a,__expected1,__expected2\n1,x,javascript: output.length", "javascript"),
        ("a.csv", "a,__expected\n1,is-sql", "is-sql"),
        ("a.csv", "a,__expected,__prefix\n1,x,y", "__prefix"),
        ("a.yaml", "- {vars: {a: 1}, assert: [{type: equals, value: x}, {type: cost}]}", "cost"),
        ("a.yaml", "- {vars: {a: 1}, assert: [{type: is-json, value: {type: object}}]}", "schema"),
        ("a.yaml", "- {vars: {a: 1}, options: {transform: x}}", "options"),
        ("a.yaml", "- {vars: {a: 'file://a.txt'}}", "file://"),
    ],
)
def test_what_we_lack_is_refused_by_name(name, text, named):
    with pytest.raises(InputError, match=f"{name}:.*{named}.* not supported"):
        only_case(name, text)


def test_an_openai_evals_sample_is_a_conversation_with_any_of_its_ideals(empty, model):
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Yes or no?"}]
    empty.commit({"evals/cases/a.jsonl": json.dumps({"input": turns, "ideal": ["Yes", "ok"]})})
    assert [result["passed"] for result in empty.results().values()] == [True]
    assert model.requests[0].body["messages"] == turns


def test_a_rubric_goes_to_the_critic_and_a_hard_assertion_overrides_it(empty, model):
    rows = "word,__expected1,__expected2\nok,llm-rubric: Kind.,contains:ok\nno,grade:Kind.,contains:no\n"
    empty.commit({"evals/cases/a.csv": rows})
    model.script = by_role(agent="ok", critic={"description": "Kind.", "passed": True, "symptom": "none"})
    assert [result["passed"] for result in empty.results().values()] == [True, False]
    assert len(asked(model, "critic")) == 1
