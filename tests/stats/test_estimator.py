"""The estimator on arrays of many trials, as the simulator calls it."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from tsna_sdk.stats.estimator import Sample, fit_effects
from tsna_sdk.stats.intervals import TStatistic, solve_fieller
from tsna_sdk.stats.moments import CellValues

BLOCK_COUNT, ARM_COUNT, ROW_COUNT = 4, 3, 150


def generate_sample(trial_count, has_covariate):
    rng = np.random.default_rng(1)
    arm, block = rng.integers(ARM_COUNT, size=ROW_COUNT), rng.integers(BLOCK_COUNT, size=ROW_COUNT)
    covariate = rng.normal(size=(ROW_COUNT, trial_count))
    outcome = block[:, None] + (1 + arm[:, None]) * (covariate + rng.normal(size=covariate.shape))
    covariates = covariate[:, None] if has_covariate else None
    return Sample(arm, block, np.zeros(ARM_COUNT), outcome, np.ones(outcome.shape), covariates=covariates)


def summarize_cells(sample):
    covariate = None if sample.covariates is None else sample.covariates[:, 0, 0]
    indexes, shape = (sample.block, sample.arm), (BLOCK_COUNT, ARM_COUNT)
    sums = CellValues.from_indexes(indexes, shape, sample.outcome[:, 0], covariate, None).compute_sums()
    return Sample.from_sums(sums, sample.origin)


def get_figures(sample):
    contrasts = fit_effects(sample).against_control
    return np.array(
        [contrasts.effect, contrasts.standard_error, contrasts.interval_error, contrasts.degrees_of_freedom]
    )


def test_fit_from_cell_sums_equals_fit_from_rows():
    sample = generate_sample(1, has_covariate=False)
    assert get_figures(summarize_cells(sample)) == approx(get_figures(sample))


def test_fit_from_cell_sums_with_covariate_has_exact_effects_and_close_errors():
    sample = generate_sample(1, has_covariate=True)
    actual, expected = get_figures(summarize_cells(sample)), get_figures(sample)
    assert actual[0] == approx(expected[0])
    assert actual[1:] == approx(expected[1:], rel=0.06)


@pytest.mark.parametrize("cluster_size", [None, 3])
def test_batch_of_trials_equals_separate_fits(cluster_size):
    batch = generate_sample(3, has_covariate=True)
    if cluster_size:
        batch = replace(batch, cluster=np.arange(ROW_COUNT) // cluster_size)
    last_trial = {name: getattr(batch, name)[..., 2:] for name in ("outcome", "count", "covariates")}
    assert get_figures(batch)[..., 2:] == approx(get_figures(replace(batch, **last_trial)))


def test_interval_error_with_separate_slopes_matches_sampling_sd():
    effects, standard_errors, interval_errors, _ = get_figures(generate_sample(1_000, has_covariate=True))
    assert np.sqrt(np.mean(interval_errors**2, 1)) == approx(effects.std(1), rel=0.06)
    assert (interval_errors.mean(1) > standard_errors.mean(1)).all()


def test_locate_interval_agrees_with_interval_ends():
    rng, count, critical_z = np.random.default_rng(1), 20_000, np.array([2.2, 2.5])
    statistic = TStatistic(rng.normal(0, 4, count), np.ones(count), 1 + rng.exponential(2, count) ** 3 / 8)
    low, high = statistic.compute_interval(critical_z)
    assert np.array_equal(statistic.locate_interval(0, critical_z), 1.0 * (low > 0) - (high < 0))


def test_interval_matches_scipy_student_t():
    statistic = TStatistic(np.array(1.5), np.array(0.4), np.array(6.3))
    assert statistic.compute_interval(stats.norm.ppf([0.975, 0.975])) == approx(stats.t.interval(0.95, 6.3, 1.5, 0.4))


@pytest.mark.parametrize("denominator", [2.0, -2.0])
def test_fieller_ends_are_where_linear_combination_reaches_its_multipliers(denominator):
    covariance, multipliers = np.array([[0.5, 0.1], [0.1, 0.2]]), np.array([2.0, 2.6])
    ratios = np.array(solve_fieller(3.0, denominator, covariance, multipliers))
    z = (3 - ratios * denominator) / np.sqrt(0.5 - 0.2 * ratios + 0.2 * ratios**2)
    assert ratios[0] < ratios[1]
    assert np.sort(z) == approx([-2.6, 2.0])


def test_fieller_interval_is_unbounded_if_denominator_may_be_zero():
    assert solve_fieller(3.0, 0.5, np.diag([0.5, 0.2]), np.array([2.0, 2.0])) is None
