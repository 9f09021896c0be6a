"""`compare`: the gate's decision, on results that another harness made."""

from collections.abc import Sequence
from pathlib import Path

from selfrelease.core.text import clip, counted, some_of
from selfrelease.decision.policy import Intent, Kind, Policy
from selfrelease.decision.recorded import classify_recorded
from selfrelease.decision.rules import Rules
from selfrelease.decision.trials import CaseTrials, Pair
from selfrelease.decision.verdict import Answer, Comparison, Exhibit, Verdict
from selfrelease.release.result_files import Recorded, read_results

NAME = "results"


def compare(base: Path, candidate: Path, policy: Policy, kind: Kind) -> Verdict:
    before, after = read_results(base), read_results(candidate)
    cases, exhibits, uneven = [], {}, 0
    for case_id in {**before, **after}:
        old, new = (_scored(side.get(case_id, [])) for side in (before, after))
        trials = CaseTrials(case_id, added=case_id not in before, critical=any(each.critical for each in old))
        if trials.added:  # only a feature may claim that the base, which never ran it, would have failed
            old = [Recorded(case_id, kind != "feature" and each.passed) for each in new]
        trials.first = [
            Pair(bool(one.passed), bool(other.passed)) for one, other in zip(old, new, strict=False)
        ]
        if not trials.first:
            path, side = (base, before) if new else (candidate, after)
            trials.fault = f"{case_id} {'has no result in' if case_id in side else 'is missing from'} {path}."
        elif trials.lean:
            exhibits[case_id] = _exhibit(old, new, main_passed=trials.lean < 0)
        uneven += bool(trials.first) and len(old) != len(new)
        cases.append(trials)
    flips, warnings = classify_recorded(cases, policy)
    if added := [case.id for case in cases if case.added]:
        warnings.append(f"Only {candidate} has {some_of(added)}, so they offset no regression.")
    if uneven:
        warnings.append(f"{counted(uneven, 'case')} had more trials on one side. Only pairs were used.")
    intent = Intent(kind=kind, summary=f"a {kind}, against {base}")
    rules = Rules(policy, intent)
    verdict = Verdict(
        str(candidate), intent, blueprints={NAME: Comparison(rules, flips, exhibits)}, warnings=warnings
    )
    return verdict.because(*rules.reasons(flips))


def _scored(trials: Sequence[Recorded]) -> list[Recorded]:
    return [trial for trial in trials if trial.passed is not None]


def _exhibit(old: list[Recorded], new: list[Recorded], *, main_passed: bool) -> Exhibit:
    main = next(trial for trial in old if trial.passed == main_passed)
    candidate = next(trial for trial in new if trial.passed != main_passed)
    answers = (Answer(clip(trial.output)) for trial in (main, candidate))
    return Exhibit(clip(candidate.input), clip(candidate.expected), *answers)
