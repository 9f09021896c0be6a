import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.knowledge_base import DOUBLE, invoke, jsonl


def as_jsonl(results):
    return jsonl({"id": name, "passed": passed} for name, passed in results)


def as_csv(results):
    return "Nightly run\nID;Passed\n" + "".join(
        f"{name};{str(passed).upper()}\r\n" for name, passed in results
    )


def as_junit(results):
    cases = (
        f'<testcase name="{name}">{"" if passed else "<skipped/>"}</testcase>' for name, passed in results
    )
    return f"<testsuites><testsuite>{''.join(cases)}</testsuite></testsuites>"


def as_promptfoo(results):
    rows = [
        {"success": bool(passed), "promptIdx": 0, "vars": {"q": name}, "response": {"output": "x"}}
        | ({"failureReason": 2, "error": "crashed"} if passed is None else {})
        for name, passed in results
    ]
    return json.dumps({"evalId": "e", "results": {"version": 3, "results": rows}}, indent=1)


@pytest.fixture
def compare(tmp_path):
    def run(base, candidate, *flags, writer=as_jsonl, suffix="jsonl"):
        for name, results in (("base", base), ("new", candidate)):
            (tmp_path / f"{name}.{suffix}").write_text(writer(results))
        return invoke("-C", tmp_path, "compare", f"base.{suffix}", f"new.{suffix}", "--json", *flags)

    return run


@pytest.mark.parametrize(
    ("writer", "suffix", "spelt"),
    [
        (as_jsonl, "jsonl", "%s"),
        (as_csv, "csv", "%s"),
        (as_junit, "xml", "%s"),
        (as_promptfoo, "json", '{"q": "%s"}'),
    ],
)
def test_one_trial_counts_the_flips_and_warns(compare, writer, suffix, spelt):
    done = compare(
        [("a", True), ("b", False), ("c", True)],
        [("c", True), ("b", True), ("a", False)],
        writer=writer,
        suffix=suffix,
    )
    assert (done.code, done.flips["regressed"], done.flips["fixed"]) == (1, [spelt % "a"], [spelt % "b"])
    assert "nothing confirmed" in done.json["warnings"][0]


def test_our_own_results_with_their_outputs(kb, tmp_path):
    (tmp_path / "new.json").write_text(kb.cli("run", "--json").out)
    kb.write({"functions/double.py": DOUBLE})
    (tmp_path / "base.json").write_text(kb.cli("run", "--json").out)
    out = invoke("-C", tmp_path, "compare", "base.json", "new.json").out
    assert all(part in out for part in ("DISCARD", "- negative", "main       -6", "candidate  6"))


def test_a_missing_case_holds(compare):
    done = compare([("a", True), ("b", True)], [("a", True)])
    assert (done.code, done.verdict, done.flips["unscored"]) == (3, ["hold", "unscored"], ["b"])


def test_a_new_case_is_no_fix(compare):
    done = compare([("a", True)], [("a", True), ("b", True)], "--kind", "fix")
    assert done.verdict == ["discard", "no-gain"]


def test_a_features_new_case_is_a_fix(compare):
    done = compare([("a", True)], [("a", True), ("b", True)], "--kind", "feature")
    assert (done.verdict, done.flips["added"], done.flips["fixed"]) == (["promote"], ["b"], ["b"])


@pytest.mark.parametrize("rest", [[], [("b", None), ("c", None)]])
@pytest.mark.parametrize(("passed", "verdict"), [(True, ["promote"]), (False, ["hold", "unscored"])])
def test_cases_that_the_base_never_ran_are_not_compared(compare, rest, passed, verdict):
    done = compare([("a", True), *rest], [("a", True), ("b", True), ("c", passed)])
    assert (done.verdict, done.flips["main"]["scored"], done.flips["suspects"]) == (verdict, 1, {})
    assert re.search("2 cases not compared.*: b, c", done.json["warnings"][0])


def test_a_base_with_no_result_at_all_shows_nothing(compare):
    done = compare([("a", None)], [("a", True)])
    assert (done.verdict, done.flips["unscored"]) == (["hold", "unscored"], ["a"])


def trials(**cases):
    return [
        (name, {"P": True, "F": False}.get(letter)) for name, letters in cases.items() for letter in letters
    ]


def test_repeated_trials_tell_a_flip_from_noise(compare):
    done = compare(trials(broken="PPPPPPPP", flaky="PFPPFPPP"), trials(broken="FFFFFFFF", flaky="FPPFPPFP"))
    assert (done.flips["regressed"], done.flips["noisy"], done.json["warnings"]) == (
        ["broken"],
        ["flaky"],
        [],
    )


