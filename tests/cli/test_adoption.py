import pytest

from tests.support.credentials import all_objects, credential
from tests.support.made_up import token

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
    assert (committed, "thought" in all_objects(empty)) == (
        ["agent.py", "cases.csv", "prices.csv", "words.py"],
        False,
    )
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


def test_init_leaves_the_cases_in_place_and_lists_the_sealed_ids(empty):
    rows = "id,question,answer\n" + "".join(f"c{n},q{n},Q{n}\n" for n in range(10))
    empty.commit({"/agent.py": "answer = str.upper\n", "/qa/rows.csv": rows})
    done = empty.cli("init", "demo", "--entry", "agent:answer", "--cases", "qa/rows.csv", "--holdout", 0.3)
    sealed = empty.path("evals/holdout/ids.txt").read_text().split()
    assert (len(sealed), sorted([*sealed, *empty.results()])) == (3, [f"c{n}" for n in range(10)])
    assert (empty.path("/qa/rows.csv").read_text(), empty.path("evals/cases").exists()) == (rows, False)
    assert ("Tried the case" in done.err, "Still missing" in done.err) == (True, False)


def test_init_lists_the_variables_that_the_agent_reads_and_shows_a_service_for_a_secret(empty):
    source = """
        import os
        def answer(text):
            return [os.environ["REGION"], os.getenv("SEARCH_URL"), os.getenv("SEARCH_KEY"), os.getenv("X")]
    """
    empty.commit({"/agent.py": source, "/cases.csv": CASES, "/.gitignore": ".env"})
    empty.write(
        {"/.env": f"REGION=north\nSEARCH_URL=https://search.invalid\nSEARCH_KEY={token('a')}\nOTHER=1\n"}
    )
    done = empty.cli("init", "demo", "--entry", "agent:answer", "--cases", "cases.csv")
    lines = 'search: {url: "https://search.invalid", url_env: SEARCH_URL, key_env: SEARCH_KEY, live: true}'
    assert ("env: ['REGION', 'SEARCH_URL']" in done.err, lines in done.err) == (True, True)
    empty.commit({"/selfrelease.yaml": f"services: {{{lines}}}"})
    assert empty.cli("doctor").code == 0
    empty.commit({"/agent.py": "import os\nanswer = lambda text: os.getenv('OTHER')"})
    assert "env: [REGION, SEARCH_URL, OTHER]" in " ".join(empty.cli("doctor").out.split())


@pytest.mark.parametrize(
    ("source", "mend"),
    [
        ("import no_such_package", "dependencies: FILE"),
        ("import os; os.environ['REG' + 'ION']", "env: [REGION]"),
        ("import urllib.request as u; u.urlopen('http://localhost:1')", "companions:"),
        ("import urllib.request as u; u.urlopen('https://search.invalid')", '{url: "https://search.invalid"'),
        ("open('notes.txt')", "`workdir`"),
    ],
)
def test_init_and_doctor_try_a_case_and_name_the_line_that_mends_it(empty, source, mend):
    empty.commit({"/agent.py": f"def answer(text):\n    {source}\n", "/cases.csv": CASES})
    started, examined = (
        empty.cli("init", "--entry", "agent:answer", "--cases", "cases.csv"),
        empty.cli("doctor"),
    )
    assert (started.code, examined.code) == (0, 1)
    assert [mend in " ".join(text.split()) for text in (started.err, examined.out)] == [True, True]


def test_init_adopts_a_program(empty):
    empty.commit(
        {"/bin/agent.py": "print(open('words.txt').read())", "/words.txt": "HI", "/cases.csv": CASES}
    )
    done = empty.cli("init", "--command", "python bin/agent.py", "--cases", "cases.csv")
    assert "include: ['bin', 'words.txt']" in done.err
    assert [each["passed"] for each in empty.results().values()] == [True, False]


def test_a_bad_case_file_leaves_nothing_behind(empty):
    empty.commit({"/agent.py": "answer = str", "/cases.csv": "a,b\n1,2\n"})
    assert "no header row" in empty.cli("init", "--entry", "agent:answer", "--cases", "cases.csv").complaint
    assert (empty.git("status", "--porcelain"), empty.git("rev-list", "--count", "main")) == ("", "1")
