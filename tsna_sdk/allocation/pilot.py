"""The second stage's shares, from the arms' residual SDs in the pilot.

This is part of the allocation rule and no estimator of an effect. A stored trial that is still in its pilot must get
the shares that its protocol promised, so neither a formula nor a constant here may change.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tsna_sdk.allocation.shares import apply_minimum_share, compute_neyman_shares
from tsna_sdk.stats.arrays import Array, divide_or_zero, subtract_explained
from tsna_sdk.stats.moments import COUNT, POWER_COUNT, SUM_X, SUM_XX, SUM_XY, SUM_Y, SUM_YY, CellValues, Shape

# Names this rule in the log. `verify` recomputes the shares of every pilot that has this version.
PILOT_RULES_VERSION = "3-eb9bdfff"
# The prior variance of each arm's ln σ.
PRIOR_VARIANCE = 0.08
# Under `field`, no arm gets less than this part of its share in the pilot.
MIN_RELATIVE_SHARE = 0.2
# A stratum has its own means if its size leads one to expect this many outcomes in the smallest arm.
MIN_EXPECTED_ARM_COUNT = 3
# An arm has no slope if carrying its line to the common mean would add this share to its mean's variance.
MAX_EXTRAPOLATION = 0.5


class PilotSpread(NamedTuple):
    """The count, the residual SD and the residual kurtosis of the pilot's outcomes, by arm and trial."""

    arm_size: Array
    sd: Array
    kurtosis: Array


def measure_spread(sums: Array, unit_counts: Array, values: Sequence[CellValues]) -> PilotSpread:
    """Measure each arm's spread about its strata's means and its line on the first baseline.

    `sums` and `unit_counts` end in the axes stratum, arm and trial. The kurtosis is that of the residuals of `values`
    or, if there are none, that of the outcomes in `sums`.
    """
    is_separate = _find_separate_strata(unit_counts)
    group_sums, group_counts = (_pool_strata(array, is_separate) for array in (sums, unit_counts))
    y_mean = group_sums[SUM_Y] / np.maximum(group_sums[COUNT], 1)
    squares = subtract_explained(group_sums[SUM_YY], y_mean * group_sums[SUM_Y])
    degrees_of_freedom = np.maximum(group_counts - 1, 0).sum(0)
    slope, intercept = np.zeros(degrees_of_freedom.shape), y_mean
    if len(sums) > POWER_COUNT:
        x_mean = divide_or_zero(group_sums[SUM_X], group_sums[COUNT])
        x_squares = subtract_explained(group_sums[SUM_XX], x_mean * group_sums[SUM_X])
        products = group_sums[SUM_XY] - x_mean * group_sums[SUM_Y]
        precision = divide_or_zero(1, x_squares.sum(0))
        precision = precision * (_is_within_range(group_sums, x_mean, precision) & (degrees_of_freedom >= 3))
        slope = products.sum(0) * precision
        squares = subtract_explained(squares, slope * (2 * products - slope * x_squares))
        intercept, degrees_of_freedom = y_mean - slope * x_mean, degrees_of_freedom - (precision > 0)
    if is_separate is not None:
        intercept = np.where(is_separate, intercept[:-1], intercept[-1:])
    sums_by_arm = sum(_sum_residuals(part, intercept, slope) for part in values) if values else sums.sum(1)
    count = unit_counts.sum(0)
    mean_weight = divide_or_zero(sums[COUNT].sum(0), count)
    variance = divide_or_zero(squares.sum(0), degrees_of_freedom * mean_weight)
    return PilotSpread(count, np.sqrt(variance), Shape.from_sums(np.asarray(sums_by_arm)).kurtosis)


def _sum_residuals(values: CellValues, intercept: Array, slope: Array) -> Array:
    """Return the residuals' power sums by arm and trial."""
    residual = values.y - values.expand_cells(intercept)
    if values.x is not None:
        residual -= values.expand_cells(slope) * values.x
    sums = values._replace(y=residual, x=None).compute_sums()
    return np.asarray(sums.reshape(POWER_COUNT, -1, *slope.shape).sum(1))


