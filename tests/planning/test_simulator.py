"""The simulator, against closed forms and live trials."""

from math import sqrt

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from tests.helpers import load_nsw
from tsna_sdk import Candidate, Design, InvalidInput, planning

WIDE = planning.Normal(0, 3)
NARROW = planning.Normal(0, 1)


def test_balanced_trial_matches_closed_form():
    result = planning.simulate(
        Design(budget=400, method="balanced"), planning.Normal(0.2, 3), NARROW, replications=200_000, seed=1
    )
    error = sqrt(20 / 400)
    assert result.rmse == approx(error, abs=4 * result.rmse.error)
    assert result.regret == approx(0.2 * stats.norm.cdf(-0.2 / error), abs=4 * result.regret.error)
    assert (result.coverage, result.mean_subjects, result.pi_hat_sd) == approx((0.95, 400, 0), abs=0.002)


@pytest.mark.slow
@pytest.mark.parametrize(
    "fields", [{}, {"method": "paper"}, {"baseline": "x", "strata": ["a", "b"]}, {"early_stop": True, "budget": 160}]
)
def test_simulate_agrees_with_live_trials(create_trial, fields):
    fields, rng, runs = {"budget": 60} | fields, np.random.default_rng(1), 100
    rho = 0.6 * ("baseline" in fields)
    live_figures = []
    for seed in range(runs):
        with create_trial(seed=seed, **fields) as trial:
            x = rng.standard_normal(trial.design.budget)
            roster = [
                Candidate(str(index), *(("ab"[rng.integers(2)], x[index]) if rho else ())) for index in range(x.size)
            ]

            def draw_outcome(subject, arm, x=x):
                z = rho * x[int(subject)] + sqrt(1 - rho**2) * rng.standard_normal()
                return 0.5 + 3 * z if arm == "treatment" else z

            for end in (trial.design.pilot_size, *trial.design.looks, x.size):
                allocations = [
                    allocation for allocation in trial.allocate_roster(roster[:end]) if not allocation.repeat
                ]
                trial.record_many(
                    {allocation.subject: draw_outcome(allocation.subject, allocation.arm) for allocation in allocations}
                )
            status = trial.status()
            live_figures.append(
                [
                    (status.recommendation.effect - 0.5) ** 2,
                    status.pi_hat,
                    status.allocated,
                    status.recommendation.arm == "control",
                ]
            )
    result = planning.simulate(
        Design(**fields), planning.Normal(0.5, 3, rho), planning.Normal(0, 1, rho), replications=20_000, seed=1
    )
    simulated = [result.rmse**2, result.pi_hat_mean, result.mean_subjects, result.error_rate]
    assert (np.abs(np.mean(live_figures, 0) - simulated) <= 3.5 * np.std(live_figures, 0) / sqrt(runs)).all()
    assert np.std(live_figures, 0)[1] == approx(result.pi_hat_sd, rel=0.3)


def test_seeded_result_is_independent_of_worker_count():
    runs = [
        planning.simulate(Design(budget=99), WIDE, planning.Poisson(1), replications=20_000, seed=3, workers=count)
        for count in (1, 3)
    ]
    assert runs[0] == runs[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "drift", "low", "high"),
    [("field", 0, 1, 1.03), ("field", 1, 1, 1.03), ("balanced", 0, 1.1, 1.14), ("paper", 1, 2.5, 3.3)],
)
def test_worst_case_regret_relative_to_minimax_limit(method, drift, low, high):
    gap = -planning.hardest_gap(WIDE, NARROW, 1_000)
    result = planning.simulate(
        Design(budget=1_000, method=method), WIDE.with_mean(gap), NARROW, replications=600_000, seed=1, drift=drift
    )
    assert low < sqrt(1_000) * result.regret / planning.minimax_limit(WIDE, NARROW) < high


@pytest.mark.slow
@pytest.mark.parametrize(
    "fields", [{}, {"strata": list("abcde")}, {"baseline": "x"}, {"baseline": "x", "strata": list("abc")}]
)
def test_coverage_holds_with_drift_attrition_and_heterogeneity(fields):
    arms = planning.Normal(0, 3, 0.6, 0.2), planning.Normal(0, 1, 0.6, 0.2)
    result = planning.simulate(Design(budget=200, **fields), *arms, replications=20_000, seed=1, drift=1, attrition=0.1)
    assert 0.94 < result.coverage < 0.96


@pytest.mark.slow
def test_early_stopping_keeps_coverage_and_saves_a_quarter():
    design, error = Design(budget=1_000, early_stop=True), 2 / sqrt(1_000)
    runs = [
        planning.simulate(design, NARROW.with_mean(gap * error), NARROW, replications=60_000, seed=1)
        for gap in (0.78, 0, 1.5, 2.2, 3, 5)
    ]
    assert min(run.coverage for run in runs) > 0.945
    assert runs[0].mean_subjects * (runs[0].regret / (planning.MINIMAX_CONSTANT * error)) ** 2 < 750


@pytest.mark.slow
def test_uncorrelated_baseline_adds_little_variance():
    adjusted, unadjusted = (
        planning.simulate(Design(budget=200, baseline=x), NARROW, NARROW, replications=150_000, seed=1)
        for x in ("x", None)
    )
    assert (adjusted.rmse / unadjusted.rmse) ** 2 < 1.03


