"""Simulations and plans of cluster trials."""

import json
from math import sqrt

import numpy as np
import pytest
from pytest import approx

from tests.planning.live_trials import build_clusters, measure_live_power
from tsna_sdk import Design, TableError, planning, tables
from tsna_sdk.analysis.columns import Columns, CovariateValues, Units
from tsna_sdk.analysis.regression import Regression
from tsna_sdk.planning.conditions import build_scenario
from tsna_sdk.planning.trials import SimulatedTrials

WIDE = planning.Normal(0, 3)
NARROW = planning.Normal(0, 1)


def simulate_clusters(clusters, replications=2_000, options=None, **fields):
    design = Design(**({"budget": 60, "method": "balanced", "clustered": True} | fields))
    models = [NARROW] * len(design.arms)
    return planning.simulate(design, *models, clusters=clusters, replications=replications, seed=1, **(options or {}))


def build_columns(outcomes, trial):
    """Return one simulated trial's clusters as a live trial's analysis takes them."""
    parts = []
    for values, period, member_count, _ in outcomes.batches:
        stratum, arm, trials = (values.expand_cells(index) for index in np.indices(values.counts.shape))
        period = np.full(arm.size, period[trial] * (outcomes.design.method == "field"))
        parts.append(np.array([arm, period, stratum, member_count, values.y, values.x])[:, trials == trial])
    *labels, count, mean, baseline = np.hstack(parts)
    arm, period, stratum = np.array(labels, dtype=np.intp)
    covariates, zeros = {"x": CovariateValues(baseline, np.full(arm.size, -1))}, np.zeros_like(arm)
    units = Units(arm, period, zeros, stratum, zeros, np.arange(arm.size), covariates)
    return Columns(units, count, count, mean)


@pytest.mark.parametrize("method", ["field", "balanced"])
@pytest.mark.parametrize("cluster_weight", ["members", "equal"])
@pytest.mark.parametrize(("stratum_count", "roster"), [(0, False), (3, False), (8, True), (24, True)])
def test_simulated_fit_equals_live_regression(method, cluster_weight, stratum_count, roster):
    design = Design(
        budget=48,
        method=method,
        baseline="x",
        strata=range(stratum_count),
        clustered=True,
        cluster_weight=cluster_weight,
    )
    clusters = planning.Clustering(8, 0.2, 0.6, correlation=0.5, strata_share=0.2)
    scenario = build_scenario(design, [WIDE, NARROW], clusters=clusters, roster=roster, attrition=0.2)
    trials = SimulatedTrials(scenario, 5, np.random.default_rng(1))
    simulated = trials.run().fit.against_control
    live = Regression(design, build_columns(trials.get_outcomes(), 3)).fit.against_control
    for name in ("effect", "interval_error", "degrees_of_freedom"):
        assert getattr(simulated, name)[0, 3] == approx(getattr(live, name)[0, 0])


@pytest.mark.parametrize(("size_cv", "correlation"), [(0, 0), (0.6, 0), (0.6, 0.7)])
def test_error_matches_design_effect(size_cv, correlation):
    clusters = planning.Clustering(20, 0.1, size_cv, correlation=correlation)
    result = simulate_clusters(clusters, 4_000, budget=120, baseline="x" if correlation else None)
    expected_variance = 4 / 120 * (0.1 * (1 + size_cv**2) + 0.9 / 20) * (1 - correlation**2)
    assert result.rmse == approx(sqrt(expected_variance), rel=0.04)


def test_roster_with_more_strata_than_needed_keeps_pairs_whole():
    clusters = planning.Clustering(20, 0.1, strata_share=0.5)
    result = simulate_clusters(clusters, options={"roster": True}, strata=range(100))
    assert result.rmse == approx(sqrt(4 / 60 * 0.145 * 0.5), rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    "fields", [{"early_stop": True}, {"treatment": ["a", "b", "c"], "method": "field", "strata": ["n", "s"]}]
)
def test_coverage_holds_with_interim_analyses(fields):
    result = simulate_clusters(planning.Clustering(10, 0.1, 0.5), 1_000, {"waves": 3}, budget=240, **fields)
    assert 0.925 < result.coverage < 0.985


@pytest.mark.slow
def test_planned_power_matches_live_trials(tmp_path):
    clusters = planning.Clustering(4, 0.4, 0.6, correlation=0.6)
    design = Design(budget=8, method="balanced", baseline="x")
    plan = planning.plan(NARROW, NARROW, budget=20, power=0.7, clusters=clusters, design=design)
    live_power = measure_live_power(tmp_path, plan, lambda rng: build_clusters(rng, plan), 80)
    assert live_power == approx(plan.power, abs=0.13)


def write_past_trial(path, stratum_count=300):
    """Write pairs of clusters, whose means' variance is half from the baseline and a quarter from the strata."""
    rng, rows = np.random.default_rng(1), ["arm,outcome,before,school,class"]
    for school in range(stratum_count):
        level, size = rng.normal(0, 0.5), rng.integers(3, 6)
        for arm in (0, 1):
            baseline = rng.normal(0, sqrt(0.5))
            outcomes = rng.normal(level + baseline + rng.normal(0, 0.5), 0.1, size)
            rows += [f"{arm},{outcome:.3f},{baseline:.3f},s{school},c{school}-{arm}" for outcome in outcomes]
    path.write_text("\n".join(rows), "utf-8")
    return path


def test_past_trial_measures_explained_variance_of_cluster_means(tmp_path):
    path = write_past_trial(tmp_path / "past.csv")
    clusters = tables.read_past_trial(path, baseline="before", stratum="school", cluster="class").clusters
    measured = clusters.correlation**2, clusters.strata_share, clusters.size_strata_share
    assert measured == approx((0.5, 0.25, 1), abs=0.08)


def test_past_trial_rejects_cluster_in_several_strata(tmp_path):
    with pytest.raises(TableError, match="several strata"):
        tables.read_past_trial(write_past_trial(tmp_path / "past.csv", 5), stratum="outcome", cluster="class")


@pytest.mark.slow
def test_plan_command_credits_past_baseline_and_strata(tmp_path, run_cli):
    path = write_past_trial(tmp_path / "past.csv")
    columns = "--cluster", "class", "--baseline", "before", "--stratum", "school"
    aim = "--gap", 0.5, "--power", 0.8, "--method", "balanced"
    plan = json.loads(run_cli("plan", "--data", path, *columns, *aim, "--roster", "--json")[1])
    assert plan["budget"] / plan["balanced_budget"] == approx(0.28, abs=0.06)
