"""The simulator's minimization and rerandomization, against the live rules and closed forms."""

import numpy as np
import pytest
from pytest import approx

from tsna_sdk import Candidate, Design, planning
from tsna_sdk.allocation import rerandomization
from tsna_sdk.planning.conditions import build_scenario
from tsna_sdk.planning.trials import SimulatedTrials

BUDGET, BASELINES = 48, ["a", "b", "c", "d"]
MODEL = planning.Normal(0, 1, correlation=0.6)


def measure_distance(baselines, arms):
    whitened = rerandomization.whiten_columns(baselines, np.zeros(len(arms), dtype=int))
    return rerandomization.compute_distances(whitened, arms)


def measure_simulated_distances(design, roster, trial_count=200):
    """Return each simulated trial's Mahalanobis distance between its arms."""
    trials = SimulatedTrials(build_scenario(design, [MODEL] * 2, roster=roster), trial_count, np.random.default_rng(1))
    trials.run()
    parts = []
    for values, _, _, other_baselines in trials.get_outcomes().batches:
        _, arms, trial_indexes = (values.expand_cells(index) for index in np.indices(values.counts.shape))
        parts.append(np.column_stack([trial_indexes, arms, values.x, other_baselines]))
    table = np.vstack(parts)
    by_trial = [table[table[:, 0] == index] for index in range(trial_count)]
    return [measure_distance(rows[:, 2:], rows[:, 1].astype(int)) for rows in by_trial]


@pytest.mark.slow
@pytest.mark.parametrize("allocation", ["blocks", "minimization"])
def test_simulated_balance_matches_live_trials(create_trial, allocation):
    rng, live_distances = np.random.default_rng(1), []
    for seed in range(30):
        with create_trial(
            seed=seed, budget=BUDGET, method="balanced", baseline=BASELINES, allocation=allocation
        ) as trial:
            baselines = rng.standard_normal((BUDGET, len(BASELINES)))
            roster = [
                Candidate(str(index), None, dict(zip(BASELINES, row, strict=True)))
                for index, row in enumerate(baselines)
            ]
            is_treated = {item.subject: item.arm == "treatment" for item in trial.allocate_roster(roster)}
            live_distances.append(measure_distance(baselines, np.array([is_treated[item.subject] for item in roster])))
    assert np.mean(measure_simulated_distances(trial.design, roster=True)) == approx(np.mean(live_distances), abs=0.3)


def test_blocks_without_roster_leave_chance_imbalance():
    design = Design(budget=BUDGET, method="balanced", baseline=BASELINES)
    assert np.mean(measure_simulated_distances(design, roster=False)) == approx(len(BASELINES), abs=0.5)


def test_unbalanced_baselines_inflate_variance_by_closed_form():
    design = Design(budget=BUDGET, method="balanced", baseline=BASELINES)
    result = planning.simulate(design, MODEL, MODEL, replications=6_000, seed=1)
    assert result.rmse**2 == approx(4 / BUDGET * 0.64 * (BUDGET - 3) / (BUDGET - 3 - len(BASELINES)), rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("allocation", ["blocks", "minimization"])
@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"ratio": [7, 3], "method": "balanced"}, {"attrition": 0.2}),
        ({"treatment": ["a", "b", "c"], "strata": ["n", "s"], "budget": 140}, {"waves": 2}),
        ({"cap": True}, {"selective_attrition": 0}),
        ({}, {"clusters": planning.Clustering(3, 0.2, 0.5), "attrition": 0.3}),
    ],
)
def test_coverage_holds_under_balancing(allocation, fields, options):
    design = Design(**({"budget": 80, "baseline": BASELINES[:3], "allocation": allocation} | fields))
    models = [MODEL.with_mean(0.5), *[MODEL] * len(design.treatments)]
    result = planning.simulate(design, *models, replications=600, seed=1, roster=True, **options)
    assert 0.925 < result.coverage < 0.995


def test_minimization_keeps_correlation_of_resampled_baselines():
    x, noise = np.random.default_rng(1).standard_normal((2, 2_000))
    past = planning.Empirical(2 * x + noise, x)
    design = Design(budget=40, method="balanced", baseline="x", allocation="minimization")
    assert planning.simulate(design, past, past, replications=2_000, seed=1).rmse ** 2 == approx(4 / 40, rel=0.1)
