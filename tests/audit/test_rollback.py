import json
import shlex

import pytest

from tests.support.agents import agent
from tests.support.knowledge_base import BREAK, DOUBLE, DOUBLE_CASES, DOUBLE_WITH_A_BUG, FIX, feature
from tests.support.releases import release_unrun
from tests.support.remote import Remote
from tests.support.scripted_model import error

HELPER = {"functions/twice.py": "def twice(n):\n    return n * 2\n"}
CALLER = {
    "functions/double.py": "def double(n):\n    from functions.twice import twice\n    return twice(n)\n"
}
SALE = {"item": "tea"}


def release(kb, files, *, approve=False):
    branch = kb.candidate(files, "refactor", f"change-{len(kb.git('tag').split())}")
    done = kb.gate(branch, *(["--approve", kb.tip(branch)] if approve else []))
    assert done.verdict == ["promote"], done.out


def rollback(kb, *arguments):
    done = kb.cli("rollback", "--json", *arguments)
    assert done.code == 0, done
    return done.json["rollback"]


def held(kb, code, *arguments):
    """Checks that the rollback holds and changes nothing, and gives what it printed."""
    before, done = kb.refs(), kb.cli("rollback", *arguments)
    assert (done.code, kb.refs(), kb.git("status", "--porcelain")) == (3, before, "")
    assert done.out.splitlines()[1].startswith(f"  {code}: "), done.out
    return " ".join(done.out.split())


def go_on(kb, printed):
    """Runs the command that a hold ends with."""
    done = kb.cli(*shlex.split(printed.rpartition("Next: ")[2], comments=True)[3:], "--json")
    assert done.code == 0, done
    return done.json["rollback"]


def faults(kb):
    return [fault["code"] for fault in kb.cli("verify", "--json").json["faults"]]


def faults_if_edited(kb, path, old, new):
    """What `verify` finds once a file of the newest record is edited. The edit is then taken back."""
    trail = kb.tip("selfrelease/audit")
    kb.git("switch", "-q", "selfrelease/audit")
    text = kb.path(path).read_text()
    assert old in text
    kb.path(path).write_text(text.replace(old, new))
    kb.git("commit", "-qa", "--amend", "--no-edit")
    kb.git("switch", "-q", "main")
    found = faults(kb)
    kb.git("branch", "-f", "selfrelease/audit", trail)
    return found


def test_equal_rows_and_a_price_that_changed_twice_are_conflicts(kb):
    kb.commit({"data/sales.jsonl": [{"item": "jam"}], "data/prices.jsonl": [{"tea": 10}]})
    kb.commit({"/.gitattributes": "*.jsonl merge=union\n"})
    release_unrun(kb, {"data/sales.jsonl": [{"item": "jam"}, SALE]})
    release_unrun(kb, {"data/prices.jsonl": [{"tea": 20}]})
    release_unrun(
        kb, {"data/sales.jsonl": [{"item": "jam"}, SALE, SALE, SALE], "data/prices.jsonl": [{"tea": 30}]}
    )
    assert "data/sales.jsonl" in held(kb, "conflict", "demo/v1", "--untested")
    assert go_on(kb, held(kb, "conflict", "demo/v2"))["release"] == "demo/v3"
    rollback(kb, "demo/v2")
    assert kb.path("data/prices.jsonl").read_text() == '{"tea": 10}\n'


def test_a_row_that_was_taken_out_and_put_back_is_the_later_releases(kb):
    for rows in ([SALE], [], [SALE]):
        release_unrun(kb, {"data/sales.jsonl": rows})
    held(kb, "conflict", "demo/v1")


def test_a_helper_that_a_later_release_calls_holds_whatever_the_policy_allows(kb):
    kb.commit({"evals/gate.yaml": "max_regression_rate: 1\nmin_fixes_per_regression: 0\n"})
    release(kb, HELPER)
    release(kb, CALLER)
    printed = held(kb, "conflict", "demo/v1")
    assert "would also lose 3 cases: negative, two, zero" in printed
    assert "rollback demo/v2" in printed.partition("Next:")[2] and "add --untested" in printed
    assert rollback(kb, "demo/v1", "--untested")["evidence"] == "untested"
    assert "Untested" in kb.cli("show", "demo/v3").out and "untested; gives up" in kb.cli("log").out
    assert "(1 rollback among them). 1 untested: demo/v3. Found 0 faults" in kb.cli("verify").out
    for claim in ("tested", "had-before"):
        assert faults_if_edited(kb, "/record.json", '"untested"', f'"{claim}"') == ["wrong-decision"]


def test_a_loss_shows_even_if_main_too_fails_without_what_the_release_included(kb):
    reads = "def double(n):\n    import glob\n    return n * 2 if glob.glob('../../lib/*') else 0\n"
    release(kb, {"/lib/rates.txt": "2\n", "evals/gate.yaml": "include: [lib]\n"}, approve=True)
    release(kb, {"functions/double.py": reads})
    assert "lose 2 cases: negative, two" in held(kb, "conflict", "demo/v1")


