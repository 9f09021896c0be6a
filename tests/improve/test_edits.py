import json
from collections import Counter

import pytest

from selfrelease.improve.soundness import check_file
from tests.support.improving import FINDING, MENDED, UNSIGNED, engine, plan, proposed, rewriting, synthesizer
from tests.support.roles import asked, fenced
from tests.support.scripted_model import completion

COLOURS = ("red", "green", "blue")


def changed(kb, branch):
    return [path for path in kb.git("diff", "--name-only", "main", branch).split() if "/intents/" not in path]


@pytest.fixture
def chatty(empty, model):
    cases = [
        {"input": f"thing number {n} is {COLOURS[n % 3]}", "expected": COLOURS[n % 3]} for n in range(32)
    ]
    spec = "# Pinned.\nmodel: small\nparameters: {temperature: 0}\n"
    empty.commit(
        {"blueprint.yaml": spec, "prompts/system.md": "Name the colour.", "evals/cases/a.jsonl": cases}
    )
    return empty


def learns_from_examples(request):
    colour = request.last.split()[-1]
    return colour if len(request.body["messages"]) > 2 else f"It is {colour}."


def test_examples_are_balanced_and_do_not_count_as_fixes(chatty, model):
    model.script = engine(plan("add examples"), agent=learns_from_examples)
    done = chatty.gate(proposed(chatty))
    turns = [json.loads(line) for line in chatty.path("prompts/examples.jsonl").read_text().splitlines()]
    assert Counter(turn["output"] for turn in turns) == dict.fromkeys(COLOURS, 3)
    assert (done.verdict, len(done.flips["memorised"])) == (["promote"], 9)
    assert not set(done.flips["memorised"]) & set(done.flips["fixed"])
    assert done.flips["unseen"] == {"cases": 8, "main": 0, "candidate": 8}
    assert done.json["intent"]["targets"]["symptoms"] == ["wrong_sign"]
    assert chatty.git("log", "-1", "--format=%s") == "Release demo v1: Add 9 example turns"


def test_examples_target_the_symptoms_of_the_cases_that_they_show(chatty, model):
    def critic(request):
        return {**FINDING, "symptom": "wrong sign" if "red" in request.last.split('"') else "chatter"}

    model.script = engine(plan("add examples"), agent=learns_from_examples, critic=critic, diagnoser="No.")
    assert set(chatty.gate(proposed(chatty)).json["intent"]["targets"]["symptoms"]) == {
        "wrong_sign",
        "chatter",
    }


def test_a_parameter_is_set_but_never_the_model(chatty, model):
    replies = [
        {"name": "model", "value": "large"},
        {"name": "max_tokens", "value": "-1"},
        {"name": "max_tokens", "value": "5"},
    ]
    model.script = engine(synthesizer([plan("set a parameter")], replies), agent="Hm.")
    spec = chatty.git("show", f"{proposed(chatty)}:blueprints/demo/blueprint.yaml")
    assert "rc/set-max-tokens-to-5" in chatty.refs()
    assert spec == "# Pinned.\nmodel: small\nparameters:\n  temperature: 0\n  max_tokens: 5"


def test_scope_limits_what_is_offered_and_what_is_taken(chatty, model):
    plans = [plan("add examples"), plan("rewrite prompts/system.md")]
    model.script = engine(synthesizer(plans, [{"text": "One word."}]), agent="Hm.")
    assert changed(chatty, proposed(chatty, "--scope", "prompts/*.md")) == [
        "blueprints/demo/prompts/system.md"
    ]
    assert "add examples" not in asked(model, "synthesizer")[0].text
    assert (
        "no file that may be changed within --scope" in chatty.cli("propose", "--scope", "evals/*").complaint
    )