@pytest.mark.parametrize(
    ("base", "candidate", "verdict"),
    [
        ("PP", "FF", ["hold", "undecided"]),
        ("P" * 10, "FFF", ["discard", "regression"]),
        ("P" * 10, "PPP", ["promote"]),
        ("PP", "F", ["hold", "undecided"]),
        ("PPP", "F" * 28 + "PP", ["discard", "regression"]),
        ("P", "PFFPFPFF", ["hold", "undecided"]),
    ],
)
def test_all_trials_of_both_sides_count(compare, base, candidate, verdict):
    done = compare(*(trials(a=each, flaky=("PF" * 15)[: len(each)]) for each in (base, candidate)))
    assert done.verdict == verdict


@pytest.mark.parametrize(("critical", "verdict"), [(True, "hold"), (False, "promote")])
def test_a_smaller_loss_holds_a_critical_case(tmp_path, critical, verdict):
    for side, failures in (("base", 0), ("new", 5)):
        rows = [{"id": "a", "passed": n >= failures, "critical": critical} for n in range(39)]
        rows += [{"id": "steady", "passed": True}] * 39
        (tmp_path / f"{side}.jsonl").write_text(jsonl(rows))
    assert invoke("-C", tmp_path, "compare", "base.jsonl", "new.jsonl", "--json").verdict[0] == verdict


@pytest.mark.parametrize(("repeats", "ruled_out"), [(1, ["breaks"]), (7, ["breaks", "halves", "wide-loss"])])
def test_it_says_what_the_trials_rule_out(compare, repeats, ruled_out):
    results = trials(**dict.fromkeys("abcd", "P" * repeats))
    assert compare(results, results).json["ruled_out"] == ruled_out


def test_a_wide_loss_is_confirmed_over_all_cases(compare):
    names = [f"case{n}" for n in range(20)]
    done = compare(trials(**dict.fromkeys(names, "PPPP")), trials(**dict.fromkeys(names, "PPFP")))
    assert done.verdict == ["discard", "drift"]


def test_a_second_trial_of_deterministic_results_excuses_nothing(compare):
    assert compare(trials(a="PP", b="PP"), trials(a="FF", b="PP")).flips["regressed"] == ["a"]


def test_a_folder_gives_repeated_trials(tmp_path):
    for side, letters in (("base", "PPP"), ("new", "PFP")):
        (tmp_path / side).mkdir()
        for number, letter in enumerate(letters):
            (tmp_path / side / f"{number}.jsonl").write_text(as_jsonl(trials(a=letter)))
    done = invoke("-C", tmp_path, "compare", "base", "new", "--json")
    assert done.flips["suspects"]["a"].items() >= {"main": 3, "candidate": 2, "trials": 3}.items()


@pytest.mark.parametrize(("fixes", "regressions", "code"), [(38, 4, 0), (42, 28, 1), (5, 2, 0), (2, 3, 1)])
def test_a_policy_weighs_fixes_against_regressions(compare, tmp_path, fixes, regressions, code):
    (tmp_path / "gate.yaml").write_text("max_regression_rate: 0.01")
    base = [(n, n < 700) for n in range(800)]
    candidate = [(n, regressions <= n < 700 + fixes) for n in range(800)]
    assert compare(base, candidate, "--policy", "gate.yaml").code == code


