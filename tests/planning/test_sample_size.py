"""Plans for trials of single subjects, against textbook sizes and live trials."""

import json
import shlex
from math import sqrt

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from tests.planning.live_trials import build_subjects, measure_live_power
from tsna_sdk import Design, Experiment, InvalidInput, planning
from tsna_sdk.planning.scenario import shift_to_gap

WIDE = planning.Normal(0, 3)
NARROW = planning.Normal(0, 1)


def compute_t_test_power(effect, budget):
    return stats.nct.sf(stats.t.ppf(0.975, budget - 2), budget - 2, effect * sqrt(budget) / 2)


@pytest.fixture(scope="module")
def equal_sd_plan():
    return planning.plan(NARROW, NARROW, power=0.8, gap=0.5)


@pytest.fixture(scope="module")
def unequal_sd_plan():
    return planning.plan(WIDE, NARROW, regret=0.02)


@pytest.mark.slow
def test_budget_for_power_matches_t_test(equal_sd_plan):
    assert equal_sd_plan.budget == approx(128, abs=3)


def test_plan_with_equal_sds_saves_nothing(equal_sd_plan):
    assert "saves no subjects" in str(equal_sd_plan)


def test_plan_with_equal_sds_suggests_balanced(equal_sd_plan):
    assert equal_sd_plan.suggested_method == "balanced"


@pytest.mark.slow
def test_budget_for_rates_matches_formula():
    plan = planning.plan(planning.Bernoulli(0.3), planning.Bernoulli(0.25), confidence=0.95)
    # The normal formula gives 861. Equal arms can tie, which keeps the control, so an even budget needs 900.
    assert plan.budget == approx(880, rel=0.04)


@pytest.mark.slow
def test_plain_budget_for_regret_matches_formula(unequal_sd_plan):
    assert unequal_sd_plan.balanced_budget == approx(20 * (0.16997 / 0.02) ** 2, rel=0.03)


@pytest.mark.slow
def test_plan_with_unequal_sds_saves_by_adapting(unequal_sd_plan):
    plan = unequal_sd_plan
    assert (plan.saved / plan.balanced_budget, plan.adaptive_saving) == approx((0.17, 0.17), abs=0.02)
    assert plan.treated_share == approx(0.71, abs=0.02)
    assert plan.suggested_method == "field"


@pytest.mark.slow
def test_planned_budget_reproduces_its_regret(unequal_sd_plan):
    assert planning.plan(WIDE, NARROW, budget=unequal_sd_plan.budget).worst_regret == approx(0.02, rel=0.02)


@pytest.mark.slow
def test_adaptive_saving_excludes_gain_from_baseline():
    arms = [planning.Normal(0, 1, correlation=0.7)] * 2
    plan = planning.plan(*arms, confidence=0.9, gap=0.15, design=Design(budget=8, baseline="x"))
    assert plan.saved / plan.balanced_budget == approx(0.49, abs=0.04)
    assert plan.adaptive_saving < 0.02


@pytest.mark.slow
def test_minimum_detectable_effect_matches_t_test():
    plan = planning.plan(
        NARROW, NARROW, budget=100, power=0.9, attrition=0.2, design=Design(budget=8, method="balanced")
    )
    assert compute_t_test_power(plan.minimum_detectable_effect, 80) == approx(0.9, abs=0.01)


@pytest.mark.slow
def test_minimum_detectable_effect_is_among_those_who_take_up():
    plan = planning.plan(NARROW, NARROW, budget=20_000, power=0.8, take_up_rate=0.5)
    assert compute_t_test_power(plan.minimum_detectable_effect / 2, 20_000) == approx(0.8, abs=0.015)


@pytest.mark.slow
def test_minimum_detectable_effect_follows_direction_of_rates():
    plan = planning.plan(planning.Bernoulli(0.2), planning.Bernoulli(0.3), budget=586, power=0.8)
    assert plan.effects == approx({"treatment": -0.1}, abs=0.003)


@pytest.mark.slow
def test_non_inferiority_budget_matches_formula():
    design = Design(budget=8, binary=True, goal="minimize", margin=-0.05)
    plan = planning.plan(planning.Bernoulli(0.2), planning.Bernoulli(0.2), power=0.8, design=design)
    assert plan.budget == approx(4 * 0.16 * (2.8016 / 0.05) ** 2, rel=0.03)
    assert "non-inferiority margin of 0.05" in str(plan)


@pytest.mark.slow
def test_many_arm_power_is_for_named_contrast():
    design = Design(budget=8, treatment=["low", "high"], method="balanced")
    plan = planning.plan(planning.Normal(0.29, 1), planning.Normal(0.3, 1), NARROW, power=0.8, design=design)
    assert "for high against control" in str(plan)
    # Dunnett's multiplier for two comparisons is 2.212.
    assert plan.budget == approx(6 * ((2.212 + 0.8416) / 0.3) ** 2, rel=0.03)


