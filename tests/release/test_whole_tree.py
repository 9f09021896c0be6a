"""An agent that lives outside its blueprint's folder is tested on all of its repository."""

import pytest

from tests.support.agents import ASK

AGENT = """
def answer(text):
    try: prompt = open("prompts/system.md").read()
    except OSError: prompt = "ok"
    return ask(text, prompt)
"""
ROWS = "id,input,expected\na,one,ok\nb,two,ok\n"
SETTINGS = "include: [src]\npythonpath: [src]\n"
IN_PLACE = SETTINGS + "cases: [evals/cases.csv]\n"
AS_THE_FIRST_RELEASE_ADOPTED_IT = {"evals/gate.yaml": SETTINGS, "evals/cases/cases.csv": ROWS}
BROKEN = ["discard", "regression"]


@pytest.fixture
def shop(empty, model):
    model.script = lambda request: request.system
    files = {"/src/shop/agent.py": ASK + AGENT, "/prompts/system.md": "ok", "/README.md": "A shop."}
    empty.commit(
        {
            **files,
            "/evals/cases.csv": ROWS,
            "blueprint.yaml": "entry: shop.agent:answer",
            "evals/gate.yaml": IN_PLACE,
        }
    )
    return empty


def change(kb, files, name="change"):
    return kb.candidate(files, "refactor", name)


@pytest.mark.parametrize("files", [{}, AS_THE_FIRST_RELEASE_ADOPTED_IT])
def test_a_broken_prompt_at_the_root_is_discarded(shop, files):
    if files:
        shop.commit(files)
    assert shop.gate(shop.pull_request({"/prompts/system.md": "no"}), "--check").verdict == BROKEN


def test_an_idle_change_is_tested_for_free_and_makes_no_version(shop, model):
    shop.results()
    branch = shop.pull_request({"/README.md": "The shop."})
    assert shop.gate(branch).verdict == ["hold", "needs-approval"]
    done = shop.gate(branch, "--approve", shop.tip(branch))
    assert (done.verdict, done.flips["stable_pass"], len(model.requests)) == (["promote"], 2, 2)
    assert (done.json["releases"], done.json["warnings"], shop.cli("verify").code) == ([], [], 0)


def test_a_change_that_alters_a_request_makes_a_version_that_can_be_rolled_back(shop):
    shop.gate(change(shop, {"/src/shop/more.py": ""}))
    branch = shop.pull_request({"/prompts/system.md": "ok\n"})
    assert shop.gate(branch, "--approve", shop.tip(branch)).json["releases"] == ["demo/v2"]
    assert shop.cli("rollback", "--to", "demo/v1").code == 0
    assert (shop.path("/prompts/system.md").read_text(), shop.cli("verify").code) == ("ok", 0)


def test_run_sees_an_uncommitted_edit_to_any_tracked_file(shop):
    shop.write({"/prompts/system.md": "no"})
    assert [each["output"] for each in shop.results().values()] == ["no", "no"]


def test_the_agent_sees_all_but_what_judges(shop):
    listing = "import glob\nanswer = lambda _: sorted(glob.glob('**/*.*', recursive=True))"
    other = {"/blueprints/other/evals/gate.yaml": "cases: [qa/more.jsonl]", "/qa/more.jsonl": [{"input": 1}]}
    shop.commit(
        {"/src/shop/agent.py": listing, "/backup.csv": ROWS, "intents/old.yaml": "kind: fix", **other}
    )
    seen = ["README.md", "blueprints/demo/blueprint.yaml", "prompts/system.md", "src/shop/agent.py"]
    assert shop.results("--blueprint", "demo")["a"]["output"] == seen


def test_an_edit_to_the_teams_case_file_counts_and_is_guarded(shop):
    added = shop.gate(change(shop, {"/evals/cases.csv": ROWS + "c,three,ok\n"}))
    assert (added.verdict, added.flips["cases"]) == (["promote"], 3)
    softened = {"/evals/cases.csv": ROWS.replace("ok", "no"), "/src/shop/agent.py": "answer = lambda _: 'no'"}
    assert shop.gate(change(shop, softened, "soften")).verdict == ["hold", "needs-approval"]
    assert (shop.cli("rollback").code, shop.path("/evals/cases.csv").read_text()) == (0, ROWS)


def test_an_edit_to_the_original_of_copied_cases_is_not_passed_in_silence(shop):
    shop.commit(AS_THE_FIRST_RELEASE_ADOPTED_IT)
    done = shop.gate(shop.pull_request({"/evals/cases.csv": ROWS + "c,three,ok\n"}), "--check")
    assert (done.verdict, "`cases`" in done.json["reasons"][0]["message"]) == (
        ["hold", "needs-approval"],
        True,
    )


