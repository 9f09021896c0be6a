import pytest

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


def test_a_bad_case_file_leaves_nothing_behind(empty):
    empty.commit({"/agent.py": "answer = str", "/cases.csv": "a,b\n1,2\n"})
    assert "no header row" in empty.cli("init", "--entry", "agent:answer", "--cases", "cases.csv").complaint
    assert (empty.git("status", "--porcelain"), empty.git("rev-list", "--count", "main")) == ("", "1")
