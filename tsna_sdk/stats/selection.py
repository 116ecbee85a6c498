"""The hybrid estimator of the best of several effects (Andrews, Kitagawa and McCloskey, Inference on Winners)."""

import numpy as np
lazy from scipy.optimize import brentq
lazy from scipy.special import ndtr

from tsna_sdk.stats.arrays import Array
from tsna_sdk.stats.multiplicity import ALPHA, Adjustment, compute_mean_correlation

# The authors' choice: the estimate stays within the simultaneous interval at a tenth of alpha.
PROJECTION_LEVEL = ALPHA / 10


def estimate_winner(estimates: Array, covariance: Array, winner: int) -> float:
    """Return an approximately median-unbiased estimate of the true value behind `estimates[winner]`, the largest."""
    variance = covariance[winner, winner]
    error = np.sqrt(variance)
    # Holding the parts that are independent of the winner fixed, each rival overtakes it at a known offset.
    closing_rates = 1 - covariance[winner] / variance
    leads = np.maximum(estimates[winner] - estimates, 0) / error
    offsets = -leads / np.where(closing_rates == 0, 1, closing_rates)
    lowest = min(offsets[closing_rates > 0].max(initial=-np.inf), -1e-9)
    highest = max(offsets[closing_rates < 0].min(initial=np.inf), 1e-9)
    correlation = float(compute_mean_correlation(covariance[:, :, None])[0])
    limit = Adjustment(estimates.size, correlation).compute_critical_z(PROJECTION_LEVEL)[0]

    def compute_excess_probability(mean: float) -> float:
        """Return the truncated normal's probability below the observed value, which is 0, less a half."""
        lower, upper = ndtr(max(lowest - mean, -limit)), ndtr(min(highest - mean, limit))
        return float((ndtr(-mean) - lower) / (upper - lower) - 0.5)

    return float(estimates[winner] + error * brentq(compute_excess_probability, -limit, limit, xtol=1e-12))
