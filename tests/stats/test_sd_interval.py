"""Bonett's confidence interval for an SD."""

import numpy as np
import pytest
from scipy import stats

from tests.helpers import enroll
from tsna_sdk.stats.sd_interval import compute_sd_interval


def compute_interval(values):
    return compute_sd_interval(values.std(ddof=1), values.size, values.tolist())


def test_interval_is_close_to_chi_squared_interval_for_normal_values():
    values = stats.norm.ppf((np.arange(400) + 0.5) / 400)
    expected = values.std(ddof=1) * np.sqrt(399 / stats.chi2.ppf([0.975, 0.025], 399))
    assert compute_interval(values) == pytest.approx(expected, rel=0.005)


def test_interval_mostly_covers_sd_of_skewed_values():
    intervals = np.array([compute_interval(row) for row in np.random.default_rng(1).exponential(size=(1_000, 100))])
    # The chi-squared interval covers about 70% of these.
    assert np.mean((intervals[:, 0] < 1) & (intervals[:, 1] > 1)) > 0.88


@pytest.mark.parametrize("values", [[1, 2, 3, 4], [7] * 9])
def test_few_or_constant_values_have_no_interval(values):
    assert compute_interval(np.array(values, float)) is None


def test_trial_gives_interval_around_each_sd(create_trial):
    trial = create_trial()
    enroll(trial, 30)
    low, high = trial.estimate_sd_intervals()["control"]
    assert low < trial.status().arms["control"].sd < high


def test_pooled_trial_gives_no_interval(create_trial):
    trial = create_trial(binary=True)
    enroll(trial, 30, lambda subject, arm: int(subject) % 3 == 0)
    assert trial.estimate_sd_intervals() == {"treatment": None, "control": None}
