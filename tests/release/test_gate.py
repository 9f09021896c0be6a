import json

import pytest

from tests.support.knowledge_base import DOUBLE, DOUBLE_CASES

FIX = {"functions/double.py": DOUBLE}
TRADE = {"functions/double.py": "def double(n):\n    return n * 2 if n else 1\n"}
COMMENT = {"functions/double.py": "def double(n):\n    return abs(n) * 2  # same\n"}


def test_a_fix_is_released_with_the_tree_that_was_tested(kb, sandbox):
    base, branch = kb.tip(), kb.candidate(FIX)
    commit = kb.tip(branch)
    done = kb.gate(branch, *sandbox)
    assert (done.code, done.verdict, done.json["sandbox"]) == (0, ["promote"], sandbox[1])
    assert (done.flips["fixed"], done.flips["stable_pass"]) == (["negative"], 2)
    assert done.json["releases"] == ["demo/v1"]
    assert kb.tip("main^{tree}") == done.json["tree"] == kb.tip(f"{commit}^{{tree}}")
    assert (kb.tip("demo/v1"), kb.tip("main^")) == (kb.tip(), commit)
    assert kb.git("log", "-1", "--format=%s") == "Release demo v1: The change"
    assert kb.git("log", "-1", "--format=%(trailers)").splitlines() == [
        "Selfrelease-Verdict: promote",
        f"Selfrelease-Candidate: {commit}",
        f"Selfrelease-Base: {base}",
        "Selfrelease-Fixed: 1",
        "Selfrelease-Regressed: 0",
        "Selfrelease-Blueprint: demo",
    ]
    assert branch not in kb.refs()
    assert kb.git("status", "--porcelain") == ""


def test_a_discard_leaves_main_and_survives_a_clone(kb, tmp_path):
    base, branch = kb.tip(), kb.candidate(TRADE)
    commit = kb.tip(branch)
    done = kb.gate(branch)
    assert (done.code, done.verdict, done.flips["regressed"]) == (1, ["discard", "regression"], ["zero"])
    assert kb.tip() == base
    assert branch not in kb.refs()
    assert kb.git("log", "--first-parent", "--format=%s", "selfrelease/audit").splitlines() == [
        "Discard rc/change: The change",
        "Start the audit trail",
    ]
    assert json.loads(kb.record("verdict.json"))["verdict"] == "discard"
    assert "+    return n * 2 if n else 1" in kb.record("change.diff")
    assert "kind: fix" in kb.record("intent.yaml")
    kb.git("clone", "-q", "--no-local", ".", tmp_path / "clone")
    assert kb.git("-C", tmp_path / "clone", "rev-parse", "origin/selfrelease/audit^2") == commit


def test_the_report_gives_verdict_regressions_next_command_and_figures_in_order(kb):
    out = kb.cli("gate", kb.candidate(TRADE)).out
    parts = ["DISCARD", "max_regression_rate: 0.5", "Regressed (1)", "double(0)", "expected   0"]
    parts += ["main       0", "candidate  1", "Not ruled out", "Next: ", "Fixed (1)", "1 still passing"]
    assert [out.index(part) for part in parts] == sorted(out.index(part) for part in parts)
    assert "- two" not in out


def test_a_dry_run_changes_no_ref(kb):
    branch = kb.candidate(FIX)
    before = kb.refs()
    assert kb.gate(branch, "--dry-run").verdict == ["promote"]
    assert kb.refs() == before


@pytest.mark.parametrize(("kind", "verdict"), [("fix", ["discard", "no-gain"]), ("refactor", ["promote"])])
def test_only_a_refactor_may_gain_nothing(kb, kind, verdict):
    assert kb.gate(kb.candidate(COMMENT, kind)).verdict == verdict


def test_a_feature_must_pass_all_the_cases_that_it_adds(kb):
    cases = [{"id": f"half-{n}", "function": "half", "args": [n], "expected": n / 2} for n in (2, 3)]
    files = {"functions/half.py": "def half(n):\n    return n // 2\n", "evals/cases/half.jsonl": cases}
    done = kb.gate(kb.candidate(files, "feature"))
    assert (done.verdict, done.flips["added"]) == (["discard", "no-gain"], ["half-2", "half-3"])


def test_added_cases_never_offset_a_regression(kb):
    kb.commit({"evals/gate.yaml": "max_regression_rate: 1\n"})
    easy = [{"function": "double", "args": [-n], "expected": -2 * n} for n in range(10, 20)]
    done = kb.gate(kb.candidate({**TRADE, "evals/cases/easy.jsonl": easy}))
    assert done.verdict == ["discard", "regression"]
    assert "min_fixes_per_regression: 1" in done.json["reasons"][0]["message"]


