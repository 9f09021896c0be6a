"""`compare`: the gate's decision, on results that another harness made."""

from pathlib import Path

from selfrelease.core.text import clip, counted, some_of
from selfrelease.decision.policy import Intent, Kind, Policy
from selfrelease.decision.recorded import classify_recorded
from selfrelease.decision.rules import Rules
from selfrelease.decision.trials import CaseTrials, Pair
from selfrelease.decision.verdict import Answer, Comparison, Exhibit, Verdict
from selfrelease.release.result_files import Recorded, match_results

NAME = "results"


def compare(base: Path, candidate: Path, policy: Policy, kind: Kind) -> Verdict:
    cases, exhibits, not_compared, uneven = [], {}, [], 0
    matched = match_results(base, candidate)
    overlap = any(case.old for case in matched)
    for case in matched:
        old, new = case.old, case.new
        trials = CaseTrials(case.id, added=case.added, critical=case.critical, fault=case.fault)
        if case.added and kind == "feature":  # only a feature may claim that the base would have failed
            old = [Recorded(case.id, False, "not run")] * len(new)
        if not old and not trials.fault:
            not_compared.append(case.id)
            if overlap and all(each.passed for each in new):  # it cannot be a regression
                continue
            trials.fault = f"{case.id} has no result in {base} to compare with."
        if not trials.fault:
            pairs = zip(old, new, strict=False)
            trials.first = [Pair(bool(one.passed), bool(other.passed)) for one, other in pairs]
        if trials.lean:
            exhibits[case.id] = _exhibit(old, new, main_passed=trials.lean < 0)
        uneven += bool(trials.first) and len(old) != len(new)
        cases.append(trials)
    flips, warnings = classify_recorded(cases, policy)
    if not_compared:
        warnings.append(
            f"{counted(len(not_compared), 'case')} not compared, for lack of a result in {base}: "
            f"{some_of(not_compared, 10)}."
        )
    if added := [case.id for case in cases if case.added and case.first]:
        warnings.append(
            f"Only {candidate} has {some_of(added)}. For a feature they count as failing in {base}, "
            "which never ran them, and they offset no regression."
        )
    if uneven:
        warnings.append(f"{counted(uneven, 'case')} had more trials on one side. Only pairs were used.")
    intent = Intent(kind=kind, summary=f"a {kind}, against {base}")
    rules = Rules(policy, intent)
    verdict = Verdict(
        str(candidate), intent, blueprints={NAME: Comparison(rules, flips, exhibits)}, warnings=warnings
    )
    return verdict.because(*rules.reasons(flips))


def _exhibit(old: list[Recorded], new: list[Recorded], *, main_passed: bool) -> Exhibit:
    main = next(trial for trial in old if trial.passed == main_passed)
    candidate = next(trial for trial in new if trial.passed != main_passed)
    answers = (Answer(clip(trial.output)) for trial in (main, candidate))
    return Exhibit(clip(candidate.input), clip(candidate.expected), *answers)
