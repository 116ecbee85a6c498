"""Adjustments for several treatments, several outcomes and repeated analyses."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import brentq
lazy from scipy.special import ndtr, ndtri

from tsna_sdk.stats.arrays import Array, divide_or_zero
from tsna_sdk.stats.intervals import MAX_Z
from tsna_sdk.stats.sequential import Z_GRID, SequentialDesign, compute_null_tails
from tsna_sdk.stats.spending import SpendingSchedule, compute_nominal_scores

ALPHA = 0.05
MAX_CORRELATION = 0.95
# The share of the budget for which the always-valid interval is tuned.
MIXTURE_INFORMATION = 0.1
_NODES = np.linspace(-9, 9, 361)
_NODE_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()


class Adjustment(NamedTuple):
    """A monotone map from a comparison's normal score to its p-value. The critical value is that map's inverse.

    An interval therefore excludes a value exactly when the p-value for that value is below the level.
    """

    comparison_count: int = 1
    correlation: float = 0.5
    sequential_design: SequentialDesign | None = None
    unplanned_information: float | None = None
    """The share of the budget that has an outcome, if the inference must hold at any number of looks."""
    direction: int = 0
    """For the outcome that decided the drops, 1 if higher is better and -1 if lower is. For any other, 0."""
    spending_schedule: SpendingSchedule | None = None
    """The planned interim analyses so far, and last the one that is being made."""

    def compute_p_values(self, z: Array) -> Array:
        """Return the two-sided p-values for the signed scores `z`."""
        size = np.abs(z)
        if self.unplanned_information is not None:
            size = -ndtri(_compute_always_valid_p_values(size, self.unplanned_information) / 2)
        elif self.spending_schedule:
            size = compute_nominal_scores(self.spending_schedule, size)
        p_values = _compute_dunnett_p_values(size, self.comparison_count, self.correlation)
        if self.sequential_design is None:
            return p_values
        positive, negative = (
            _calibrate_p_values(p_values, self.sequential_design, sign * self.direction) for sign in (1, -1)
        )
        return np.where(z > 0, positive, negative)

    def compute_critical_z(self, level: float = ALPHA) -> Array:
        """Return the size at which a positive score is significant, and a negative one: an interval's two ends."""
        return np.array([_invert_adjustment(self, level, sign) for sign in (1, -1)])


@lru_cache(maxsize=1024)
def _invert_adjustment(adjustment: Adjustment, level: float, sign: int) -> float:
    if adjustment == Adjustment(correlation=adjustment.correlation, direction=adjustment.direction):
        return float(-ndtri(level / 2))

    def compute_excess(size: float) -> float:
        return float(adjustment.compute_p_values(np.array([sign * size]))[0]) - level

    return float(brentq(compute_excess, 0, MAX_Z, xtol=1e-13)) if compute_excess(MAX_Z) < 0 else np.inf


def compute_comparison_level(comparison_count: int, correlation: float) -> float:
    """Return the two-sided level of each comparison at which Dunnett's test has the familywise level `ALPHA`."""
    return float(2 * ndtr(-Adjustment(comparison_count, correlation).compute_critical_z()[0]))


def _calibrate_p_values(p_values: Array, design: SequentialDesign, side: int) -> Array:
    """Raise Dunnett's p-values by the factor by which the design's rule raises the probability of each."""
    nominal_scale, log_ratios = _tabulate_calibration(design, side)
    log_ratio = np.interp(-np.log(np.maximum(p_values, 1e-300)), nominal_scale, log_ratios)
    return np.asarray(np.minimum(p_values * np.exp(log_ratio), 1))


@lru_cache(maxsize=256)
def _tabulate_calibration(design: SequentialDesign, side: int) -> tuple[Array, Array]:
    calibrated = compute_null_tails(design)[side]
    nominal = _compute_dunnett_p_values(Z_GRID[: calibrated.size], design.arm_count - 1, 0.5)
    return -np.log(nominal), np.log(np.maximum(calibrated / nominal, 1))


def _compute_always_valid_p_values(z: Array, information: float) -> Array:
    """Return p-values that hold at any number of looks (Robbins's normal mixture)."""
    exponent = np.log1p(information / MIXTURE_INFORMATION) - z * z / (1 + MIXTURE_INFORMATION / information)
    return np.asarray(np.minimum(np.exp(exponent / 2), 1))


def _compute_dunnett_p_values(z: Array, comparison_count: int, correlation: float) -> Array:
    """Return the probability that any of several equally correlated normal scores passes `z` in size."""
    unadjusted = 2 * ndtr(-z)
    if comparison_count == 1:
        return np.asarray(unadjusted)
    shared, independent = np.sqrt(correlation) * _NODES, np.sqrt(1 - correlation)
    beyond = ndtr((shared - z[..., None]) / independent) + ndtr((-shared - z[..., None]) / independent)
    adjusted = -np.expm1(comparison_count * np.log1p(-np.minimum(beyond, 1 - 1e-16))) @ _NODE_WEIGHTS
    # The nodes end too soon for the smallest p-values, where Bonferroni's bound serves.
    return np.asarray(np.where(unadjusted < 1e-12, comparison_count * unadjusted, adjusted))


def compute_mean_correlation(covariance: Array) -> Array:
    """Return, by trial, the mean correlation between contrasts. `covariance` is by contrast, contrast and trial."""
    count = len(covariance)
    inverse_errors = divide_or_zero(1, np.sqrt(np.maximum(np.einsum("iit->it", covariance), 0)))
    total = np.einsum("ijt,it,jt->t", covariance, inverse_errors, inverse_errors) - np.count_nonzero(inverse_errors, 0)
    return np.asarray(np.clip(total / max(count * (count - 1), 1), 0, MAX_CORRELATION))


def adjust_by_holm(p_values: Array) -> Array:
    """Return Holm's adjusted p-values. Those that are NaN do not count."""
    order = np.argsort(p_values)
    remaining_counts = np.count_nonzero(~np.isnan(p_values)) - np.arange(p_values.size)
    scaled: Array = remaining_counts * p_values[order]
    ascending: Array = np.maximum.accumulate(scaled)
    adjusted = np.empty(p_values.size)
    adjusted[order] = ascending.clip(max=1)
    return adjusted


def compute_joint_probability(probabilities: Array, correlation: float) -> float:
    """Return the probability that one arm beats all rivals, from that for each and the contrasts' correlation."""
    if probabilities.size == 1:
        return float(probabilities[0])
    conditional = ndtr((ndtri(probabilities)[:, None] + np.sqrt(correlation) * _NODES) / np.sqrt(1 - correlation))
    return float(conditional.prod(0) @ _NODE_WEIGHTS)