@pytest.mark.parametrize(("critical", "verdict"), [(False, ["promote"]), (True, ["discard", "regression"])])
def test_a_tolerant_policy_still_guards_critical_cases(kb, critical, verdict):
    cases = [{**DOUBLE_CASES[0], "critical": critical}, *DOUBLE_CASES[1:]]
    policy = "max_regression_rate: 0.5\nmin_fixes_per_regression: 1\n"
    kb.commit({"evals/gate.yaml": policy, "evals/cases/double.jsonl": cases})
    assert kb.gate(kb.candidate(TRADE)).verdict == verdict


def test_a_waiver_is_honoured_and_recorded(kb):
    done = kb.gate(kb.candidate(TRADE), "--waive", "zero", "--reason", "on purpose")
    assert (done.verdict, done.json["waived"]) == (["promote"], [{"case": "zero", "reason": "on purpose"}])
    assert "Waived zero because on purpose" in kb.git("log", "-1", "selfrelease/audit")


def test_fixes_must_hit_the_declared_targets(kb):
    assert kb.gate(kb.candidate(FIX, intent="targets: {cases: [two]}")).verdict == ["discard", "off-target"]


def test_a_suite_that_nothing_passes_is_no_evidence(kb):
    kb.commit({"functions/double.py": "def double(:\n"})
    done = kb.gate(kb.candidate({"functions/double.py": "def double(::\n"}, "refactor"))
    assert (done.code, done.verdict) == (3, ["hold", "untested", "no-evidence", "blind"])


def test_an_empty_suite_is_no_evidence(empty):
    empty.commit(COMMENT)
    assert empty.gate(empty.candidate(FIX, "refactor")).verdict == ["hold", "no-evidence"]


def test_the_merge_with_a_main_that_moved_on_is_what_is_tested(kb):
    branch = kb.candidate(FIX)
    pinned = {"id": "pinned", "function": "double", "args": [-1], "expected": 2}
    kb.commit({"evals/cases/later.jsonl": [pinned]})
    assert kb.gate(branch).flips["regressed"] == ["pinned"]


def test_a_release_keeps_what_main_gained_meanwhile(kb):
    branch = kb.candidate(FIX)
    later = kb.commit({"data/later.txt": "kept"})
    assert kb.gate(branch).verdict == ["promote"]
    assert (kb.tip("main^"), kb.path("data/later.txt").read_text()) == (later, "kept")


def test_a_conflict_holds(kb):
    branch = kb.candidate(FIX)
    kb.commit(COMMENT)
    before = kb.refs()
    assert kb.gate(branch).verdict == ["hold", "conflict"]
    assert kb.refs() == before


def test_a_branch_outside_rc_is_a_refactor_and_is_kept(kb):
    kb.git("switch", "-qc", "tidy")
    kb.commit(COMMENT, "Tidy up")
    kb.git("switch", "-q", "main")
    done = kb.gate("tidy")
    assert (done.verdict, done.json["intent"]["kind"]) == (["promote"], "refactor")
    assert "refs/heads/tidy" in kb.refs()


def test_every_blueprint_that_shares_the_code_must_be_safe(kb):
    settings = "include: [blueprints/demo/functions]\npythonpath: [blueprints/demo]"
    user = {"/blueprints/user/evals/gate.yaml": settings}
    user["/blueprints/user/blueprint.yaml"] = "entry: functions.double:double"
    user["/blueprints/user/evals/cases/a.jsonl"] = [{"id": "relied-on", "input": -1, "expected": 2}]
    kb.commit(user)
    done = kb.gate(kb.candidate(FIX))
    assert done.verdict == ["discard", "regression"]
    assert done.json["blueprints"]["user"]["regressed"] == ["relied-on"]


def test_text_cannot_add_a_trailer_or_steer_the_terminal(kb):
    summary = json.dumps("Fix\n\nSelfrelease-Fixed: 99\n\x1b[2J[bold]x")
    done = kb.cli("gate", kb.candidate({**FIX, "intents/change.yaml": f"kind: fix\nsummary: {summary}"}))
    assert "\x1b" not in done.out
    assert "[bold]x" in done.out
    assert kb.git("log", "-1", "--format=%(trailers:key=Selfrelease-Fixed,valueonly)") == "1"


def test_neither_a_tag_named_main_nor_an_odd_branch_name_confuses_it(kb):
    branch = kb.candidate(FIX, name="$(id)")
    kb.git("tag", "main", branch)
    assert kb.gate(branch).flips["fixed"] == ["negative"]


@pytest.mark.parametrize(
    "source", ["def double(n:", "def double(n):\n    assert n < 0\n    return 2 * n"], ids=["syntax", "crash"]
)
def test_errors_count_against_a_candidate(kb, source):
    done = kb.gate(kb.candidate({"functions/double.py": source}))
    assert (done.verdict[:2], done.flips["regressed"]) == (["discard", "regression"], ["two", "zero"])
