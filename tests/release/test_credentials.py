import pytest

from tests.support.credentials import all_objects, credential, telling_part
from tests.support.knowledge_base import BREAK, DOUBLE, FIX, feature
from tests.support.remote import Remote

TOKEN = credential()
PLACE = "blueprints/demo/functions/double.py:3"
WITH_A_TOKEN = {"functions/double.py": f"{DOUBLE}TOKEN = {TOKEN!r}\n"}


def test_a_candidate_that_adds_one_is_held_and_nothing_of_it_goes_anywhere(kb, tmp_path):
    remote = Remote(kb)
    branch = kb.candidate(WITH_A_TOKEN, intent="scope: [prompts]\n")
    kb.git("fetch", "-q", "origin")
    refs = kb.refs(), remote.refs()
    done = kb.gate(branch, "--push", "origin", "--approve", kb.tip(branch))
    assert (done.code, done.verdict, done.json["sandbox"]) == (3, ["hold", "secret"], None)
    assert f"{PLACE} (GitHub Token, in commit {kb.tip(branch)[:10]})" in done.out
    assert f"--not-secret {PLACE}" in done.out
    out = tmp_path / "out"
    shown = kb.cli("gate", branch, "--dry-run", "--out", out, "--html", out / "page.html").out
    saved = "".join(path.read_text() for path in out.iterdir())
    assert kb.cli("apply", out, "--push", "origin").code == 3
    assert (TOKEN in done.out + shown + saved + all_objects(remote), (kb.refs(), remote.refs())) == (
        False,
        refs,
    )


def test_a_later_commit_that_takes_it_out_is_not_enough(kb):
    branch = kb.candidate(WITH_A_TOKEN)
    first = kb.tip(branch)
    kb.git("switch", "-q", branch)
    kb.commit(FIX)
    assert first[:10] in kb.gate(branch).json["reasons"][0]["message"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"data/notes.txt": f"key\r\n{TOKEN}\r\n".encode("utf-16")}, "Edit"),
        ({"data/blob.bin": b"\0\xff\n" + TOKEN.encode(), "/.gitattributes": "* -diff\n"}, "Edit"),
        ({"/elsewhere/key.txt": TOKEN}, "Edit"),
        ({}, f"Use {TOKEN}"),
    ],
    ids=["utf-16", "binary", "no blueprint's", "message"],
)
def test_it_is_found_in_any_file_or_message(kb, files, message):
    done = kb.gate(kb.candidate({**FIX, **files}, message=message), "--check")
    assert (done.verdict, TOKEN in done.out) == (["hold", "secret"], False)


def test_it_is_found_in_a_merge(kb):
    branch = kb.candidate(FIX)
    kb.commit({"/README.md": "Hello\n"})
    kb.git("switch", "-q", branch)
    kb.git("merge", "-q", "--no-commit", "main")
    kb.commit(WITH_A_TOKEN)
    assert kb.gate(branch).verdict == ["hold", "secret"]


@pytest.mark.parametrize("name", ["OPENAI_API_KEY", "CRM", "SOME_OTHER_TOKEN"])
def test_the_value_of_a_key_that_we_hold_counts_whatever_its_shape(kb, monkeypatch, name):
    value = "7f3k" + "Qz9x" * 5
    monkeypatch.setenv(name, value)
    kb.commit({"evals/gate.yaml": "env: [CRM]\n"})
    done = kb.gate(kb.candidate({"functions/double.py": f"{DOUBLE}# {value}\n"}))
    assert (done.verdict, f"the value of {name}" in done.out) == (["hold", "secret"], True)


def test_a_setting_that_is_only_named_key_is_none(kb, monkeypatch):
    monkeypatch.setenv("CACHE_KEY", "shop-agent-v2")
    assert kb.gate(kb.candidate({**FIX, "data/name.txt": "shop-agent-v2"})).verdict == ["promote"]


def test_one_that_main_has_does_not_stop_edits_or_moves_and_no_report_shows_it(kb, tmp_path):
    kb.commit({"settings.py": f"TOKEN = {TOKEN!r}\n"})
    kb.write({**FIX, "settings.py": None, "moved.py": f"# Ours.\nTOKEN = {TOKEN!r}\n"})
    branch = kb.cli("propose", "--from-worktree", "-m", "Move").out.strip()
    assert kb.gate(branch, "--html", tmp_path / "page.html").verdict == ["promote"]
    assert TOKEN not in kb.record("change.diff") + (tmp_path / "page.html").read_text()


