import json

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
        {"success": passed, "promptIdx": 0, "vars": {"q": name}, "response": {"output": "x"}}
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
    assert (done.verdict, done.flips["added"]) == (["discard", "no-gain"], ["b"])


def trials(**cases):
    return [(name, letter == "P") for name, letters in cases.items() for letter in letters]


def test_repeated_trials_tell_a_flip_from_noise(compare):
    done = compare(trials(broken="PPPPPPPP", flaky="PFPPFPPP"), trials(broken="FFFFFFFF", flaky="FPPFPPFP"))
    assert (done.flips["regressed"], done.flips["noisy"], done.json["warnings"]) == (
        ["broken"],
        ["flaky"],
        [],
    )


def test_too_few_noisy_trials_are_named_in_a_warning(compare):
    done = compare(trials(a="PP", flaky="PF"), trials(a="FF", flaky="FP"))
    assert (done.verdict, done.flips["noisy"]) == (["promote"], ["a"])
    assert "lost every one: a" in done.json["warnings"][0]


def test_a_second_trial_of_deterministic_results_excuses_nothing(compare):
    assert compare(trials(a="PP", b="PP"), trials(a="FF", b="PP")).flips["regressed"] == ["a"]


def test_a_folder_gives_repeated_trials(tmp_path):
    for side, letters in (("base", "PPP"), ("new", "PFP")):
        (tmp_path / side).mkdir()
        for number, letter in enumerate(letters):
            (tmp_path / side / f"{number}.jsonl").write_text(as_jsonl(trials(a=letter)))
    done = invoke("-C", tmp_path, "compare", "base", "new", "--json")
    assert done.flips["suspects"] == {"a": {"main": 3, "candidate": 2, "trials": 3}}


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
    ],
)
def test_bad_results(compare, text, suffix, message):
    assert message in compare(text, text, writer=str, suffix=suffix).complaint
