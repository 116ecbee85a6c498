"""Coverage, selection and savings, in quick versions of the evidence page's simulations."""

import numpy as np
import pytest
from pytest import approx

from tests.analysis.samples import Sample, analyze_sample
from tests.analysis.test_doubts import generate_clusters
from tests.benchmarks.arms import find_subjects_needed, measure_selection


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arm_count", "fields", "wave_count", "expected_count"),
    [(4, {}, 4, 933), (6, {"keep_control": False}, 4, 750), (3, {"early_stop": True}, None, 739), (3, {}, None, 980)],
)
def test_dropping_arms_reduces_sample_size(arm_count, fields, wave_count, expected_count):
    assert find_subjects_needed(arm_count, fields, wave_count, 2_000, 16_000) == approx(expected_count, rel=0.07)


@pytest.mark.slow
@pytest.mark.parametrize("means", [(0, 0, 0, 0), (3, 0, 0, 0), (3, 2, 1, 0)])
def test_best_arm_is_covered_and_choice_ignores_drift(means):
    fields = {"early_stop": True, "keep_control": False}
    drifting, steady = (measure_selection(4, fields, means, drift, 1, 2_000, 250) for drift in (3, 0))
    assert drifting[0] > 0.94
    assert drifting[-1] == approx(steady[-1], abs=0.04)


@pytest.mark.slow
@pytest.mark.parametrize(("slope", "max_variance_ratio"), [(0, 1.15), (0.43, 0.6)])
def test_useless_covariates_cost_little_and_useful_ones_reduce_variance(slope, max_variance_ratio):
    rng, arm, adjusted_effects, unadjusted_effects = np.random.default_rng(1), np.arange(100) % 2, [], []
    for covariates in rng.normal(size=(100, 8, 100)):
        outcomes = {"outcome": slope * covariates.sum(0) + rng.normal(size=100)}
        result = analyze_sample(
            Sample(arm, outcomes, covariates=dict(zip("stuvwxyz", covariates.tolist(), strict=True)))
        )
        adjusted_effects.append(result.effect)
        unadjusted_effects.append(result.means["a"] - result.means["c"])
    assert np.var(adjusted_effects) / np.var(unadjusted_effects) < max_variance_ratio


@pytest.mark.slow
def test_interval_covers_with_few_unequal_clusters():
    rng = np.random.default_rng(1)
    p_values = [analyze_sample(generate_clusters(rng, 12, size_sd=0.7, icc=0.3)).p_value for _ in range(200)]
    assert np.mean(np.less(p_values, 0.05)) < 0.09
