"""The verdict on merged changes, put together from the checks that they passed. Nothing runs."""

from collections.abc import Sequence
from dataclasses import replace

from selfrelease.audit.history import AuditRecord
from selfrelease.core.trial_log import TrialLog
from selfrelease.decision.findings import Screening
from selfrelease.decision.flips import Flips
from selfrelease.decision.policy import Intent
from selfrelease.decision.verdict import Check, Comparison, Verdict
from selfrelease.release.candidate import Candidate

FLIPPED = ("fixed", "regressed", "unconfirmed")


def from_checks(candidate: Candidate, chain: Sequence[AuditRecord]) -> tuple[Verdict, list[Check]]:
    name, verdicts = str(candidate.blueprint), [each.verdict for each in chain]
    affecting = [each for each in verdicts if name in each.touched and name not in each.unaffected]
    comparisons = [each.blueprints[name] for each in verdicts if name in each.blueprints]
    summary = "; ".join(dict.fromkeys(each.intent.summary for each in affecting or verdicts))
    verdict = Verdict(
        candidate.branch,
        affecting[0].intent if len(affecting) == 1 else Intent(kind="refactor", summary=summary),
        candidate.commit,
        candidate.base,
        candidate.tree,
        blueprints={name: _combined(comparisons)} if comparisons else {},
        touched=[name] if affecting else [],
        approved=next((each.approved for each in verdicts if each.approved), None),
        waived=[waiver for each in verdicts for waiver in each.waived],
        granted_by=", ".join(dict.fromkeys(each.granted_by for each in verdicts if each.granted_by)) or None,
        override=next((each.override for each in verdicts if each.override), None),
        mode="merged",
    )
    return verdict, [Check(each.branch, str(each.commit), str(each.base)) for each in verdicts]


def _combined(comparisons: Sequence[Comparison]) -> Comparison:
    """The newest, with each case as the last check that flipped it had it."""
    *earlier, newest = comparisons
    if not earlier:
        return newest
    rows = {case.id: (kind, case) for kind, cases in vars(newest.flips).items() for case in cases}
    for each in reversed(earlier):
        for kind in FLIPPED:
            for case in getattr(each.flips, kind):
                if case.id in rows and rows[case.id][0] not in FLIPPED:
                    rows[case.id] = kind, case
    flips, added = Flips(), {case.id for each in comparisons for case in each.flips.cases if case.added}
    for kind, case in rows.values():
        vars(flips)[kind].append(replace(case, added=case.id in added))
    screenings = [each.screening for each in comparisons]
    return replace(
        newest,
        rules=replace(newest.rules, intent=None, quick=any(each.rules.quick for each in comparisons)),
        flips=flips,
        screening=Screening(
            [
                loss
                for loss in newest.screening.ruled_out
                if all(loss in each.ruled_out for each in screenings)
            ],
            {loss: cases for each in screenings for loss, cases in each.not_ruled_out.items()},
            any(each.as_deterministic for each in screenings),
        ),
        trials=TrialLog.joined([each.trials for each in comparisons]),
        retired=sorted({case for each in comparisons for case in each.retired} - rows.keys()),
        edits=[edit for each in comparisons for edit in each.edits],
    )
