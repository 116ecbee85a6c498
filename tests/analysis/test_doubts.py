"""Attrition, Lee's bounds, heavy tails and the cap."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from tests.analysis.samples import Sample, analyze_sample, build_sample
from tsna_sdk.stats.moments import Shape
from tsna_sdk.stats.tails import has_heavy_tails


def pad_with_missing(values, size):
    return np.r_[values, np.full(size - len(values), np.nan)]


def test_lee_bounds_trim_arm_with_fewer_missing():
    treated, control = [12.1, 3.4, 25.0, 8.2, 17.7, 9.9], np.sort([9.0, 4.1, 19.2, 8.8, 11.3, 7.4, 15.0, 16.1])
    result = analyze_sample(build_sample(pad_with_missing(treated, 8), control))
    assert result.bounds == approx(np.mean(treated) - np.array([control[2:].mean(), control[:6].mean()]))


def test_lee_interval_matches_asymptotic_variance():
    rng, size = np.random.default_rng(1), 2_000
    treated, control = np.sort(rng.normal(1, 2, 1_800)), rng.normal(0, 1, 1_200)
    result = analyze_sample(build_sample(pad_with_missing(treated, size), pad_with_missing(control, size)))
    expected = []
    # Proposition 3 of Lee (2009): the trimmed mean, its estimated cutoff, and the estimated share that is trimmed.
    for sign, kept, cutoff in ((-1, treated[:1_200], treated[1_199]), (1, treated[600:], treated[600])):
        squared_distance = (cutoff - kept.mean()) ** 2
        variance = (kept.var() + squared_distance / 3) / 1_200 + squared_distance * (0.1 / 1_800 + 0.4 / 1_200)
        expected.append(kept.mean() - control.mean() + sign * 1.96 * np.sqrt(variance + control.var() / 1_200))
    assert result.bounds_interval == approx(expected, abs=1e-3)


def test_lee_interval_is_not_narrower_than_effect_interval_when_trimming_removes_all_events():
    sample = build_sample(np.arange(40) < 8, pad_with_missing(np.zeros(30), 40))
    result = analyze_sample(sample, binary=True)
    assert result.bounds[0] == approx(0)
    assert result.bounds_interval[0] <= result.interval[0] - result.effect


@pytest.mark.parametrize(("effect", "expected"), [(0.1, ("attrition",)), (3, ())])
def test_unequal_attrition_is_doubted_only_if_it_could_reverse_choice(effect, expected):
    treated, control = np.random.default_rng(1).normal([[effect], [0]], 1, (2, 200))
    assert analyze_sample(build_sample(pad_with_missing(treated[:150], 200), control)).doubts == expected


def generate_clusters(rng, cluster_count, size_sd, icc):
    """Return a sample with no effect, whose cluster sizes are lognormal about 10."""
    cluster = np.repeat(np.arange(cluster_count), np.ceil(10 * rng.lognormal(0, size_sd, cluster_count)).astype(int))
    outcome = rng.normal(0, icc**0.5, cluster_count)[cluster] + rng.normal(0, (1 - icc) ** 0.5, cluster.size)
    return Sample(cluster % 2, {"outcome": outcome}, cluster=cluster)


@pytest.mark.slow
def test_attrition_that_varies_by_cluster_is_rarely_doubted():
    rng, doubt_count = np.random.default_rng(1), 0
    for _ in range(100):
        sample = generate_clusters(rng, 20, size_sd=0, icc=0.05)
        sample.outcomes["outcome"][rng.random(sample.arm.size) < rng.beta(0.6, 2.4, 20)[sample.cluster]] = np.nan
        doubt_count += "attrition" in analyze_sample(sample).doubts
    assert doubt_count <= 7


def test_unequal_cluster_sizes_do_not_count_as_heavy_tails():
    rng = np.random.default_rng(1)
    assert not any(analyze_sample(generate_clusters(rng, 20, size_sd=1, icc=0.02)).doubts for _ in range(40))


def test_extreme_member_raises_heavy_tails_doubt():
    sample = generate_clusters(np.random.default_rng(1), 30, size_sd=0.5, icc=0.1)
    sample.outcomes["outcome"][0] = 1e4
    assert analyze_sample(sample).doubts == ("heavy_tails",)


@pytest.mark.parametrize(("fields", "expected"), [({}, ("heavy_tails",)), ({"minimum": 0, "maximum": 100}, ())])
def test_extreme_value_in_small_sample_is_doubted_unless_scale_is_bounded(fields, expected):
    treated, control = np.random.default_rng(1).random((2, 12))
    assert analyze_sample(build_sample([*treated, 100], control), **fields).doubts == expected


@pytest.mark.parametrize("arm_size", [10, 15, 30, 100])
@pytest.mark.parametrize(
    ("distribution", "min_rate", "max_rate"),
    [(stats.norm(), 0, 0.005), (stats.gamma(4), 0, 0.04), (stats.lognorm(0.5), 0, 0.1), (stats.lognorm(2), 0.45, 1)],
    ids=["normal", "gamma", "mild_lognormal", "extreme_lognormal"],
)
def test_heavy_tails_rate_depends_on_skewness(distribution, min_rate, max_rate, arm_size):
    values = distribution.rvs((2, 2_000, arm_size), random_state=1)
    shape = Shape(stats.skew(values, -1) ** 2, stats.kurtosis(values, -1, fisher=False))
    assert min_rate <= has_heavy_tails(np.full((2, 1), arm_size), shape).mean() <= max_rate


def test_cap_matches_scipy_winsorize():
    values = np.random.default_rng(1).standard_cauchy(301)
    expected = stats.mstats.winsorize(values, (0.01, 0.01))
    result = analyze_sample(build_sample(values[:150], values[150:]), cap=True)
    assert result.effect == approx(expected[:150].mean() - expected[150:].mean())


def test_cap_keeps_rare_nonzero_outcomes():
    assert analyze_sample(build_sample([500] * 9 + [0] * 491, [0] * 500), cap=True).effect == approx(9)