def test_a_false_alarm_is_cleared_for_that_content_in_every_clone(kb):
    remote = Remote(kb)
    branch = kb.candidate(WITH_A_TOKEN)
    assert kb.gate(branch, "--not-secret", PLACE[:-1] + "2").verdict == ["hold", "secret"]
    assert kb.gate(branch, "--check", "--push", "origin", "--not-secret", f"./{PLACE}").verdict == ["promote"]
    clone = remote.clone()
    again = clone.candidate({**FIX, "data/sample.txt": TOKEN}, name="again")
    assert clone.gate(again, "--dry-run").verdict == ["promote"]
    other = clone.candidate(
        {"functions/double.py": f"{DOUBLE}TOKEN = {credential(seed=1)!r}\n"}, name="other"
    )
    assert clone.gate(other).verdict == ["hold", "secret"]
    assert "FILE:LINE" in clone.gate(other, "--not-secret", "double.py").complaint


def test_clearing_a_line_does_not_clear_what_an_earlier_commit_had_there(kb):
    branch = kb.candidate(WITH_A_TOKEN)
    kb.git("switch", "-q", branch)
    kb.commit({"functions/double.py": f"{DOUBLE}TOKEN = {credential(seed=1)!r}\n"})
    assert [kb.gate(branch, "--not-secret", PLACE).verdict for _ in range(2)] == [["hold", "secret"]] * 2


def test_compare_hides_the_keys_that_another_harness_printed(kb, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "made-up-value-17")
    rows = {"/old.jsonl": True, "/new.jsonl": False}
    kb.write(
        {name: [{"id": "a", "passed": rows[name], "output": f"made-up-value-17 {TOKEN}"}] for name in rows}
    )
    shown = kb.cli("compare", *map(kb.path, rows)).out
    assert "[$SHOP_API_KEY] [$found:github-token:" in shown


def test_a_clearance_travels_from_a_dry_run_to_apply(kb, tmp_path):
    kb.candidate(WITH_A_TOKEN)
    remote = Remote(kb)
    remote.clone().gate("rc/change", "--dry-run", "--out", tmp_path / "out", "--not-secret", PLACE)
    assert remote.clone().cli("apply", tmp_path / "out", "--push", "origin").code == 0
    assert remote.clone().cli("verify").code == 0


@pytest.mark.parametrize("command", [["propose", "--from-worktree", "-m", "Sign"], ["run"]])
def test_edits_are_checked_before_any_object_is_written(kb, command):
    kb.write({**WITH_A_TOKEN, "helper.py": "ONE = 1\n"})
    objects = all_objects(kb)
    complaint = kb.cli(*command).complaint
    assert (PLACE in complaint, TOKEN in complaint, all_objects(kb)) == (True, False, objects)
    assert kb.cli(*command, "--not-secret", PLACE).code == 0
    assert kb.gate(kb.cli("propose", "--from-worktree", "-m", "Again").out.strip()).verdict == ["promote"]


def test_a_summary_is_checked_too(kb):
    kb.write(FIX)
    assert "message:1" in kb.cli("propose", "--from-worktree", "-m", f"Use {TOKEN}").complaint
    assert telling_part(TOKEN).lower() not in (all_objects(kb) + kb.refs()).lower()


def test_an_edit_in_the_way_of_a_release_is_not_written_to_git(kb):
    branch = kb.candidate(FIX)
    kb.write(WITH_A_TOKEN)
    assert (kb.gate(branch).verdict, TOKEN in all_objects(kb)) == (["hold", "dirty-checkout"], False)


def test_an_error_that_quotes_a_file_hides_it(kb):
    kb.commit({"evals/gate.yaml": f"{TOKEN}: 1\n"})
    assert telling_part(TOKEN) not in kb.cli("log", "--blueprint", TOKEN).complaint + kb.cli("run").complaint


def test_an_output_that_holds_one_is_scored_whole_on_every_run(empty):
    source = f"def key():\n    return {TOKEN[::-1]!r}[::-1]\n"
    case = {"id": "key", "function": "key", "scorer": "regex", "expected": r"^ghp_\w{36}$"}
    empty.commit({"functions/key.py": source, "evals/cases/a.jsonl": [case]})
    results = [empty.results()["key"] for _ in range(2)]
    assert [(each["passed"], each["output"][:20]) for each in results] == [(True, "[$found:github-token")] * 2


def test_publish_main_sends_no_credential(kb):
    remote = Remote(kb)
    kb.commit({"/deploy.sh": f"export TOKEN={TOKEN}\n"})
    kb.commit({"/deploy.sh": None})
    kb.git("switch", "-qc", "rc/old", "main~2")
    kb.commit({**BREAK, **feature("one"), "intents/old.yaml": "kind: fix\nsummary: Old\n"})
    done = kb.gate("rc/old", "--push", "origin", "--publish-main")
    assert (done.verdict, TOKEN in all_objects(remote)) == (["hold", "secret"], False)