def test_rollback_steps_further_back_and_never_undoes_a_rollback(kb):
    start = kb.tip()
    release(kb, FIX)
    release(kb, feature("one"))
    kb.commit({"/README.md": "No blueprint's.\n", "/blueprints/other/blueprint.yaml": ""})
    steps = [[], ["demo/v3"], [], ["--to", "demo/v2"], [], []]
    done = [rollback(kb, *arguments) for arguments in steps]
    assert [each["release"][5:] for each in done] == ["v2", "v3", "v2", "v2", "v2", "v1"]
    assert {each["evidence"] for each in done} == {"had-before"}
    assert (done[0]["removed"], done[-1]["given_up"]) == ({"demo": ["one"]}, {"demo": ["negative"]})
    assert "no release left" in kb.cli("rollback").complaint
    assert kb.git("diff", "--name-only", start, "--", "blueprints/demo", ":!*/intents/*") == ""
    assert (len(list(kb.path("intents").iterdir())), faults(kb)) == (2, [])


def test_a_commit_in_no_release_holds_a_bare_rollback_and_to_drops_it(kb):
    kb.commit({"evals/gate.yaml": "include: [lib]\n", "/lib/a.txt": "old\n", "/app/b.txt": "old\n"})
    release(kb, FIX)
    added = {"evals/tests/test_a.py": "def test_it():\n    pass\n", **feature("one"), "/lib/new.txt": ""}
    bad = kb.commit({**BREAK, **added, "/lib/a.txt": "new\n", "/app/b.txt": "new\n"}, "Hotfix")
    kb.commit({"evals/gate.yaml": "include: [lib, app]\n", "intents/note.yaml": "kind: fix\nsummary: x\n"})
    printed = held(kb, "ungated")
    assert f"{bad[:10]} Hotfix" in printed
    done = go_on(kb, printed)
    assert (done["to"], done["removed"]) == (True, {"demo": ["one", "test_a.py::test_it"]})
    assert kb.git("diff", "--name-only", "demo/v1").split() == [
        "app/b.txt",
        "blueprints/demo/intents/note.yaml",
    ]
    assert "it removes 2 cases: one, test_a.py::test_it" in kb.cli("show", "demo/v2").out
    assert "has the files of demo/v1 already" in kb.cli("rollback", "--to", "demo/v1").complaint
    assert faults(kb) == ["bypass", "bypass"]
    assert faults_if_edited(kb, "/record.json", '"to": true', '"to": false')[0] == "wrong-decision"
    assert rollback(kb)["release"] == "demo/v1"


def test_a_merged_check_is_in_no_release_and_unreadable_settings_can_be_dropped(kb):
    release_unrun(kb, FIX)
    assert kb.gate("--check", kb.candidate(feature("one"), "feature", "one")).code == 0
    kb.git("merge", "-q", "--no-ff", "rc/one")
    held(kb, "ungated")
    kb.commit({"evals/gate.yaml": "include: [\n", "evals/cases/one.jsonl": "{"})
    go_on(kb, held(kb, "ungated"))
    assert kb.tip("main^{tree}:blueprints/demo/evals") == kb.tip("demo/v1:blueprints/demo/evals")


def test_a_tested_rollback_is_decided_again_by_verify(kb):
    release(kb, FIX)
    release(kb, feature("one"))
    assert rollback(kb, "demo/v1")["evidence"] == "tested"
    assert "tested; gives up 1 case" in kb.cli("log").out
    edits = [
        ("/flips/demo.jsonl", '"passed": true', '"passed": false', "wrong-decision"),
        ("/record.json", '"negative"', '"negative", "two"', "wrong-decision"),
        ("/record.json", kb.tip("demo/v1"), kb.tip("demo/v2"), "untested-tree"),
    ]
    assert [faults_if_edited(kb, *edit[:3]) for edit in edits] == [[edit[3]] for edit in edits]
    assert faults(kb) == []


def test_only_a_result_that_never_ran_needs_the_provider_or_a_sandbox(empty, model, monkeypatch):
    kb = empty
    agent(kb, "def answer(n):\n    return ask(n)")
    kb.commit({"/selfrelease.yaml": "engine: {model: old}\n"})
    release_unrun(kb, {"data/a.txt": "a\n"})
    release_unrun(kb, {"data/b.txt": "b\n"})
    kb.cli("cache", "--clear")
    model.script = lambda request: error(401)
    assert "add --untested" in held(kb, "unscored", "demo/v1")
    model.requests.clear()
    done = kb.cli("rollback", "--json").json
    assert (done["verdict"], done["sandbox"], done["usage"]["runs"], model.requests) == (
        "promote",
        None,
        0,
        [],
    )
    monkeypatch.delenv("OPENAI_BASE_URL")
    kb.commit({"/selfrelease.yaml": f"engine: {{base_url: '{model.url}'}}\n"})
    held(kb, "unscored")  # on this endpoint, those files have never run


