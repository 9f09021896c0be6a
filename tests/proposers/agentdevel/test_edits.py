import json
from collections import Counter

import pytest

from tests.support.improving import FINDING, MENDED, UNSIGNED, engine, finish, proposed, rewrite, rewriting
from tests.support.roles import asked
from tests.support.scripted_model import call, completion, in_turn, tool_call, tool_calls

COLOURS = ("red", "green", "blue")
ADD_EXAMPLES = tool_calls(call("add_examples"), finish())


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
    model.script = engine(ADD_EXAMPLES, agent=learns_from_examples)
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

    model.script = engine(ADD_EXAMPLES, agent=learns_from_examples, critic=critic, diagnoser="No.")
    assert set(chatty.gate(proposed(chatty)).json["intent"]["targets"]["symptoms"]) == {
        "wrong_sign",
        "chatter",
    }


def test_a_parameter_is_set_but_never_the_model(chatty, model):
    edits = [("small", "large"), ("large", "small"), ("0}", "0, max_tokens: 5}")]
    first, *rest = (call("edit", path="blueprint.yaml", old=old, new=new) for old, new in edits)
    model.script = engine(in_turn(tool_calls(first, finish()), tool_calls(*rest, finish())), agent="Hm.")
    spec = chatty.git("show", f"{proposed(chatty)}:blueprints/demo/blueprint.yaml")
    assert "It changes `model`" in asked(model, "synthesizer")[1].last
    assert spec == "# Pinned.\nmodel: small\nparameters: {temperature: 0, max_tokens: 5}"


def test_scope_limits_what_is_offered_and_what_is_taken(chatty, model):
    model.script = engine(
        in_turn(rewrite("x", "notes.md"), rewrite("One word.", "prompts/system.md")), agent="Hm."
    )
    assert changed(chatty, proposed(chatty, "--scope", "prompts/*.md")) == [
        "blueprints/demo/prompts/system.md"
    ]
    assert "add_examples" not in asked(model, "synthesizer")[0].text
    assert (
        "no file that may be changed within --scope" in chatty.cli("propose", "--scope", "evals/*").complaint
    )


def test_two_patches_a_large_new_file_and_a_rename_make_one_candidate(agent, model):
    source = ("from old_name import FACTOR\n" + UNSIGNED.replace("* 2", "* FACTOR")).replace("\n", "\r\n")
    agent.write({"/src/agent.py": source.encode(), "/src/old_name.py": "FACTOR = 2\n", "agent.py": None})
    for path in ("/src/agent.py", "/src/old_name.py"):
        agent.path(path).chmod(0o755)
    agent.commit({"evals/gate.yaml": "include: [src]\npythonpath: [src]"})
    table = "".join(f"ROW_{number} = {number}\n" for number in range(800))
    edits = [
        call("edit", path="../../src/agent.py", old="abs(", new="("),
        call(
            "edit",
            path="src/agent.py",
            old="old_name import FACTOR\n",
            new="factor import FACTOR\nimport table\n",
        ),
        call("write", path="../../src/table.py", content=table),
        call("move", path="../../src/old_name.py", to="../../src/factor.py"),
    ]
    ambiguous = tool_calls(call("edit", path="../../src/agent.py", old="(", new="["), finish())
    model.script = engine(in_turn(ambiguous, tool_calls(*edits, finish())))
    assert agent.gate(proposed(agent)).verdict == ["promote"]
    assert "occurs 5 times" in asked(model, "synthesizer")[-1].results[0]
    files = [line.split()[::3] for line in agent.git("ls-tree", "main", "src/").splitlines()]
    assert files == [["100755", "src/agent.py"], ["100755", "src/factor.py"], ["100644", "src/table.py"]]
    assert (
        agent.path("/src/agent.py").read_bytes().startswith(b"from factor import FACTOR\r\nimport table\r\n")
    )
    assert (len(table) > 10_000, agent.path("/src/table.py").read_text()) == (True, table)


def test_a_file_goes_only_where_the_gate_can_test_it(agent, model):
    paths = [
        "evals/scorers.py",
        "EVALS/x.py",
        "intents/x.yaml",
        "../other/a.py",
        "../../x.py",
        "../../../x.py",
    ]
    paths += ["requirements.txt", "conftest.py", "agent.py/x", ".git/x", "/etc/x", "", "a\nb"]
    attempts = [call("write", path=path, content="x = 1") for path in paths]
    attempts += [
        call("move", path="agent.py", to="evals/a.py"),
        call("move", path="evals/cases/n.jsonl", to=""),
    ]
    model.script = engine(in_turn(tool_calls(*attempts), rewrite(MENDED)))
    assert changed(agent, proposed(agent)) == ["blueprints/demo/agent.py"]
    assert [each[:6] for each in asked(model, "synthesizer")[1].results] == ["Error:"] * len(attempts)


def test_the_edits_can_be_tried_on_cases(agent, model):
    agent.commit({"evals/gate.yaml": "unseen_share: 0"})
    trying = call("try_cases", ids=["n-1", "n1"])
    mending = call("write", path="agent.py", content=MENDED)
    model.script = engine(in_turn(tool_calls(trying, mending, trying), tool_calls(finish())))
    proposed(agent)
    before, _, after = asked(model, "synthesizer")[1].results
    assert (before, after) == ('FAIL n-1: "2"\nPASS n1: "2"', 'PASS n-1: "-2"\nPASS n1: "2"')


@pytest.mark.parametrize(
    "reply",
    [
        completion("length", tool_calls=[call("write", path="agent.py", content=MENDED), finish()]),
        rewrite("def answer(:"),
        rewrite(UNSIGNED),
        tool_call("read", path="agent.py"),
        "Sorry",
    ],
    ids=["cut off", "syntax", "no change", "never finishes", "no tool"],
)
def test_a_broken_reply_never_becomes_a_candidate(agent, model, reply):
    model.script = engine(reply)
    before, done = agent.refs(), agent.cli("propose")
    assert (done.code, done.out, agent.refs()) == (1, "", before)
    assert ("The transcript is in" in done.err, len(asked(model, "synthesizer")) <= 7) == (True, True)


def test_with_nothing_failing_no_call_is_made(agent, model):
    agent.commit({"agent.py": MENDED})
    model.script = engine(rewriting(MENDED))
    done = agent.cli("propose")
    assert (done.code, model.requests) == (1, [])
    assert "Nothing fails" in done.err
