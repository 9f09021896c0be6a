"""Properties of the rule, on seeded examples."""

import itertools
import math
import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from selfrelease.decision.decide import decide
from selfrelease.decision.odds import Passes
from selfrelease.decision.policy import Intent, Policy
from selfrelease.decision.rules import Rules, outcome_of
from selfrelease.decision.screening import CRITICAL_BETS
from selfrelease.decision.statistics import (
    Table,
    e_value,
    fisher_p,
    mantel_haenszel_p,
    sign_e_value,
    tarone_level,
    wilson_interval,
)
from selfrelease.decision.trials import TrialSummary
from tests.benchmarks.noise import BREAKS, HALVES, HARMLESS, KNOWN, WIDE_LOSS, measure, measure_targets
from tests.support.simulation import miss_rate, rules_for, simulate

ALL = ["breaks", "halves", "wide-loss"]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=25)
chances = some.floats(0, 1)
noisy_suites = some.lists(some.tuples(chances, chances), min_size=1, max_size=12)
seeds = some.integers(0, 1 << 30).map(random.Random)


@seeded
@given(chances, some.integers(1, 4))
def test_evidence_against_a_true_null_does_not_grow_on_average(rate, rounds):
    mean = 0
    for outcomes in itertools.product([True, False], repeat=2 * rounds):
        chance = math.prod(rate if passed else 1 - rate for passed in outcomes)
        mean += chance * e_value(zip(outcomes[::2], outcomes[1::2], strict=True), CRITICAL_BETS)
    assert mean <= 1 + 1e-9


@pytest.mark.parametrize("tosses", [1, 7, 30])
def test_evidence_against_a_fair_coin_does_not_grow_on_average(tosses):
    wealth = (math.comb(tosses, wins) * sign_e_value(wins, tosses - wins) for wins in range(tosses + 1))
    assert sum(wealth) / 2**tosses == pytest.approx(1)


@seeded
@given(noisy_suites, seeds, some.booleans())
def test_each_case_lands_in_one_list_and_a_promotion_leaves_no_loss_open(suite, chance, costly):
    gated = simulate(chance, *zip(*suite, strict=True), rules_for("refactor"), costly)
    assert sorted(case.id for case in gated.flips.cases) == sorted(case.id for case in gated.cases)
    assert gated.outcome != "promote" or {"breaks", "halves"} <= set(gated.screening.ruled_out)


@pytest.mark.parametrize(
    ("loss", "known", "stated", "draws"),
    [
        *(("breaks", known, stated, 600) for known, stated in ((0, 0.05), (10, 0.05), (3, 0.2))),
        *(("halves", known, stated, 400) for known, stated in ((0, 0.05), (3, 0.2))),
        ("critical", 10, 0.05, 40),
    ],
)
def test_a_loss_is_missed_no_more_often_than_is_stated(loss, known, stated, draws):
    assert miss_rate(random.Random(0), loss, known, draws, stated) <= stated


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
    codes = {reason.code for reason in decide(gated.cases, rules).reasons}
    assert "unscored" in codes
    assert gated.outcome != "promote" or "no-gain" not in codes


@seeded
@given(noisy_suites, seeds)
def test_a_gate_that_is_cut_short_never_promotes(suite, chance):
    rules = rules_for("refactor")
    gated = simulate(chance, *zip(*suite, strict=True), rules)
    longest = max(gated.cases, key=lambda case: len(case.evidence.trials))
    cut = longest.without_trials()
    cut.add(*longest.evidence.trials[:1])
    others = [case for case in gated.cases if case is not longest]
    assert outcome_of(decide([*others, cut], rules).reasons) != "promote"


@pytest.mark.parametrize("truth", [HARMLESS, "fix: no change", "fixes 1", BREAKS, HALVES, WIDE_LOSS])
def test_wrong_verdicts_are_rare(truth):
    wrong, _ = measure(truth, KNOWN, 20, 20, "test")
    assert wrong <= 0.05


def test_declared_targets_buy_the_power_to_see_a_small_gain():
    promoted, _ = measure_targets(20, "test", known=0)
    assert promoted >= 0.9


def test_history_makes_a_noisy_suite_cheaper():
    rates = [0.99, 0.01, 0.5, 0.2] * 10
    known = [Passes(round(20 * rate), 20 - round(20 * rate)) for rate in rates]
    cold, warm = (
        sum(
            simulate(random.Random(seed), rates, rates, rules_for("refactor"), history=each).cost
            for seed in range(5)
        )
        for each in ((), known)
    )
    assert warm < 0.8 * cold