def test_sealed_rows_stay_in_the_file_and_only_holdout_runs_them(shop, model):
    shop.commit({"evals/holdout/ids.txt": "b\r\n\r\n"})
    assert (list(shop.results()), shop.cli("holdout").code) == (["a"], 0)
    assert [request.last for request in model.requests] == ["one", "two"]
    edited = change(shop, {"/evals/cases.csv": ROWS.replace("two,ok", "two,no")})
    assert shop.gate(edited).verdict == ["hold", "needs-approval"]


def test_a_setting_belongs_to_the_version(shop, model):
    spec = "entry: shop.agent:answer\nenvironment: {MODEL: %s, DEBUG: true}"
    model.script = lambda request: "ok" if request.body["model"] == "big" else "no"
    source = "answer = lambda text: os.environ['DEBUG'] == 'true' and ask(text, model=os.environ['MODEL'])"
    shop.commit({"blueprint.yaml": spec % "big", "/src/shop/agent.py": ASK + source})
    assert shop.gate(change(shop, {"blueprint.yaml": spec % "small"})).verdict == BROKEN


@pytest.mark.parametrize(
    ("files", "verdict"),
    [
        ({"/.env": "MODEL=small\n"}, BROKEN),
        ({"/.env": None}, BROKEN),
        ({"/.env": "# The model.\nMODEL=big\nOTHER=1\n", "/.env.example": "OPENAI_API_KEY=\n"}, ["promote"]),
        ({"/.env": "MODEL=big\nANTHROPIC_BASE_URL=http://127.0.0.1:1\n"}, ["hold", "untested"]),
        ({"/.env.production": "MODEL=small\n"}, ["hold", "untested"]),
    ],
)
def test_a_change_to_a_committed_dotenv_is_tested_or_held(shop, files, verdict):
    source = "answer = lambda text: 'ok' if os.environ['MODEL'] == 'big' else 'no'"
    shop.commit(
        {
            "/.env": "MODEL=big\n",
            "/src/shop/agent.py": ASK + source,
            "evals/gate.yaml": IN_PLACE + "env: [MODEL]",
        }
    )
    assert shop.gate(shop.pull_request(files), "--check").verdict == verdict


@pytest.mark.parametrize("module", ["email", "json"])
def test_a_new_module_that_hides_one_of_pythons_breaks_the_agent_as_it_would_outside(shop, module):
    assert shop.gate(change(shop, {f"/src/{module}.py": "def send(): ..."})).verdict[0] == "discard"


def test_workdir_is_where_the_agent_starts(shop):
    shop.commit(
        {"blueprint.yaml": "entry: shop.agent:answer\nworkdir: src", "/src/prompts/system.md": "from src"}
    )
    assert shop.results()["a"]["output"] == "from src"


def test_a_name_that_is_set_nowhere_is_reported_before_anything_runs(shop):
    shop.commit({"evals/gate.yaml": IN_PLACE + "env: [REGION]"})
    assert "REGION, which is set neither" in shop.cli("run").err.splitlines()[0]


def test_a_dependency_file_holds_only_if_it_is_of_the_agents_language(shop):
    assert shop.gate(shop.pull_request({"/package.json": "{}"}), "--check").verdict == ["promote"]
    assert shop.gate(shop.pull_request({"/requirements.txt": "a"}), "--check").verdict == ["hold", "untested"]


def test_async_tests_run_as_the_repositorys_settings_say(kb):
    test = "async def test_it():\n    assert True\n"
    kb.commit(
        {"evals/tests/test_a.py": test, "/pyproject.toml": '[tool.pytest.ini_options]\nasyncio_mode = "auto"'}
    )
    assert kb.results()["test_a.py::test_it"]["passed"]


def test_a_pool_of_processes_works_or_the_cause_is_named(empty, sandbox):
    source = "import multiprocessing\nanswer = lambda n: multiprocessing.Pool(2).map(str, ['ok'])[0]"
    empty.commit({"blueprint.yaml": "entry: agent:answer", "agent.py": source, "evals/cases/a.csv": ROWS})
    done = empty.cli("run", "--json", *sandbox)
    if "landlock" in sandbox:
        assert (done.code, "needs /dev/shm" in done.err) == (3, True)
    else:
        assert [each["passed"] for each in done.json["cases"]] == [True, True]
