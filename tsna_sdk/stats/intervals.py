"""Test statistics, from which each p-value and its confidence interval both follow."""

from typing import NamedTuple, Self

import numpy as np
lazy from scipy.special import ndtr, ndtri, stdtr, stdtrit

from tsna_sdk.stats.arrays import Array, Grouping, divide_or_zero
from tsna_sdk.stats.estimator import Contrasts, Fit

# Agresti and Caffo's correction applies while either arm has fewer yeses, or fewer noes, than this.
MIN_EVENTS_FOR_WALD = 30
# The normal tail underflows soon after this.
MAX_Z = 37.0


class Rates(NamedTuple):
    """A yes-or-no outcome's counts and rates. The first axis has the two arms of each contrast."""

    arm_size: Array
    rate: Array

    @classmethod
    def from_fit(cls, fit: Fit, first: Array, second: Array) -> Self:
        """Read the rates of the arms `first` and `second`, whose indexes are by contrast and trial."""
        sample = fit.sample
        arms = Grouping(sample.arm, sample.arm_count)
        count = sample.units_by_cell.sum(0)
        rate = sample.origin[:, None] + divide_or_zero(arms.sum_rows(sample.count * sample.outcome), count)
        indexes = np.stack(np.broadcast_arrays(first, second)), np.arange(count.shape[-1])
        return cls(count[indexes], np.clip(rate, 0, 1)[indexes])

    @property
    def is_small(self) -> Array:
        event_count = np.rint(self.arm_size * np.minimum(self.rate, 1 - self.rate))
        return np.asarray((event_count < MIN_EVENTS_FOR_WALD).any(0))

    @property
    def padded_rate(self) -> Array:
        """The rates after a yes and a no are added to each arm."""
        return np.asarray((self.arm_size * self.rate + 1) / (self.arm_size + 2))

    def compute_padded_variances(self, regression_variance: Array) -> Array:
        """Return each arm's part of Agresti and Caffo's variance, with the gain from blocks and covariates kept."""
        bernoulli_variance = self.rate * (1 - self.rate)
        unadjusted_variance = divide_or_zero(bernoulli_variance, self.arm_size - 1).sum(0)
        gain = np.where(unadjusted_variance > 1e-15, 1 - divide_or_zero(regression_variance, unadjusted_variance), 0)
        explained = gain * bernoulli_variance * self.arm_size / (self.arm_size + 2)
        return np.asarray((self.padded_rate * (1 - self.padded_rate) - explained) / (self.arm_size + 2))


class TStatistic(NamedTuple):
    """(`center` - the true effect) / `error` follows Student's t. An `error` of NaN allows no inference."""

    center: Array
    error: Array
    degrees_of_freedom: Array

    @classmethod
    def from_contrasts(cls, contrasts: Contrasts) -> Self:
        error = np.where(contrasts.standard_error > 0, contrasts.interval_error, np.nan)
        return cls(contrasts.effect, error, contrasts.degrees_of_freedom)

    @classmethod
    def from_rates(cls, contrasts: Contrasts, rates: Rates, is_adjusted: Array) -> Self:
        """Create the statistic for differences in rates, with Agresti and Caffo's correction in small samples."""
        shift = rates.padded_rate - rates.rate
        error = np.sqrt(rates.compute_padded_variances(contrasts.interval_error**2).sum(0))
        corrected = (
            contrasts.effect + shift[0] - shift[1],
            np.where(np.isnan(contrasts.standard_error), np.nan, error),
            np.where(is_adjusted, contrasts.degrees_of_freedom, np.inf),
        )
        uncorrected = cls.from_contrasts(contrasts)
        return cls(*(np.where(rates.is_small, *pair) for pair in zip(corrected, uncorrected, strict=True)))

    def compute_z(self, null_value: Array | float = 0.0) -> Array:
        """Return the signed normal score that has the same tail probability as the statistic for `null_value`."""
        t = (self.center - null_value) / self.error
        return np.asarray(np.sign(t) * np.minimum(-ndtri(stdtr(self.degrees_of_freedom, -np.abs(t))), MAX_Z))

    def compute_multipliers(self, critical_z: Array) -> Array:
        """Return the t quantiles with the tail probabilities of `critical_z`, whose first axis has the two ends."""
        return np.array([-stdtrit(self.degrees_of_freedom, ndtr(-end)) for end in critical_z])

    def compute_interval(self, critical_z: Array) -> Array:
        """Return the lower and upper ends: the null values at which the normal score reaches `critical_z`."""
        below, above = self.compute_multipliers(critical_z) * self.error
        return np.array([self.center - below, self.center + above])

    def locate_interval(self, value: Array | float, critical_z: Array) -> Array:
        """Return 1 where the interval is above `value`, -1 where it is below, 0 where it holds it, and else NaN."""
        t = (self.center - value) / self.error
        multiplier = np.where(t > 0, *critical_z)
        # The t quantile is slow, so it is computed only between the normal quantile and a bound that it never passes.
        upper_bound = multiplier * np.exp(multiplier * multiplier / np.maximum(self.degrees_of_freedom - 0.7, 0.3))
        is_close = (np.abs(t) > multiplier) & (np.abs(t) <= upper_bound)
        multiplier[is_close] = -stdtrit(self.degrees_of_freedom[is_close], ndtr(-multiplier[is_close]))
        return np.asarray(np.sign(t) * (np.abs(t) > multiplier))


def compare_arms(fit: Fit, first: Array, second: Array, compares_rates: bool) -> tuple[Contrasts, TStatistic]:
    """Return the differences `first` minus `second`, and their statistics. Indexes are by contrast and trial."""
    contrasts = fit.compare_arms(first, second)
    if compares_rates:
        return contrasts, TStatistic.from_rates(contrasts, Rates.from_fit(fit, first, second), fit.is_adjusted)
    return contrasts, TStatistic.from_contrasts(contrasts)


def solve_fieller(
    numerator: float, denominator: float, covariance: Array, multipliers: Array
) -> tuple[float, float] | None:
    """Return the ratios r for which the interval of `numerator` - r × `denominator` holds 0, or None if unbounded.

    `covariance` is the 2 × 2 matrix of the two estimates, and `multipliers` are those of that interval's two ends.
    """
    ends = []
    for sign, multiplier in zip((-1, 1), multipliers if denominator > 0 else multipliers[::-1], strict=True):
        scaled = multiplier**2 * covariance
        quadratic = denominator**2 - scaled[1, 1]
        if not quadratic > 0:
            return None
        half_linear = numerator * denominator - scaled[0, 1]
        root = np.sqrt(max(half_linear**2 - quadratic * (numerator**2 - scaled[0, 0]), 0))
        ends.append(float((half_linear + sign * root) / quadratic))
    return ends[0], ends[1]