def _is_within_range(group_sums: Array, x_mean: Array, precision: Array) -> Array:
    """Return, by arm and trial, whether the arm's baselines lie near enough to the others' for it to have a slope."""
    size = group_sums[COUNT].sum(1, keepdims=True)
    weight = size / np.maximum(size.sum(0), 1)
    common_mean = divide_or_zero(group_sums[SUM_X].sum(1, keepdims=True), size)
    imbalance = (weight * (x_mean - common_mean)).sum(0)
    return np.asarray(
        imbalance**2 * precision <= MAX_EXTRAPOLATION * divide_or_zero(weight**2, group_sums[COUNT]).sum(0)
    )


def _find_separate_strata(counts: Array) -> Array | None:
    """Return which strata are large enough for their own means, or None if there are no strata."""
    if len(counts) == 1:
        return None
    size, by_arm = counts.sum(1, keepdims=True), counts.sum(0)
    smallest_share = divide_or_zero(by_arm.min(0), by_arm.sum(0))
    is_separate = (np.rint(size * smallest_share) >= MIN_EXPECTED_ARM_COUNT) & (counts >= 2).all(1, keepdims=True)
    # A pool with under two outcomes in an arm absorbs the smallest separate stratum.
    pool = (counts * ~is_separate).sum(0)
    is_pool_short = (pool.sum(0) > 0) & (pool < 2).any(0)
    is_smallest = np.arange(len(counts))[:, None, None] == np.where(is_separate, size, np.inf).argmin(0)
    return np.asarray(is_separate & ~(is_pool_short & is_smallest))


def _pool_strata(values: Array, is_separate: Array | None) -> Array:
    """Move the strata that are not separate into one more group, which comes last."""
    if is_separate is None:
        return values
    return np.concatenate([values * is_separate, (values * ~is_separate).sum(-3, keepdims=True)], axis=-3)


def estimate_neyman_shares(spread: PilotSpread, cost_weights: Sequence[float] | None = None) -> Array:
    """Return each arm's ŵ, or the pilot's shares while an arm has under two outcomes."""
    is_unknown = (spread.arm_size < 2).any(0)
    if cost_weights is None:
        return np.where(is_unknown, 1 / len(spread.arm_size), compute_neyman_shares(spread.sd))
    weights = np.array(cost_weights)[:, None]
    return np.where(is_unknown | ~spread.sd.any(0), weights, compute_neyman_shares(spread.sd * weights))


def compute_log_sd_variance(spread: PilotSpread) -> Array:
    """Return u, the sampling variance of each arm's ln σ̂."""
    count = np.maximum(spread.arm_size, 2)
    return np.asarray((np.maximum(spread.kurtosis, 3) - (count - 3) / (count - 1)) / (4 * count))


def shrink_shares(spread: PilotSpread, cost_weights: Sequence[float] | None = None) -> Array:
    """Return `field`'s shares: each SD is shrunk toward the others by its uncertainty, and fully if it is unknown.

    The SDs multiply `cost_weights`, the pilot's shares, which are kept if any arm has no variance.
    """
    is_known = spread.sd > 0
    log_sd = np.log(np.where(is_known, spread.sd, 1))
    reliability = is_known * PRIOR_VARIANCE / (PRIOR_VARIANCE + compute_log_sd_variance(spread))
    center = divide_or_zero((reliability * log_sd).sum(0), reliability.sum(0))
    sd = np.exp(reliability * (log_sd - center))
    if cost_weights is None:
        return apply_minimum_share(sd / sd.sum(0), MIN_RELATIVE_SHARE / len(sd))
    weights = np.array(cost_weights)[:, None]
    weighted_sd = weights * np.where(is_known.all(0), sd, 1)
    return apply_minimum_share(weighted_sd / weighted_sd.sum(0), MIN_RELATIVE_SHARE * weights)


def compute_catch_up_shares(w_hat: Array, allocated: Array, budget: Array | int) -> Array:
    """Return `paper`'s shares: the two probabilities that bring the whole trial to ŵ."""
    remaining = np.maximum(budget - allocated.sum(0), 1)
    treated = np.clip((w_hat[0] * budget - allocated[0]) / remaining, 0, 1)
    return np.stack([treated, 1 - treated])


def compute_second_stage_shares(
    method: str, spread: PilotSpread, allocated: Array, budget: Array | int, cost_weights: Sequence[float] | None = None
) -> Array:
    """Return the shares of a trial that adapts, given each arm's `allocated` subjects and `get_cost_weights`."""
    if method == "paper":
        return compute_catch_up_shares(estimate_neyman_shares(spread), allocated, budget)
    return shrink_shares(spread, cost_weights)
