"""Flips from trials that another harness recorded, where nothing can be rerun."""

from collections import Counter
from collections.abc import Sequence

from selfrelease.core.text import counted, some_of
from selfrelease.decision.flips import Category, Flips, Threshold
from selfrelease.decision.policy import Policy
from selfrelease.decision.statistics import e_value
from selfrelease.decision.trials import CaseTrials, Pair


def classify_recorded(cases: Sequence[CaseTrials], policy: Policy) -> tuple[Flips, list[str]]:
    """Gives the flips, and warnings about those that the trials could not settle."""
    scored = [case for case in cases if not case.fault]
    # Where no result ever varies, a few repeats must not excuse a flip that one trial would count.
    shows_noise = any(len(set(case.first)) > 1 for case in scored)
    first_directions = Counter(case.first[0].candidate - case.first[0].main for case in scored)
    flips, unproven = Flips(), []
    for case in cases:
        category: Category
        if case.fault:
            category = "unscored"
        elif not case.direction:
            category = "stable_pass" if case.passed_on_main else "stable_fail"
        else:
            proven = _is_confirmed(case, first_directions[case.direction], len(scored), policy)
            at_face_value = len(case.first) == 1 or not shows_noise
            category = (
                ("fixed" if case.direction > 0 else "regressed") if proven or at_face_value else "noisy"
            )
            unproven += [case] if at_face_value and not proven else []
        flips.add(category, case)
    warnings = []
    if unproven:
        trials = counted(max(len(case.first) for case in unproven), "trial")
        warnings.append(
            f"With {trials} a side, nothing confirmed {counted(len(unproven), 'flip')}: they may be noise. "
            "To tell, give each side a folder of repeated runs."
        )
    if doubtful := [case.id for case in flips.noisy if set(case.first) == {Pair(True, False)}]:
        warnings.append(
            f"Too few trials to tell these from noise, though they lost every one: {some_of(doubtful, 5)}."
        )
    return flips, warnings


def _is_confirmed(case: CaseTrials, suspects: int, cases: int, policy: Policy) -> bool:
    """By the later trials of a suspect that the first one chose, or by all trials among all cases.

    Each of the two ways gets half of alpha.
    """
    halved = policy.model_copy(update={"alpha": policy.alpha / 2})
    pairs: list[tuple[bool, bool]] = [
        (pair.candidate, pair.main) if case.direction > 0 else pair for pair in case.first
    ]
    ways = [(pairs, cases), *([(pairs[1:], suspects)] if pairs[0] == (True, False) else [])]
    thresholds = [(evidence, Threshold.among(rivals, halved)) for evidence, rivals in ways]
    return any(
        e_value(evidence, threshold.alternatives) >= threshold.needed for evidence, threshold in thresholds
    )
