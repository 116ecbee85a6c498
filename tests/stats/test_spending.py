"""Alpha spending. Frozen values are from rpact 4.4.0: getDesignGroupSequential(typeOfDesign = "asOF", sided = 2)."""

from math import sqrt

import numpy as np
import pytest
from pytest import approx
from scipy.integrate import quad
from scipy.stats import norm

from tests.benchmarks.interim_error import DESIGNS, simulate_error_rates
from tsna_sdk.stats.multiplicity import Adjustment
from tsna_sdk.stats.spending import FutilityRule, SpendingSchedule, compute_boundaries, compute_spent_alpha

RPACT_BOUNDARIES = [
    (0.05, (0.5,), (2.96259, 1.9686)),
    (0.05, (1 / 3, 2 / 3), (3.7103, 2.51143, 1.99305)),
    (0.05, (0.25, 0.5, 0.75), (4.33263, 2.96313, 2.35904, 2.01409)),
    (0.05, (0.325, 0.7125), (3.76178, 2.41387, 2.00291)),
    (0.05, (0.3, 0.31, 0.95), (3.92857, 3.9155, 2.02468, 2.0627)),
    (0.05, (0.2, 0.47, 0.5, 0.83, 0.9975), (4.87688, 3.068, 3.02936, 2.21535, 2.04033, 2.08688)),
    (
        0.05,
        (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
        (4.87688, 3.92968, 3.36708, 2.98933, 2.71481, 2.50408, 2.33583, 2.1975, 2.08118),
    ),
    (0.01, (0.325, 0.7125), (4.78651, 3.12723, 2.59587)),
]


@pytest.mark.parametrize(("level", "shares", "expected"), RPACT_BOUNDARIES)
def test_boundaries_equal_rpact(level, shares, expected):
    assert compute_boundaries(SpendingSchedule.from_shares(shares), level) == approx(expected, abs=5e-4)


def test_boundaries_after_new_budget_equal_rpact_with_user_spending():
    schedule = SpendingSchedule(sizes=(200, 450, 600), information=(0.5, 0.75, 1.0))
    assert compute_boundaries(schedule, 0.05) == approx((2.962588, 2.377357, 2.018203), abs=1e-4)


@pytest.mark.parametrize(
    ("shares", "z", "expected"),
    [((0.5,), 1.4142136, 0.427367356), ((0.5, 0.75), 2.0264006, 0.098012774), ((0.5, 0.75, 1), 2.2603171, 0.026451104)],
)
def test_repeated_p_value_equals_rpact(shares, z, expected):
    adjustment = Adjustment(spending_schedule=SpendingSchedule(shares, shares))
    assert adjustment.compute_p_values(np.array([z]))[0] == approx(expected, rel=1e-3)


@pytest.mark.parametrize("second", [0.500001, 0.501, 0.51])
def test_close_analyses_spend_their_increment(second):
    first_boundary, boundary = compute_boundaries(SpendingSchedule((0.5, second), (0.5, second)), 0.05)
    correlation = sqrt(0.5 / second)
    sd = sqrt(1 - correlation**2)

    def compute_density(z):
        return norm.pdf(z) * norm.cdf((first_boundary - correlation * z) / sd)

    increment = compute_spent_alpha(second, 0.05) - compute_spent_alpha(0.5, 0.05)
    assert 2 * quad(compute_density, boundary, boundary + 10 * sd, epsabs=0)[0] == approx(increment, rel=0.01)


@pytest.mark.parametrize("shares", [(0.05,), (0.05, 0.06), (0.5, 1.0), (0.9, 0.95, 0.951), (0.5, 0.999999, 1.0)])
def test_critical_value_is_last_boundary(shares):
    schedule = SpendingSchedule(shares, shares)
    assert Adjustment(spending_schedule=schedule).compute_critical_z() == approx(compute_boundaries(schedule, 0.05)[-1])


@pytest.mark.parametrize("shares", [(0.05,), (0.5, 1.0), (0.9, 0.95, 0.951)])
def test_repeated_p_value_falls_with_z(shares):
    p_values = Adjustment(spending_schedule=SpendingSchedule(shares, shares)).compute_p_values(np.linspace(0, 37, 400))
    assert (np.diff(p_values) <= 0).all()


def test_conditional_power_matches_simulated_paths():
    remainder = np.random.default_rng(1).normal(0.4 * 2.801585, sqrt(0.4), 200_000)
    expected = (0.7 * sqrt(0.6) + remainder > 1.98).mean()
    assert FutilityRule(0.6, 1.98, 0.05).compute_conditional_power(0.7) == approx(expected, abs=0.004)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["two arms, SDs 3 and 1", "three arms"])
def test_simulated_type_1_error_is_five_percent(name):
    assert simulate_error_rates(*DESIGNS[name], replications=20_000).any_crossing == approx(0.05, abs=0.005)
