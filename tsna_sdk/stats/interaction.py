"""The test of whether effects differ between subgroups."""

import numpy as np
lazy from scipy.special import chdtrc, fdtrc

from tsna_sdk.stats.arrays import Array
from tsna_sdk.stats.intervals import TStatistic


def compute_interaction_p_value(statistics: TStatistic, correlation: Array) -> float | None:
    """Return the p-value of Wald's test that each treatment has one effect at all levels, or None if there is none.

    `statistics` is by level and treatment, and `correlation` is that of its flattened effects. An effect with no error
    is left out. The reference distribution is the approximate Hotelling's T² of Zhang (2012), which for two levels
    and one treatment is Welch's t.
    """
    is_tested = statistics.error > 0
    level, treatment = np.nonzero(is_tested)
    center, error, degrees_of_freedom = (field[is_tested] for field in statistics)
    first_of_treatment = np.array([np.argmax(treatment == index) for index in treatment], dtype=np.intp)
    identity = np.eye(level.size)
    contrast = (identity - identity[first_of_treatment])[first_of_treatment != np.arange(level.size)]
    if not (count := len(contrast)):
        return None
    covariance = correlation[np.ix_(is_tested.ravel(), is_tested.ravel())] * np.outer(error, error)
    differences = contrast @ center
    wald = float(differences @ np.linalg.pinv(contrast @ covariance @ contrast.T, hermitian=True) @ differences)
    within_levels = covariance * (level[:, None] == level)
    shares = contrast.T @ np.linalg.pinv(contrast @ within_levels @ contrast.T) @ contrast @ within_levels
    noise = 0.0
    for index in np.unique(level):
        share = shares[np.ix_(level == index, level == index)]
        noise += float(np.trace(share @ share) + np.trace(share) ** 2) / degrees_of_freedom[level == index].min()
    if not noise:
        return float(chdtrc(count, wald))
    pooled = count * (count + 1) / noise
    if (covariance != within_levels).any():
        # Levels that share clusters do not add up their degrees of freedom.
        pooled = min(pooled, degrees_of_freedom.min())
    denominator = pooled - count + 1
    return float(fdtrc(count, denominator, wald * denominator / (pooled * count))) if denominator > 0 else None
