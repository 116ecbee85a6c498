"""Lee's bounds on an effect under unequal attrition, and whether they leave the choice in doubt."""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtri

from tsna_sdk.stats.arrays import Array, divide_or_zero
from tsna_sdk.stats.intervals import TStatistic
from tsna_sdk.stats.multiplicity import ALPHA


class _Trimming(NamedTuple):
    """What trimming one arm's highest outcomes does, by trial."""

    shift: Array
    variance: Array
    """Of the trimmed mean, at a known trimmed share."""
    sensitivity: Array
    """The derivative of the trimmed mean by the logarithm of the share that is kept."""


def _trim_highest(values: Array, rank: Array, kept_share: Array) -> _Trimming:
    """Trim `values`, which are by trial and padded by NaN. `rank` is each value's index in ascending order."""
    is_observed = ~np.isnan(values)
    count, values = is_observed.sum(1), np.nan_to_num(values)
    kept = np.clip((count * kept_share)[:, None] - rank, 0, 1) * is_observed
    trimmed_mean = divide_or_zero((values * kept).sum(1), kept.sum(1))
    cutoff = np.where(kept > 0, values, values.min()).max(1)
    winsorized = np.minimum(values, cutoff[:, None])
    deviations = (winsorized - divide_or_zero((winsorized * is_observed).sum(1), count)[:, None]) * is_observed
    return _Trimming(
        shift=trimmed_mean - divide_or_zero(values.sum(1), count),
        variance=divide_or_zero((deviations * deviations).sum(1), (count * kept_share) ** 2),
        sensitivity=(cutoff - trimmed_mean) * (kept_share < 1),
    )


class LeeBounds(NamedTuple):
    """The changes to an effect, and the standard errors, if the better-observed arm's extra outcomes were extreme.

    The first axis of each field has the lower bound and the upper bound.
    """

    shifts: Array
    errors: Array

    def compute_interval(self, effect: TStatistic, critical_z: Array) -> Array:
        """Return a confidence interval that covers both bounds."""
        half_widths = effect.compute_multipliers(critical_z) * self.errors
        offsets: Array = np.array([-half_widths[0], half_widths[1]])
        bounds: Array = effect.center + self.shifts
        return bounds + offsets


def compute_lee_bounds(
    sorted_values: list[Array], response_rates: Array, effect_error: Array, attrition_error: Array
) -> LeeBounds:
    """Bound the first arm minus the second, with the variance of Lee (2009) scaled to the regression's errors.

    `sorted_values` has each arm's outcomes by trial, in ascending order and padded by NaN. `attrition_error` is the
    standard error of the difference in `response_rates`.
    """
    kept_shares = divide_or_zero(response_rates.min(0), response_rates)
    lowered, raised, untrimmed_variance = [], [], np.zeros(effect_error.shape)
    for values, kept_share in zip(sorted_values, kept_shares, strict=True):
        values = values - values[:, :1]
        rank = np.arange(values.shape[1])
        reversed_rank = np.count_nonzero(~np.isnan(values), axis=1)[:, None] - 1 - rank
        lowered.append(_trim_highest(values, rank, kept_share))
        raised.append(_trim_highest(-values, reversed_rank, kept_share))
        untrimmed_variance += _trim_highest(values, rank, np.ones(kept_share.shape)).variance
    counts = np.array([np.count_nonzero(~np.isnan(values), axis=1) for values in sorted_values])
    log_rate_variances = divide_or_zero(1 - response_rates, counts)
    design_effect = divide_or_zero(attrition_error**2, (response_rates**2 * log_rate_variances).sum(0))
    log_share_variance = design_effect * log_rate_variances.sum(0)
    shifts, variances = [], []
    for sign, first, second in ((1, lowered[0], raised[1]), (-1, raised[0], lowered[1])):
        shifts.append(sign * (first.shift + second.shift))
        # Trimming can leave no variance in a discrete outcome, and a bound is never more precise than the effect.
        inflation = np.maximum(divide_or_zero(first.variance + second.variance, untrimmed_variance), 1)
        sensitivity = first.sensitivity + second.sensitivity
        variances.append(effect_error**2 * inflation + sensitivity**2 * log_share_variance)
    return LeeBounds(np.array(shifts), np.sqrt(variances))


def has_unequal_attrition(attrition: TStatistic) -> Array:
    """Return, by contrast and trial, whether the missing shares differ, with Bonferroni's correction."""
    critical_z = -ndtri(ALPHA / 2 / len(attrition.center))
    is_significant = np.abs(attrition.compute_z()) > critical_z
    # Shares that differ with no variance, as when one arm loses everyone, have no test statistic.
    return np.asarray(is_significant | (np.isnan(attrition.error) & (np.abs(attrition.center) > 1 - 1e-9)))


def can_reverse_choice(bounds_interval: Array, effect: Array, threshold: Array | float) -> Array:
    """Return whether the interval of Lee's bounds reaches the `threshold` at which the two arms tie."""
    return np.asarray(~np.where(effect > threshold, bounds_interval[0] > threshold, bounds_interval[1] < threshold))
