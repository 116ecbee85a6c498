"""A confidence interval for a standard deviation that does not assume normal outcomes."""

from collections.abc import Sequence
from math import exp, fsum, sqrt
from statistics import NormalDist, fmean

MIN_VALUE_COUNT = 5
_CRITICAL_Z = NormalDist().inv_cdf(0.975)


def compute_sd_interval(sd: float, count: int, sample: Sequence[float]) -> tuple[float, float] | None:
    """Return Bonett's (2006) 95% interval for the `sd` of `count` values, or None if it cannot be estimated.

    The kurtosis is estimated from `sample`, which is all or some of those values.
    """
    sample_size = len(sample)
    if min(count, sample_size) < MIN_VALUE_COUNT or min(sample) == max(sample):
        return None
    # Kurtosis does not depend on the scale, and scaling keeps the fourth powers finite.
    scale = max(map(abs, sample))
    values = sorted(value / scale for value in sample)
    trimmed_count = int(sample_size / (2 * sqrt(sample_size - 4)))
    mean, trimmed_mean = fmean(values), fmean(values[trimmed_count : sample_size - trimmed_count])
    sum_of_squares = fsum((value - mean) ** 2 for value in values)
    kurtosis = sample_size * fsum((value - trimmed_mean) ** 4 for value in values) / sum_of_squares**2
    correction = count / (count - _CRITICAL_Z)
    log_variance_error = correction * sqrt((kurtosis - (count - 3) / count) / (count - 1))
    factor = exp(_CRITICAL_Z * log_variance_error / 2)
    return sd * sqrt(correction) / factor, sd * sqrt(correction) * factor