@pytest.mark.slow
def test_planned_power_for_rates_matches_live_trials(tmp_path):
    plan = planning.plan(planning.Bernoulli(0.7), planning.Bernoulli(0.2), power=0.7, take_up_rate=0.8)

    def build_population(rng):
        return build_subjects(rng, plan, lambda rng, effect: int(rng.random() < 0.2 + effect))

    assert measure_live_power(tmp_path, plan, build_population, 80) == approx(plan.power, abs=0.13)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "got none"),
        ({"budget": 100, "confidence": 0.9}, "got budget, confidence"),
        ({"budget": 100, "power": 0.8, "gap": 1}, "leave out gap"),
        ({"power": 80, "gap": 1}, "power must be"),
        ({"confidence": 0.9}, "Give gap"),
        ({"regret": 1e-9}, "over the limit"),
        ({"power": 0.8, "gap": 1, "take_up_rate": 0.4, "design": Design(budget=8, margin=1)}, "no longer leads"),
    ],
)
def test_plan_rejects_invalid_aim(options, message):
    with pytest.raises(InvalidInput, match=message):
        planning.plan(WIDE, NARROW, **options)


def test_plan_rejects_power_that_no_rate_reaches():
    with pytest.raises(InvalidInput, match="No possible effect"):
        planning.plan(planning.Bernoulli(0.9), planning.Bernoulli(0.9), budget=20, power=0.8)


@pytest.mark.slow
def test_plan_command_prints_minimum_detectable_effect(run_cli):
    _, output, _ = run_cli("plan", "--rate", 0.3, 0.3, "--budget", 712, "--power", 0.8, "--json")
    assert json.loads(output)["minimum_detectable_effect"] == approx(0.1, abs=0.003)


@pytest.mark.slow
def test_plan_command_creates_non_inferiority_trial(run_cli):
    _, output, _ = run_cli("plan", "--sd", 1, 1, "--margin", -0.5, "--power", 0.8, "--method", "balanced", "--json")
    run_cli(*shlex.split(json.loads(output)["command"])[1:])
    with Experiment.open("trial.tsna") as trial:
        assert trial.design.margins == (-0.5,)


@pytest.mark.slow
@pytest.mark.parametrize("fields", [{}, {"strata": ["a", "b"]}])
def test_budget_for_rare_counts_matches_formula(fields):
    plan = planning.plan(planning.Poisson(0.009), planning.Poisson(0.01), power=0.8, design=Design(budget=8, **fields))
    assert plan.budget == approx(2 * 0.019 * (2.8016 / 0.001) ** 2, rel=0.06)


@pytest.mark.slow
def test_plan_finds_worst_regret_of_rare_rate():
    plan = planning.plan(planning.Bernoulli(0.02), planning.Bernoulli(0.01), regret=0.005)
    rates = (0.02, 0.03, 0.04, 0.06)
    worst = max(
        planning.simulate(
            plan.design, planning.Bernoulli(rate), planning.Bernoulli(0.01), replications=50_000, seed=1
        ).regret
        for rate in rates
    )
    assert worst == approx(0.005, rel=0.1)
    assert not plan.saved


@pytest.mark.slow
def test_plan_with_combined_features_meets_aim():
    arms = planning.Normal(0, 2, 0.6), planning.Normal(0, 1, 0.6)
    plan = planning.plan(
        *arms, confidence=0.9, gap=0.2, attrition=0.2, design=Design(budget=8, baseline="x", early_stop=True, margin=1)
    )
    check = planning.simulate(
        plan.design, *shift_to_gap(plan.design, arms, 0.2), replications=20_000, seed=9, attrition=0.2
    )
    assert check.error_rate == approx(0.1, abs=0.012)
    assert plan.mean_subjects < plan.budget


@pytest.mark.slow
def test_power_plan_stops_to_prove_and_allows_for_delay():
    design = Design(budget=1_000, early_stop=True)
    prompt, late = (
        planning.plan(NARROW, NARROW, power=0.8, gap=0.2, design=design, delay=delay) for delay in (0, 0.25)
    )
    assert prompt.design.stop_rule == "prove"
    assert 790 < prompt.budget < 1.08 * 790
    assert prompt.subjects_at_no_effect > 0.98 * prompt.budget
    assert late.mean_subjects > prompt.mean_subjects + 80


@pytest.mark.slow
def test_plan_from_heavy_tails_claims_no_saving():
    outcomes = np.random.default_rng(1).lognormal(0, 2.5, 3_000)
    plan = planning.plan(planning.Empirical(4 * outcomes), planning.Empirical(outcomes), budget=300)
    assert plan.doubted > 0.5
    assert plan.saved == 0
    assert "no saving is claimed" in str(plan)


@pytest.mark.slow
def test_plan_from_small_trial_gives_cautious_budget():
    past = planning.Empirical(stats.norm.ppf((np.arange(20) + 0.5) / 20))
    plan = planning.plan(past, past, confidence=0.9, gap=0.3)
    assert plan.cautious_budget / plan.budget == approx(40 / stats.chi2.ppf(0.2, 40), rel=0.05)
