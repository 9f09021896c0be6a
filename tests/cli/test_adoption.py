import pytest

from tests.support.credentials import all_objects, credential

CASES = "Support questions\n\nQuestion;Answer\nhi;HI\nHO;HO\n"


@pytest.mark.parametrize(("root", "include"), [("/src/", ["src"]), ("/", ["support", "words.py"])])
def test_three_commands_from_an_existing_agent_to_a_verdict(empty, root, include):
    agent = {
        f"{root}support/agent.py": "import words\nanswer = words.change\n",
        f"{root}words.py": "change = str\n",
    }
    empty.commit({**agent, "/cases.csv": CASES, "/README.md": "An agent."})
    started = empty.cli("init", "support", "--entry", "support.agent:answer", "--cases", "cases.csv")
    assert f"include: {include}" in started.err
    empty.write({f"{root}words.py": "change = str.upper\n"})
    branch = empty.cli("propose", "--from-worktree", "-m", "Shout").out.strip()
    done = empty.gate(branch)
    assert (done.verdict, len(done.flips["fixed"]), done.flips["stable_pass"]) == (["promote"], 1, 1)


@pytest.mark.parametrize("has_commits", [True, False])
def test_init_leaves_out_what_lies_beside_the_agent_and_names_it(empty, has_commits):
    if has_commits:
        empty.commit({"/support/agent.py": "answer = str\n", "/README.md": "An agent."})
    private = ["credentials.json", "prod.env", "id_rsa"]
    empty.write({f"/support/{name}": "a private thought" for name in private})
    empty.write(
        {"/support/agent.py": "answer = str.upper\n", "/support/words.py": "", "/README.md": "Edited."}
    )
    empty.write({"/support/prices.csv": "1", "/support/cases.csv": CASES})
    empty.git("add", "support/prices.csv")
    done = empty.cli("init", "--entry", "support.agent:answer", "--cases", "support/cases.csv")
    committed = empty.git("ls-tree", "--name-only", "main:support").split()
    assert (committed, "thought" in all_objects(empty)) == (["agent.py", "prices.csv", "words.py"], False)
    assert [name for name in [*private, *committed] if name not in done.err] == []
    assert [each["passed"] for each in empty.results("main").values()] == [True, True]
    assert "README.md" in empty.git("status", "--porcelain")


@pytest.mark.parametrize("place", ["agent.py:2", "cases.csv:6"])
def test_init_writes_no_object_where_a_file_has_a_credential(empty, place):
    files = {"/agent.py": "answer = str\n", "/cases.csv": CASES}
    files["/" + place[:-2]] += f"'{credential()}';''\n"
    empty.write(files)
    init = ("init", "--entry", "agent:answer", "--cases", "cases.csv")
    assert (f"--not-secret {place}" in empty.cli(*init).complaint, all_objects(empty)) == (True, "")
    assert empty.cli(*init, "--not-secret", place).code == 0


def test_a_bad_case_file_leaves_nothing_behind(empty):
    empty.commit({"/agent.py": "answer = str", "/cases.csv": "a,b\n1,2\n"})
    assert "no header row" in empty.cli("init", "--entry", "agent:answer", "--cases", "cases.csv").complaint
    assert (empty.git("status", "--porcelain"), empty.git("rev-list", "--count", "main")) == ("", "1")
