"""Power sums, and the moments that follow from them."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from tsna_sdk.domain.accumulator import MomentAccumulator
from tsna_sdk.model.formatting import format_estimate
from tsna_sdk.stats.moments import Shape, compute_intraclass_correlation, shift_sums

VALUES = np.array([12.1, 3.4, 25.0, 8.2, 17.7, 9.9, 14.3, 20.5])


def compute_power_sums(values):
    return np.array([np.sum(values**power) for power in range(5)])


def test_shape_matches_scipy():
    expected = stats.skew(VALUES) ** 2, stats.kurtosis(VALUES, fisher=False)
    assert Shape.from_sums(compute_power_sums(VALUES)) == approx(expected)


def test_shifted_sums_equal_sums_of_shifted_values():
    assert shift_sums(compute_power_sums(VALUES), -7.5) == approx(compute_power_sums(VALUES - 7.5))


def test_accumulator_keeps_precision_after_removing_huge_value():
    accumulator = MomentAccumulator()
    for value in (*VALUES.tolist(), 1e25):
        accumulator.add(value)
    accumulator.remove(1e25)
    assert accumulator.compute_power_sums(13.3) == approx(compute_power_sums(VALUES - 13.3))


def test_intraclass_correlation_matches_analysis_of_variance():
    rng = np.random.default_rng(1)
    clusters = rng.normal(size=(12, 1)) + rng.normal(0, 2, (12, 8))
    f = stats.f_oneway(*clusters).statistic
    assert compute_intraclass_correlation([clusters, clusters + 50]) == approx((f - 1) / (f + 7))


@pytest.mark.parametrize(
    ("value", "error", "expected"),
    [(14.872, 8.07, "14.9"), (-0.97, 8.07, "-1.0"), (1794.3, 671, "1,794"), (-0.001, 3, "0.0"), (2.34567, 0, "2.346")],
)
def test_estimate_is_rounded_by_its_standard_error(value, error, expected):
    assert format_estimate(value, error) == expected