@pytest.mark.parametrize(
    ("text", "suffix", "message"),
    [
        ("", "jsonl", "holds no results"),
        ('{"id": 1, "passed": 0.7}', "jsonl", "base.jsonl:1: `passed` cannot be '0.7'"),
        ("name,ok\na,1", "csv", "the columns `id` and `passed`"),
        ("<a><b></a>", "xml", "not valid XML"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a/>', "xml", "entities"),
        pytest.param("<testsuite>" * 5000 + "</testsuite>" * 5000, "xml", "more than 100 deep", id="deep"),
    ],
)
def test_bad_results(compare, text, suffix, message):
    assert message in compare(text, text, writer=str, suffix=suffix).complaint


@pytest.mark.parametrize(("writer", "suffix"), [(as_jsonl, "jsonl"), (as_promptfoo, "json")])
@pytest.mark.parametrize(
    ("base", "candidate"),
    [("PPPPP", "P????"), ("P", "P????"), ("PPPPP", "P")],
)
def test_a_case_that_lacks_some_of_its_results_holds(compare, writer, suffix, base, candidate):
    sides = trials(a=base, flaky="PF"), trials(a=candidate, flaky="FP")
    assert compare(*sides, writer=writer, suffix=suffix).verdict == ["hold", "unscored"]


@pytest.mark.parametrize(("base", "candidate"), [("PP?", "?PP"), ("P??", "PPP"), ("P", "PPP")])
def test_a_candidate_with_no_less_evidence_than_the_base_is_promoted(compare, base, candidate):
    assert compare(trials(a=base), trials(a=candidate)).verdict == ["promote"]


def suite(*tests, attributes=""):
    fine = '<testcase classname="c" name="fine"/>'
    return f'<testsuites><testsuite name="s" {attributes}>{fine}{"".join(tests)}</testsuite></testsuites>'


def case(inside="", attributes=""):
    return f'<testcase classname="c" name="a" {attributes}>{inside}</testcase>'


@pytest.mark.parametrize("kind", ["refactor", "feature"])
@pytest.mark.parametrize(
    ("candidate", "outcome"),
    [
        (suite(case(attributes='status="notrun"')), "discard"),
        (suite(case(attributes='status="disabled"')), "discard"),
        (suite(case(attributes='status="FAILED"')), "discard"),
        (suite(case(attributes='status="run" result="suppressed"')), "discard"),
        (suite(case("<failure/>"), attributes='xmlns="urn:junit"'), "discard"),
        (suite(case(attributes='status="aborted"')), "hold"),
        (suite(case("<flakyFailure/>")), "hold"),
        (suite(case(), case("<failure/>")), "hold"),
        (suite(case(), '<error message="beforeAll"/>'), "hold"),
        (suite(case(), attributes='errors="1"'), "hold"),
    ],
)
def test_junit_trouble_is_never_promoted(compare, candidate, outcome, kind):
    gain = '<testcase name="new"/></testsuites>'
    done = compare(
        suite(case()), candidate.replace("</testsuites>", gain), "--kind", kind, writer=str, suffix="xml"
    )
    assert done.verdict[0] in ((outcome,) if kind == "refactor" else ("discard", "hold"))


def test_a_mended_suite_is_not_missed(compare):
    done = compare(suite("<error/>", attributes='errors="1"'), suite(), writer=str, suffix="xml")
    assert done.verdict == ["promote"]


def test_a_name_twice_in_one_report_is_two_cases(compare):
    broken = case("<failure/>")
    done = compare(suite(broken, case()), suite(case(), broken), writer=str, suffix="xml")
    assert (done.flips["fixed"], done.flips["regressed"]) == (["c::a"], ["c::a #2"])


def test_a_class_in_two_suites_is_two_cases_in_any_order(compare):
    one, two = (f'<testsuite name="{name}">%s</testsuite>' for name in ("one", "two"))
    base, candidate = suite(one % case(), two % case()), suite(two % case("<error/>"), one % case())
    assert compare(base, candidate, writer=str, suffix="xml").flips["regressed"] == ["s::two::c::a"]


NODE_TESTS = """
const {describe, it, test} = require('node:test');
const check = (name) => { if (process.env.BROKEN === name) throw Error(name) };
describe('refunds', () => {
  it('works', () => {});
  it.todo('later', () => { throw Error('not yet') });
  describe('partial', () => { it('works', () => check('nested')) });
});
describe('orders', () => { it('works', () => check('namesake')) });
test('parent', async (t) => { await t.test('child', () => {}); check('parent') });
"""


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
@pytest.mark.parametrize(
    ("broken", "outcome", "regressed"),
    [
        ("nothing", "promote", []),
        ("namesake", "discard", ["orders::test::works"]),
        ("nested", "discard", ["refunds::partial::test::works"]),
        ("parent", "hold", []),
    ],
)
def test_nodes_own_reports(compare, tmp_path, monkeypatch, broken, outcome, regressed):
    def report(name):
        monkeypatch.setenv("BROKEN", name)
        command = ["node", "--test", "--test-reporter=junit", "a.test.js"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    (tmp_path / "a.test.js").write_text(NODE_TESTS)
    done = compare("nothing", broken, writer=report, suffix="xml")
    assert (done.verdict[0], done.flips["regressed"]) == (outcome, regressed)


FAILS_TWICE = """
import pytest
@pytest.fixture
def leaky():
    yield
    raise OSError
def test_b(leaky): assert False
"""


@pytest.mark.parametrize(
    ("base", "candidate", "outcome"),
    [
        ("", "import nowhere", "hold"),
        ("import nowhere", "def test_b(): ...", "promote"),
        (FAILS_TWICE, "def test_b(): ...", "promote"),
    ],
    ids=["a new collection error", "a mended one", "a mended teardown"],
)
def test_pytests_own_reports(compare, tmp_path, monkeypatch, base, candidate, outcome):
    def report(source):
        (tmp_path / "test_b.py").write_text(source)
        command = [sys.executable, "-Bm", "pytest", "--continue-on-collection-errors", "--junitxml=out.xml"]
        subprocess.run(command, cwd=tmp_path, capture_output=True)
        return (tmp_path / "out.xml").read_text()

    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    (tmp_path / "test_a.py").write_text("def test_a(): ...")
    assert compare(base, candidate, writer=report, suffix="xml").verdict[0] == outcome
