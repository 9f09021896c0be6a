import pytest

from selfrelease.decision.flips import Flips
from selfrelease.decision.rules import Reason
from selfrelease.decision.trials import CaseTrials
from selfrelease.decision.verdict import Comparison, Usage, Verdict
from selfrelease.proposers.agentdevel.attempts import Attempt, PlanNote
from selfrelease.proposers.agentdevel.stopping import stop_signal
from tests.support.simulation import rules_for


def attempt(number, fixed, broken, outcome):
    flips = Flips(
        fixed=[CaseTrials(name) for name in fixed],
        regressed=[CaseTrials("broken")] * broken,
        stable_pass=[CaseTrials("passing")] * (100 - len(fixed) - broken),
    )
    rules, reasons = rules_for(), [Reason("regression", "")] if outcome == "discard" else []
    verdict = Verdict("rc/x", rules.intent, reasons=reasons, blueprints={"demo": Comparison(rules, flips)})
    return Attempt("demo", PlanNote(round=number, digest="", cause="", edits=[], usage=Usage()), verdict)


@pytest.mark.parametrize(
    ("rounds", "code"),
    [
        ([("abc", 0, "promote"), ("def", 1, "promote"), ("ghi", 0, "promote")], None),
        ([("", 0, "discard"), ("", 0, "discard")], None),
        ([("", 0, "discard"), ("abc", 0, "promote"), ("", 0, "discard")], None),
        ([("abc", 2, "discard"), ("", 0, "discard"), ("d", 0, "discard")], "repeated-discards"),
        ([("a", 0, "promote"), ("bc", 0, "promote"), ("", 0, "discard")], "few-fixes"),
        ([("abc", 0, "promote"), ("def", 1, "promote"), ("ghi", 4, "discard")], "rising-regressions"),
        ([("abcde", 5, "discard"), ("abcd", 4, "discard"), ("abc", 0, "promote")], "shrinking-gains"),
        ([("abc", 0, "promote")] * 4, "rounds"),
    ],
)
def test_each_signal(rounds, code):
    stop = stop_signal([attempt(number, *each) for number, each in enumerate(rounds, 1)], limit=4)
    assert (stop and stop.code) == code
