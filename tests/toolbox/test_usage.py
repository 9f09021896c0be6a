import contextlib
import json

import pytest

from selfrelease import KnowledgeBase, ToolError
from tests.support.roles import ACCEPT, asked, asserting, by_role, fenced
from tests.support.scripted_model import in_turn
from tests.support.tools import descriptor

MENDED = "def half(n):\n    return float(n) / 2"


def use(toolbox, *calls):
    with KnowledgeBase(toolbox.folder) as tools:
        for name, value in calls:
            with contextlib.suppress(ToolError):
                tools.call(name, n=value)


def log_of(toolbox):
    return toolbox.path("/.git/selfrelease/usage.jsonl")


def test_the_tool_that_fails_most_gets_its_calls_as_cases_and_a_fix(toolbox, model):
    toolbox.commit({"tools/double.json": descriptor("double", "Doubles.", n={})})
    use(toolbox, ("double", None), ("half", "6"), ("half", "6"), ("half", "1"), ("half", 2))
    model.script = by_role(
        recheck=in_turn(asserting("half('6') == 3", "half('1') == 7"), asserting("half('1') == 0.5")),
        tester=asserting("half(0) == 0"),
        unit_tester=asserting("half(0) == 0"),
        **dict.fromkeys(("intermediate", "final"), ACCEPT),
        coder=fenced(MENDED),
    )
    proposed = toolbox.cli("propose", "--from-usage", "--yes")
    assert (proposed.out, "half('6')" in proposed.err) == ("rc/half\n", True)
    assert ["n / 2" in request.text for request in asked(model, "recheck")] == [False, False]
    done = toolbox.gate("rc/half")
    assert (done.verdict, len(done.flips["fixed"])) == (["promote"], 2)
    rows = map(json.loads, toolbox.path("evals/cases/half.jsonl").read_text().splitlines())
    assert {row["args"][0]: row["expected"] for row in rows} == {8: 4, "6": 3, "1": 0.5, 0: 0}

    model.script = by_role(recheck=fenced("with pytest.raises(TypeError): double(None)"))
    again = toolbox.cli("propose", "--from-usage", "--yes")
    assert (again.code, "no other result for those calls of double" in again.err) == (1, True)


def test_the_log_is_private_and_outside_git_and_half_a_line_is_skipped(toolbox):
    use(toolbox, ("half", 2))
    assert (log_of(toolbox).stat().st_mode & 0o777, toolbox.git("status", "--porcelain")) == (0o600, "")
    log_of(toolbox).write_text(log_of(toolbox).read_text() + '{"blueprint": "de')
    done = toolbox.cli("propose", "--from-usage")
    assert (done.code, "No logged call fails" in done.err) == (1, True)


@pytest.mark.parametrize("switch", ["variable", "setting"])
def test_the_log_can_be_turned_off(toolbox, monkeypatch, switch):
    if switch == "variable":
        monkeypatch.setenv("SELFRELEASE_USAGE_LOG", "0")
    else:
        toolbox.commit({"/selfrelease.yaml": "usage_log: false\n"})
    use(toolbox, ("half", 2))
    assert not log_of(toolbox).exists()
