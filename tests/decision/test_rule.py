"""Properties of step 5 and step 6, on seeded examples."""

import itertools
import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from selfrelease.decision.flips import ALTERNATIVES, MAX_ROUNDS, PARTIAL_ALTERNATIVES, classify
from selfrelease.decision.policy import Intent, Policy
from selfrelease.decision.rules import Rules
from selfrelease.decision.statistics import e_value, sign_test, wilson_interval
from selfrelease.decision.trials import CaseTrials, Pair, TrialSummary, summaries_of
from tests.support.simulation import rules_for, simulate

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
chances = some.floats(0, 1)
noisy_suites = some.lists(some.tuples(chances, chances), min_size=1, max_size=30)
seeds = some.integers(0, 1 << 30).map(random.Random)


@seeded
@given(chances, some.integers(1, 4))
def test_evidence_against_a_true_null_does_not_grow_on_average(rate, rounds):
    mean = 0
    for outcomes in itertools.product([True, False], repeat=2 * rounds):
        chance = math.prod(rate if passed else 1 - rate for passed in outcomes)
        mean += chance * e_value(
            zip(outcomes[::2], outcomes[1::2], strict=True), ALTERNATIVES + PARTIAL_ALTERNATIVES
        )
    assert mean <= 1 + 1e-9


@seeded
@given(noisy_suites, seeds, some.booleans())
def test_each_case_lands_in_one_list_and_only_suspects_get_fresh_pairs(suite, chance, costly):
    gated = simulate(chance, *zip(*suite, strict=True), rules_for(), costly)
    assert sorted(case.id for case in gated.flips.cases) == sorted(case.id for case in gated.cases)
    assert all(len(case.fresh) <= (MAX_ROUNDS if case.direction else 0) for case in gated.cases)


@seeded
@given(noisy_suites, seeds)
def test_no_suspected_regression_is_left_open_by_a_promotion(suite, chance):
    gated = simulate(
        chance,
        *zip(*suite, strict=True),
        rules_for("refactor", max_regression_rate=1, min_fixes_per_regression=0),
    )
    assert gated.outcome != "promote" or all(case.direction > 0 for case in gated.flips.unconfirmed)


@seeded
@given(some.lists(some.tuples(some.booleans(), some.booleans()), min_size=1, max_size=40), some.booleans())
def test_deterministic_code_gets_the_plain_verdict(suite, costly):
    gated = simulate(random.Random(0), *zip(*suite, strict=True), rules_for(), costly)
    assert (gated.outcome == "promote") == ((False, True) in suite and (True, False) not in suite)
    assert gated.flips.noisy == []


@seeded
@given(noisy_suites, seeds, some.data())
def test_an_outage_never_promotes_and_never_turns_a_promotion_into_a_discard(suite, chance, data):
    rules = rules_for()
    gated = simulate(chance, *zip(*suite, strict=True), rules)
    data.draw(some.sampled_from(gated.cases)).add(TrialSummary("main", "fresh", 99, None, "down"))
    codes = {reason.code for reason in rules.reasons(classify(gated.cases, rules.policy))}
    assert "unscored" in codes
    assert gated.outcome != "promote" or "no-gain" not in codes


def test_a_no_op_is_seldom_promoted_and_seldom_blocked_as_a_refactor():
    chance, promoted = random.Random(1), {"fix": 0, "refactor": 0}
    for kind, _ in itertools.product(promoted, range(200)):
        rates = [chance.betavariate(0.34, 0.24) for _ in range(60)]
        promoted[kind] += simulate(chance, rates, rates, rules_for(kind)).outcome == "promote"
    assert promoted["fix"] <= 10
    assert promoted["refactor"] >= 190


def test_fifty_obvious_fixes_are_not_confirmed_one_by_one_where_reruns_cost():
    costly, free = (
        simulate(random.Random(0), [0] * 50, [1] * 50, rules_for(), each) for each in (True, False)
    )
    assert (costly.outcome, len(costly.flips.fixed), len(costly.flips.unconfirmed)) == ("promote", 3, 47)
    assert (free.outcome, len(free.flips.fixed)) == ("promote", 50)


def test_enough_fixes_are_confirmed_to_pay_for_the_regressions():
    gated = simulate(
        random.Random(0), [0] * 50 + [1] * 4, [1] * 50 + [0] * 4, rules_for(max_regression_rate=1)
    )
    assert (gated.outcome, len(gated.flips.regressed)) == ("promote", 4)
    assert 8 <= len(gated.flips.fixed) < 50


def test_a_wide_thin_loss_is_drift():
    chance = random.Random(0)
    gated = simulate(chance, [0] * 5 + [0.9] * 300, [1] * 5 + [0.8] * 300, rules_for(max_regression_rate=1))
    assert [reason.code for reason in rules_for(max_regression_rate=1).reasons(gated.flips)] == ["drift"]


def test_a_tied_case_counts_in_the_pool():
    case = CaseTrials("tied")
    case.add(*summaries_of([Pair(True, False), Pair(False, True)], "first"))
    assert classify([case], rules_for(trials=2).policy).drift == (1, 1)


def test_known_values():
    assert sign_test(9, 1) == pytest.approx(11 / 1024)
    assert sign_test(0, 0) == 1
    assert wilson_interval(7, 10) == pytest.approx((0.3968, 0.8922), abs=1e-4)


def test_attempts_raise_the_threshold_for_gains_and_not_for_regressions():
    def rounds(attempts):
        rules = Rules(Policy(max_regression_rate=1), Intent(kind="fix", summary="s", attempts=attempts))
        return [len(case.fresh) for case in simulate(random.Random(0), [0, 1], [1, 0], rules, False).cases]

    assert (rounds(1), rounds(100)) == ([4, 4], [7, 4])
