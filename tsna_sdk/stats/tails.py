"""Extreme outcomes: the test for heavy tails, and the limits of a cap."""

import numpy as np

from tsna_sdk.stats.arrays import Array
from tsna_sdk.stats.interim import OUTCOMES_PER_SQUARED_SKEWNESS
from tsna_sdk.stats.moments import Shape

# A sample's kurtosis is below its size, so the threshold grows with that size, up to a maximum.
BASE_HEAVY_KURTOSIS, KURTOSIS_PER_OUTCOME, MAX_HEAVY_KURTOSIS = 5, 0.2, 30
CAPPED_SHARE = 0.01


def has_heavy_tails(unit_counts: Array, shape: Shape) -> Array:
    """Return, by trial, whether a few values so dominate an arm that its sample cannot measure its variance."""
    is_too_small = unit_counts < OUTCOMES_PER_SQUARED_SKEWNESS * shape.squared_skewness
    threshold = np.minimum(BASE_HEAVY_KURTOSIS + KURTOSIS_PER_OUTCOME * unit_counts, MAX_HEAVY_KURTOSIS)
    return np.asarray(is_too_small.any(0) & (shape.kurtosis > threshold).any(0))


def compute_cap_limits(sorted_values: Array) -> Array:
    """Return each trial's 1st and 99th percentiles, from a row of its outcomes in ascending order, padded by NaN."""
    last_index = np.maximum(np.count_nonzero(~np.isnan(sorted_values), axis=1) - 1, 0)
    offset, trials = np.rint(CAPPED_SHARE * last_index), np.arange(last_index.size)
    low, high = (sorted_values[trials, index.astype(np.intp)] for index in (offset, last_index - offset))
    # Where nearly all outcomes have one value, a cap would erase the only informative ones.
    return np.where(low < high, [low, high], [[-np.inf], [np.inf]])
