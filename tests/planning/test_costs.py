"""Plans and simulations in money, against closed forms and live trials."""

import json
import shlex
from math import sqrt

import numpy as np
import pytest
from pytest import approx

from tsna_sdk import Design, Experiment, InvalidInput, planning

pytestmark = pytest.mark.usefixtures("quick_plans")

NORMAL = planning.Normal(0, 1)
COST = {"treatment": 9, "control": 1}
Z_FOR_POWER = 2.8016


@pytest.fixture(scope="module")
def full_plan(quick_plans):
    """A plan with every feature, whose costly arm has a third of the other's SD."""
    arms = planning.Normal(0, 1, 0.6), planning.Normal(0, 3, 0.6)
    return planning.plan(
        *arms, cost=[9, 1], power=0.8, gap=0.25, design=Design(budget=8, baseline="x", early_stop=True)
    )


def test_savings_list_each_feature_in_order(full_plan):
    features = [step.feature for step in full_plan.savings]
    assert features == ["plain", "covariates", "costs", "adapting", "early stopping"]


def test_savings_match_closed_forms(full_plan):
    # The treated shares are 0.5, 0.5, 0.25 and 0.1. The arms' slopes differ by 1.2, which adds 1.44 to the variance.
    variances = np.array([20, 0.64 * 20 + 1.44, 0.64 * 16 + 1.44, 0.64 * 20 + 1.44])
    expected_amounts = (Z_FOR_POWER / 0.25) ** 2 * variances * [5, 5, 3, 1.8]
    assert [step.mean_spent for step in full_plan.savings[:4]] == approx(expected_amounts, rel=0.08)


def test_each_saving_is_against_previous_row(full_plan):
    amounts = np.array([step.mean_spent for step in full_plan.savings])
    assert [step.saving for step in full_plan.savings[1:]] == approx(1 - amounts[1:] / amounts[:-1], abs=0.001)


def test_adaptive_saving_excludes_costs_and_stopping(full_plan):
    assert full_plan.adaptive_saving == approx(1 - 14.24 * 1.8 / (11.68 * 3), abs=0.07)


def test_plan_text_has_row_for_each_feature(full_plan):
    assert sum(line.startswith("  + ") for line in str(full_plan).splitlines()) == 4


def test_saving_within_monte_carlo_error_is_shown_as_unclear(full_plan):
    savings = (*full_plan.savings[:-1], full_plan.savings[-1].model_copy(update={"saving": 0.0}))
    assert "An unclear saving is within" in str(full_plan.model_copy(update={"savings": savings}))


@pytest.mark.parametrize("treatments", [["cheap", "costly"], ["costly", "cheap"]])
def test_power_is_for_treatment_with_smallest_share(treatments):
    design = Design(budget=8, treatment=treatments, method="balanced")
    cost = {"cheap": 1, "costly": 16, "control": 1}
    assert planning.plan(*[NORMAL] * 3, cost=cost, budget=900, gap=0.3, design=design).best_treatment == "costly"


def test_planned_design_has_funds_and_no_cap(full_plan):
    assert (full_plan.design.funds, full_plan.design.max_budget) == (full_plan.funds, None)


def test_savings_show_loss_when_costly_arm_is_noisy():
    design = Design(budget=8, method="balanced")
    plan = planning.plan(planning.Normal(0, 9), NORMAL, cost=[9, 1], power=0.8, gap=1, design=design)
    assert plan.savings[-1].saving == approx(1 - (81 * 4 + 4 / 3) * 3 / (82 * 2 * 5), abs=0.08)


def test_funds_give_minimum_detectable_effect():
    plan = planning.plan(NORMAL, NORMAL, cost=COST, funds=3_000, power=0.8, design=Design(budget=8, method="balanced"))
    assert plan.minimum_detectable_effect == approx(Z_FOR_POWER * (3 + 1) / sqrt(3_000), rel=0.04)


def test_budget_with_costs_plans_no_funds():
    plan = planning.plan(planning.Bernoulli(0.3), planning.Bernoulli(0.2), cost=COST, budget=400)
    assert (plan.funds, plan.mean_spent) == (None, 1_200)


def plan_clusters(clusters, **options):
    design = Design(budget=8, method="balanced")
    return planning.plan(NORMAL, NORMAL, cost=400, member_cost=9, clusters=clusters, design=design, **options)


def test_best_cluster_size_matches_raudenbush():
    plan = plan_clusters(planning.Clustering(None, 0.1), budget=20)
    assert plan.clusters.size == plan.best_cluster_size == round(sqrt(400 / 9 * 0.9 / 0.1))