def test_resampled_baselines_add_no_bias():
    arm, y, x = load_nsw()
    arms = [planning.Empirical(y[arm == code], y[arm == code] / 2 + x[arm == code]) for code in (1, 0)]
    assert planning.simulate(Design(budget=1_000, baseline="x"), *arms, replications=4_000, seed=1).coverage > 0.93


def test_error_rate_counts_from_margin():
    design = Design(budget=100, goal="minimize", margin=1)
    result = planning.simulate(design, planning.Normal(-0.9, 1), NARROW, replications=50_000, seed=1)
    assert (result.gap, result.error_rate) == approx((-0.1, stats.norm.cdf(-0.5)), abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("size", [2, 3, 4, 6])
def test_roster_of_small_strata_removes_stratum_variance(size):
    arms, design = [planning.Normal(0, 1, strata_share=0.8)] * 2, Design(budget=120, strata=range(120 // size))
    result = planning.simulate(design, *arms, replications=4_000, seed=1, roster=True)
    assert result.rmse < 0.09
    assert 0.94 < result.coverage < 0.975


@pytest.mark.slow
@pytest.mark.parametrize("fields", [{}, {"strata": list("abcd")}, {"baseline": "x"}])
@pytest.mark.parametrize(("budget", "rates"), [(100, (0.03, 0.003)), (20, (0.5, 0.3))])
def test_intervals_for_rates_cover(fields, budget, rates):
    design = Design(budget=budget, binary=True, **fields)
    assert planning.simulate(design, *map(planning.Bernoulli, rates), replications=20_000, seed=1).coverage > 0.94


def test_selective_attrition_raises_doubt():
    result = planning.simulate(Design(budget=400), NARROW, NARROW, replications=3_000, seed=1, selective_attrition=0.1)
    assert result.coverage < 0.55
    assert result.misled < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("fields", [{"baseline": "x"}, {"baseline": "x", "strata": ["a", "b", "c"]}])
def test_drawn_sums_match_drawn_subjects(fields):
    design, models = Design(budget=240, **fields), (planning.Normal(0.2, 2, 0.6, 0.2), planning.Normal(0, 1, 0.3, 0.1))
    # Any selective_attrition, even 0, makes the simulator draw subjects instead of sums.
    summed, drawn = (
        planning.simulate(design, *models, replications=20_000, drift=1, seed=1, selective_attrition=share)
        for share in (None, 0)
    )
    for name in ("rmse", "coverage", "power", "pi_hat_mean"):
        assert getattr(summed, name) == approx(getattr(drawn, name), abs=5 * getattr(drawn, name).error)


@pytest.mark.parametrize(("budget", "expected_text"), [(400, ""), (2_000_000, "hours"), (10_000_000, "GB")])
def test_expensive_run_logs_warning(budget, expected_text, caplog, monkeypatch):
    monkeypatch.setattr("tsna_sdk.planning.simulator.run_trials", lambda *_: None)
    planning.simulate(Design(budget=budget, cap=True), NARROW, NARROW, replications=100_000, workers=2)
    assert expected_text in caplog.text
    assert bool(caplog.text) == bool(expected_text)


def test_take_up_dilutes_gap():
    arms = planning.Bernoulli(0.5), planning.Bernoulli(0.3)
    result = planning.simulate(Design(budget=100, binary=True), *arms, replications=10, seed=1, take_up_rate=0.25)
    assert result.gap == approx(0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replications": 0}, "replications"),
        ({"replications": "100"}, "replications must be an integer >= 1, got '100'"),
        ({"workers": 1.5}, "workers"),
        ({"waves": 1_001}, "waves"),
        ({"roster": "no"}, "roster"),
        ({"attrition": 1}, "attrition"),
        ({"take_up_rate": 0}, "take_up_rate"),
        ({"take_up_rate": 60}, "take_up_rate"),
        ({"clusters": 20}, "Clustering"),
    ],
)
def test_simulate_rejects_invalid_option(options, message):
    with pytest.raises(InvalidInput, match=message):
        planning.simulate(Design(budget=8), WIDE, NARROW, **({"replications": 1} | options))


@pytest.mark.parametrize("gap", ["worst", float("nan")])
def test_compare_methods_rejects_invalid_gap(gap):
    with pytest.raises(InvalidInput, match="gap must be"):
        planning.compare_methods(Design(budget=8), WIDE, NARROW, replications=1, gap=gap)


def test_compare_methods_rejects_omitted_design():
    with pytest.raises(InvalidInput, match="design must be a Design"):
        planning.compare_methods(WIDE, NARROW, replications=1)


def test_plan_rejects_design_of_another_type():
    with pytest.raises(InvalidInput, match="design must be a Design"):
        planning.plan(WIDE, NARROW, budget=100, design="trial.toml")


@pytest.mark.parametrize(("fields", "control"), [({}, 3), ({"binary": True}, NARROW)])
def test_simulate_rejects_unsuitable_model(fields, control):
    with pytest.raises(InvalidInput):
        planning.simulate(Design(budget=8, **fields), WIDE, control, replications=1)