def test_an_included_file_is_patched_where_it_is_and_stays_executable(agent, model):
    agent.write({"/src/agent.py": UNSIGNED + "\n" * 8, "agent.py": None})
    agent.path("/src/agent.py").chmod(0o755)
    agent.commit({"evals/gate.yaml": "include: [src]\npythonpath: [src]"})
    patches = [{"search": "(", "replace": "["}, {"search": "abs(", "replace": "("}]
    model.script = engine(synthesizer([plan("patch ../../src/agent.py")], patches))
    assert agent.gate(proposed(agent)).verdict == ["promote"]
    assert "occurs 5 times" in asked(model, "synthesizer")[-1].last
    assert agent.git("ls-tree", "main", "src/agent.py").startswith("100755")


@pytest.mark.parametrize(
    "path",
    [
        "evals/scorers.py",
        "EVALS/x.py",
        "../other/a.py",
        "../../x.py",
        "requirements.txt",
        "blueprint.yml",
        "conftest.py",
        "agent.py",
    ],
)
def test_a_new_file_goes_only_where_the_gate_can_test_it(agent, model, path):
    replies = [{"path": path}, {"path": "helper.py"}, fenced(MENDED), fenced("from helper import answer")]
    model.script = engine(synthesizer([plan("create a file", "rewrite agent.py")], replies))
    assert changed(agent, proposed(agent)) == ["blueprints/demo/agent.py", "blueprints/demo/helper.py"]
    assert "cannot be created" in asked(model, "synthesizer")[2].last


@pytest.mark.parametrize(
    "reply",
    [
        completion("length", content=fenced(MENDED)),
        f"```python\n{MENDED}",
        f"<think>\n{fenced(MENDED)}",
        fenced("def answer(:"),
        fenced(UNSIGNED),
        "Sorry",
    ],
)
def test_a_broken_reply_never_becomes_a_candidate(agent, model, reply):
    model.script = engine(synthesizer([plan("rewrite agent.py")], [reply]))
    before, done = agent.refs(), agent.cli("propose")
    assert (done.code, done.out, agent.refs()) == (1, "", before)
    assert "The transcript is in" in done.err


def test_with_nothing_failing_no_call_is_made(agent, model):
    agent.commit({"agent.py": MENDED})
    model.script = engine(rewriting(MENDED))
    done = agent.cli("propose")
    assert (done.code, model.requests) == (1, [])
    assert "Nothing fails" in done.err


@pytest.mark.parametrize(
    ("path", "old", "new", "problem"),
    [
        ("p.md", "Answer {question}.", "Answer briefly.", "drops the template variable `question`"),
        ("p.md", "Hi {{ user.name }}", "Hello", "`user.name`"),
        ("p.txt", "Hi $name, ${day}", "Hello $name", "`day`"),
        ("p.md", "Answer {question}.", "Answer {question} as {style}.", "nothing fills in"),
        ("p.md", "Answer {question}.", 'Answer {question} as {"a": 1}.', "each literal brace twice"),
        ("p.md", "Answer.", "Answer.\n```json\n{", "fence open"),
        ("p.md", "Answer.", "<think>hm</think> Answer!", "<think>"),
        ("a.py", 'P = "Answer {question} now"', 'P = "Answer now"', "`question`"),
        ("a.py", 'create(model="small")', 'create(model="large")', "model or the endpoint"),
        (
            "a.py",
            'MODEL = os.getenv("M", "small")',
            'MODEL = os.getenv("M", "large")',
            "model or the endpoint",
        ),
        ("a.js", "new OpenAI()", "new OpenAI({baseURL: 'http://127.0.0.1:9'})", "model or the endpoint"),
        ("t.json", "{}", "{", "would not parse"),
    ],
)
def test_an_unsound_edit_is_refused(path, old, new, problem):
    with pytest.raises(ValueError, match=problem):
        check_file(path, old, new)


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("p.md", "Answer {question}.", 'Answer {question} as {{"a": 1}}.'),
        ("p.md", "It costs $5.", 'Reply as {"price": 5}.'),
        ("a.py", 'create(model="small", temperature=1)', "create(model='small', temperature=0)"),
        ("a.py", 'print(f"got {value} here")', "pass"),
    ],
)
def test_a_sound_edit_is_taken(path, old, new):
    assert check_file(path, old, new) is None