@pytest.mark.parametrize("history", [Passes(40, 0), Passes(0, 40)])
@pytest.mark.parametrize(
    ("main", "candidate", "outcome"), [(0, 0, "promote"), (1, 1, "promote"), (1, 0, "discard")]
)
def test_a_wrong_history_makes_no_flip_and_excuses_none(history, main, candidate, outcome):
    gated = simulate(random.Random(0), [main, 1], [candidate, 1], rules_for("refactor"), history=[history])
    assert gated.outcome == outcome


def test_a_gain_that_only_history_speaks_for_does_not_hold_a_fix():
    rates, history = [0.98, 0.6, 0.98, 0.98, 0.6, 0.98, 0.98, 0.6], [Passes(9, 0)] + [Passes(1, 12)] * 7
    gates = [simulate(random.Random(seed), rates, rates, rules_for(), history=history) for seed in (16, 37)]
    assert [each.codes for each in gates] == [["no-gain"]] * 2


def test_a_critical_case_is_held_to_more():
    def promoted(**marks):
        gates = (
            simulate(random.Random(seed), [1] * 9, [0.78] + [1] * 8, rules_for("refactor"), **marks)
            for seed in range(30)
        )
        return sum(each.outcome == "promote" for each in gates)

    assert promoted(critical=[0]) <= 1
    assert promoted() > 10


def test_one_slip_does_not_discard_a_feature():
    def promoted(rate):
        rates = [0] * 3 + [1] * 5, [rate] * 3 + [1] * 5
        gates = (
            simulate(random.Random(seed), *rates, rules_for("feature"), added=range(3)) for seed in range(40)
        )
        return sum(each.outcome == "promote" for each in gates)

    assert promoted(0.9) >= 39
    assert promoted(0.2) <= 1


def test_a_quick_gate_runs_each_case_once_and_says_what_is_open():
    gated = simulate(random.Random(0), [1] * 9, [1] * 9, replace(rules_for("refactor"), quick=True))
    assert (gated.outcome, gated.cost, gated.screening.not_ruled_out["halves"]) == ("promote", 1, 9)


@pytest.mark.parametrize(
    ("cases", "calls_services", "runs", "ruled_out"),
    [(100, False, 700, ALL), (1000, False, 4000, ["breaks", "wide-loss"]), (1000, True, 7000, ALL)],
)
def test_code_that_calls_no_service_and_never_varies_is_screened_only_so_long(
    cases, calls_services, runs, ruled_out
):
    rules = replace(rules_for("refactor"), calls_services=calls_services)
    gated = simulate(random.Random(0), [1] * cases, [1] * cases, rules)
    assert (gated.outcome, gated.cost * 2 * cases) == ("promote", pytest.approx(runs, rel=0.15))
    assert (gated.screening.ruled_out, gated.screening.as_deterministic) == (ruled_out, ruled_out != ALL)


def test_many_first_trials_leave_room_to_confirm():
    assert simulate(random.Random(0), [1, 1], [0, 1], rules_for("refactor", trials=100)).codes == [
        "regression"
    ]


def test_a_discard_spends_nothing_on_screening_where_runs_cost():
    gated = simulate(random.Random(0), [1] * 40, [0] + [1] * 39, rules_for("refactor"))
    assert [len(case.evidence.trials) for case in gated.cases[1:]] == [2] * 39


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
    gated = simulate(
        random.Random(0), [0] * 5 + [0.9] * 100, [1] * 5 + [0.75] * 100, rules_for(max_regression_rate=1)
    )
    assert gated.codes == ["drift"]


def test_known_values():
    assert wilson_interval(7, 10) == pytest.approx((0.3968, 0.8922), abs=1e-4)
    assert fisher_p(Table(3, 1, 1, 3)) == pytest.approx(17 / 70)
    assert tarone_level([Table(5, 0, 0, 5)] * 2 + [Table(1, 0, 0, 1)] * 9, 0.05) == 0.025
    # Ten tables of one trial a side, nine of them lost, give McNemar's test.
    assert mantel_haenszel_p([Table(1, 0, 0, 1)] * 9 + [Table(0, 1, 1, 0)]) == pytest.approx(0.0134, abs=1e-4)


def test_attempts_raise_the_threshold_for_gains_and_not_for_regressions():
    def rounds(attempts):
        rules = Rules(Policy(max_regression_rate=1), Intent(kind="fix", summary="s", attempts=attempts))
        return [
            len(case.evidence.pairs["fresh"])
            for case in simulate(random.Random(0), [0, 1], [1, 0], rules, False).cases
        ]

    assert (rounds(1), rounds(100)) == ([5, 4], [9, 4])
