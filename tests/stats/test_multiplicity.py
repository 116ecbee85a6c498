"""Adjustments for several treatments and outcomes, and the estimate of the best treatment."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

from tsna_sdk.stats.multiplicity import Adjustment, adjust_by_holm, compute_joint_probability
from tsna_sdk.stats.selection import estimate_winner

SHARED_CONTROL_COVARIANCE = (np.eye(3) + 1) / 2


@pytest.mark.parametrize(("treatment_count", "expected_z"), [(1, 1.960), (2, 2.212), (3, 2.349), (9, 2.686)])
def test_critical_z_matches_dunnett_table(treatment_count, expected_z):
    assert Adjustment(treatment_count).compute_critical_z() == approx(expected_z, abs=1e-3)


def test_p_values_match_scipy_dunnett():
    *treated, control = np.random.default_rng(1).normal([[0.05], [0.1], [0], [0]], 1, (4, 1_000))
    expected = stats.dunnett(*treated, control=control, random_state=1)
    assert Adjustment(3).compute_p_values(expected.statistic) == approx(expected.pvalue, abs=2e-3)


def test_uncorrelated_comparisons_get_sidak_p_values():
    z = np.array([0.5, -2, 3.5])
    assert Adjustment(4, correlation=0).compute_p_values(z) == approx(1 - (1 - 2 * stats.norm.sf(np.abs(z))) ** 4)


@pytest.mark.parametrize("information", [0.05, 0.5, 1.3])
def test_always_valid_critical_z_matches_normal_mixture_boundary(information):
    expected_z = np.sqrt((1 + 0.1 / information) * (np.log(1 + information / 0.1) + 2 * np.log(20)))
    assert Adjustment(unplanned_information=information).compute_critical_z() == approx(expected_z)


def test_holm_matches_r():
    # From p.adjust(c(0.01, 0.04, NA, 0.03, 0.005, 0.6), "holm").
    adjusted = adjust_by_holm(np.array([0.01, 0.04, np.nan, 0.03, 0.005, 0.6]))
    assert adjusted == approx([0.04, 0.09, np.nan, 0.09, 0.025, 0.6], nan_ok=True)


def test_joint_probability_matches_multivariate_normal():
    z = np.array([1.0, 0.2, 2.2])
    expected = stats.multivariate_normal(cov=SHARED_CONTROL_COVARIANCE, seed=1).cdf(z)
    assert compute_joint_probability(stats.norm.cdf(z), 0.5) == approx(expected, abs=1e-4)


@pytest.mark.parametrize("runner_up", [1.9, 1.5, 0.5])
def test_hybrid_estimate_matches_truncated_normal_median(runner_up):
    # For independent estimates, the winner is truncated at the runner-up and at the 99.5% simultaneous band.
    limit = stats.norm.ppf((1 + 0.995**0.5) / 2)

    def compute_excess_probability(mean):
        return stats.truncnorm.cdf(2, max(runner_up - mean, -limit), limit, loc=mean) - 0.5

    expected = optimize.brentq(compute_excess_probability, 2 - limit, 2 + limit)
    assert estimate_winner(np.array([2, runner_up]), np.eye(2), 0) == approx(expected, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("means", [(0, 0, 0), (1, 0.5, 0), (4, 0, 0)])
def test_hybrid_estimate_is_median_unbiased_with_shared_control(means):
    draws = np.random.default_rng(1).multivariate_normal(means, SHARED_CONTROL_COVARIANCE, 800)
    errors = [estimate_winner(draw, SHARED_CONTROL_COVARIANCE, draw.argmax()) - means[draw.argmax()] for draw in draws]
    assert np.mean(np.greater(errors, 0)) == approx(0.5, abs=0.05)