def test_given_cluster_size_sets_cost_of_whole_cluster():
    assert plan_clusters(planning.Clustering(5, 0.1), budget=20).design.costs == (445, 445)


def test_best_cluster_size_leaves_ten_clusters():
    assert plan_clusters(planning.Clustering(None, 0), funds=13_000).budget == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"funds": 1_000}, "funds requires cost"),
        ({"funds": 0, "cost": 1}, "funds must be > 0"),
        ({"funds": 10, "cost": 5}, "pay for at least"),
        ({"funds": 1_000, "budget": 100, "cost": 1}, "got budget, funds"),
        ({"budget": 100, "cost": [1, 2, 3]}, "one for each arm"),
        ({"budget": 100, "cost": {"voucher": 1, "control": 1}}, "name every arm"),
        ({"budget": 100, "cost": [1, 0]}, "must be > 0"),
        ({"budget": 100, "cost": 1, "member_cost": 1}, "requires clusters"),
        ({"budget": 100, "clusters": planning.Clustering(None, 0.1)}, "Cluster size is required"),
    ],
)
def test_plan_rejects_invalid_money(options, message):
    with pytest.raises(InvalidInput, match=message):
        planning.plan(NORMAL, NORMAL, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({}, {}),
        ({"method": "paper"}, {}),
        ({"strata": ["a", "b"]}, {"roster": True}),
        ({"strata": range(300)}, {"roster": True}),
        ({"baseline": "x", "allocation": "minimization"}, {}),
        ({"treatment": ["a", "b", "c"], "cost": {"a": 20, "b": 2, "c": 2, "control": 1}}, {}),
    ],
)
def test_simulated_trial_spends_its_funds(fields, options):
    design = Design(**({"cost": COST, "funds": 1_800} | fields))
    models = [planning.Normal(-1, 1), *[planning.Normal(0, 3)] * len(design.treatments)]
    result = planning.simulate(design, *models, replications=100, seed=1, **options)
    assert result.mean_spent == approx(1_800, rel=0.015)


def test_budget_caps_simulated_funds():
    design = Design(budget=100, cost=COST, funds=10_000)
    assert planning.simulate(design, NORMAL, NORMAL, replications=10, seed=1).mean_subjects == 100


@pytest.mark.slow
def test_simulation_with_funds_agrees_with_live_trials(create_trial):
    rng, live_figures, trial_count = np.random.default_rng(1), [], 25
    for seed in range(trial_count):
        with create_trial(seed=seed, budget=None, cost=COST, funds=300) as trial:
            for _ in range(2):
                allocations = [item for item in trial.allocate_roster(range(300)) if not item.repeat]
                trial.record_many(
                    {item.subject: rng.normal(0, 3 if item.arm == "control" else 1) for item in allocations}
                )
            status = trial.status()
            live_figures.append([status.pi_hat, status.spent, status.allocated])
    result = planning.simulate(trial.design, NORMAL, planning.Normal(0, 3), replications=4_000, seed=1)
    assert np.mean(live_figures, 0) == approx([result.pi_hat_mean, result.mean_spent, result.mean_subjects], rel=0.08)


def test_plan_command_carries_costs_into_new_trial(run_cli):
    names = "--treatment", "voucher", "--control", "none"
    plan = json.loads(run_cli("plan", "--sd", 1, 1, "--cost", 12.5, 2, *names, "--regret", 0.02, "--json")[1])
    run_cli(*shlex.split(plan["command"])[1:])
    with Experiment.open("trial.tsna") as trial:
        assert (trial.design.cost, trial.design.funds) == ({"voucher": 12.5, "none": 2}, plan["funds"])


def test_simulate_command_reports_spending(run_cli):
    options = "--cost", "treatment=9", "--cost", "control=1", "--funds", 600, "--replications", 20
    results = json.loads(run_cli("simulate", "--sd", 1, 1, *options, "--json")[1])
    assert results["balanced"]["mean_spent"] == approx(600, abs=9)


def test_cost_may_spell_arm_with_other_case_or_spacing():
    cost = {"Control": 1, "a": 2, "b": 3, "A+b": 4}
    assert Design(budget=40, factors={"a": ["no", "yes"], "b": ["no", "yes"]}, cost=cost).costs == (2, 3, 4, 1)


def test_cost_rejects_two_spellings_of_one_arm():
    with pytest.raises(InvalidInput, match="must name every arm"):
        Design(budget=40, cost={"treatment": 1, "control": 2, "Control": 3})