def test_blueprints_are_rolled_back_together_or_apart(kb):
    other = {"/blueprints/b/functions/double.py": DOUBLE, "/blueprints/b/evals/cases/a.jsonl": DOUBLE_CASES}
    settings = dict.fromkeys(["evals/gate.yaml", "/blueprints/b/evals/gate.yaml"], "include: [lib]\n")
    kb.commit({**other, **settings, "/lib/a.txt": "0\n"})
    release(kb, FIX)
    release(kb, {"/lib/a.txt": "1\n", "/blueprints/b/data/b.txt": "1\n", "data/a.txt": "1\n"})
    assert "one of these tags: b/v1, demo/v2" in kb.cli("rollback", "--to", "main").complaint
    done = kb.cli("rollback", "--to", "demo/v1", "--json").json
    assert (done["releases"], list(done["blueprints"])) == (["b/v2", "demo/v3"], ["b", "demo"])
    assert rollback(kb, "--blueprint", "demo")["release"] == "demo/v1"
    done = kb.cli("rollback", "--json").json
    assert (done["rollback"]["release"], done["releases"]) == ("b/v1, demo/v2", ["b/v3"])
    assert (kb.path("/blueprints/b/data").exists(), faults(kb)) == (False, [])


def test_a_rollback_may_remove_the_only_cases_or_the_whole_blueprint(kb):
    new = {f"/blueprints/new/{path}": content for path, content in feature("one").items()}
    kb.git("switch", "-qc", "rc/new")
    kb.commit({**new, "/blueprints/new/intents/new.yaml": "kind: feature\nsummary: New\n"})
    kb.git("switch", "-q", "main")
    assert kb.gate("rc/new").code == 0
    release(kb, {"/blueprints/new/data/a.txt": "a\n"})
    assert go_on(kb, held(kb, "no-evidence", "new/v1"))["evidence"] == "untested"
    assert "removes the blueprint new" in kb.cli("rollback").out
    assert (kb.path("/blueprints/new").exists(), faults(kb)) == (False, [])


def test_a_case_that_moved_to_another_file_is_a_conflict(kb):
    [case] = feature("one")["evals/cases/one.jsonl"]
    release_unrun(kb, feature("one"))
    release_unrun(kb, {"evals/cases/one.jsonl": None, "evals/cases/double.jsonl": [*DOUBLE_CASES, case]})
    assert "(the case one)" in held(kb, "conflict", "demo/v1")


def test_a_case_that_was_given_up_is_a_known_failure_to_the_next_gate(kb):
    kb.commit({"functions/double.py": "def double(n):\n    assert n >= 0\n    return n * 2\n"})
    release(kb, FIX)
    rollback(kb)
    release(kb, {"data/a.txt": "a\n"})


def test_push_holds_while_the_local_main_has_what_would_be_meant(kb):
    remote = Remote(kb)
    kb.git("fetch", "-q", "origin")
    release_unrun(kb, FIX)
    assert go_on(kb, held(kb, "unpublished", "--push", "origin"))["release"] == "demo/v1"
    assert remote.git("show", "main:blueprints/demo/functions/double.py") == DOUBLE_WITH_A_BUG.strip()
    assert (remote.git("tag").split(), remote.tip()) == (["demo/v1", "demo/v2"], kb.tip())
    rollback(kb, "demo/v2", "--push", "origin")
    kb.commit(BREAK)
    held(kb, "unpublished", "--push", "origin")
    kb.git("reset", "-q", "--hard", "origin/main")
    private = kb.commit({"/README.md": "Not yet.\n"})
    rollback(kb, "--push", "origin")
    assert private not in remote.git("rev-list", "--all")


def test_a_credential_that_comes_back_is_in_no_report_or_record(kb, tmp_path):
    body = [f"MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8c{n}j" for n in range(9)]
    key = "\n".join(["-----BEGIN " + "PRIVATE KEY-----", *body, "-----END PRIVATE KEY-----\n"])
    token = "ghp_" + "k3Jd8sL0qPz7Xw2Vb5Nm9Rt4Yu6Io1Ae8Gh2"
    kb.commit({"data/key.pem": key + "old\n", "data/token.txt": token})
    release(kb, {"data/key.pem": key + "new\n", "data/token.txt": None, "data/shown.txt": "in the diff\n"})
    kb.commit(BREAK, f"Use {token}")
    printed = held(kb, "ungated")
    kb.git("reset", "-q", "--hard", "demo/v1")
    printed += kb.cli("rollback", "--html", tmp_path / "a.html").out + (tmp_path / "a.html").read_text()
    printed += kb.git("grep", "", "selfrelease/audit") + kb.git("log", "-1", "selfrelease/audit")
    assert kb.path("data/token.txt").read_text() == token
    assert [each in printed for each in (token, body[-1], "in the diff")] == [False, False, True]


@pytest.mark.parametrize(
    "arguments", [[""], ["--to", ""], ["main", "--to", "main"], ["main"]], ids=json.dumps
)
def test_bad_usage_is_refused(kb, arguments):
    assert "tag" in kb.cli("rollback", *arguments).complaint.lower()
