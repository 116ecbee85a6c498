"""The distribution of the final z under a trial's own rule for dropping arms and stopping.

Each arm's score is Brownian motion, with time as the share of the budget. Two arms are integrated on a grid, and
more are simulated from a fixed seed.
"""

from collections.abc import Iterable
from functools import lru_cache
from math import sqrt
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import brentq

from tsna_sdk.stats.arrays import Array, divide_or_zero
from tsna_sdk.stats.boundaries import Boundary
from tsna_sdk.stats.estimator import Sample, fit_effects
from tsna_sdk.stats.interim import apply_boundary, find_leader

Z_GRID = np.linspace(0, 6, 121)
_SCORE_STEP = 0.025
_SCORES = np.arange(-1200, 1201) * _SCORE_STEP
# Past this mean score a trial is sure to stop at its first look, and its estimate has no bias.
_MAX_MEAN_SCORE = 15
# The true effects, in standard errors of the full budget, among which two arms' least favorable one is sought.
_DRIFTS = np.arange(13) / 4
# A path costs about the square of the number of arms.
_PATH_BUDGET, _MIN_PATH_COUNT, _MAX_PATH_COUNT, _PATHS_PER_CHUNK = 900_000, 5_000, 50_000, 2_500
# Fewer paths than this do not measure a tail probability.
_MIN_TAIL_PATH_COUNT = 50


class Look(NamedTuple):
    """The shares of the budget that an interim analysis used, and that were allocated when it took effect."""

    used: float
    allocated: float
    budget: float = 1.0
    """The budget at the time, as a share of the final one. It set the height of the boundary."""


class SequentialDesign(NamedTuple):
    """The interim analyses that could have changed a trial's course."""

    arm_count: int
    looks: tuple[Look, ...]
    boundary: Boundary
    can_stop: bool
    can_drop: bool
    keep_control: bool

    def compute_height(self, look: Look) -> float:
        return self.boundary.compute_height(min(look.used / look.budget, 1)) * sqrt(look.budget)


def select_effective_looks(looks: Iterable[Look]) -> tuple[Look, ...]:
    """Return the looks that could affect an allocation, rounded to half a percent, which is the grid's resolution."""
    rounded = (Look(round(200 * look.used) / 200, round(200 * look.allocated) / 200, look.budget) for look in looks)
    by_information = {look.used: look for look in rounded}
    return tuple(look for look in by_information.values() if look.used > 0 and look.allocated < 1)


@lru_cache(maxsize=256)
def compute_null_tails(design: SequentialDesign) -> dict[int, Array]:
    """Return the probability, with no true effects, that any treatment's final z passes each value of `Z_GRID`.

    The key 1 has twice the probability of a false benefit, -1 twice that of a false harm, which drops make the larger,
    and 0 that of either. Two arms take the least favorable true effect in place of none.
    Each array ends where the probability is too small to measure.
    """
    if design.arm_count == 2:
        return dict.fromkeys((1, -1, 0), _compute_least_favorable_tail(design))
    # The legacy generator's stream is frozen, so every version of numpy verifies a stored result.
    rng = np.random.RandomState(2025)
    path_count = min(max(_PATH_BUDGET // design.arm_count**2, _MIN_PATH_COUNT), _MAX_PATH_COUNT)
    z = np.hstack([_simulate_final_z(design, rng) for _ in range(path_count // _PATHS_PER_CHUNK)])
    tails = {}
    for side, extremes in ((1, z.max(0)), (-1, -z.min(0)), (0, np.abs(z).max(0))):
        counts = extremes.size - np.searchsorted(np.sort(extremes), Z_GRID)
        tails[side] = np.minimum((1 + abs(side)) * counts[counts >= _MIN_TAIL_PATH_COUNT] / extremes.size, 1)
    return tails


def _compute_least_favorable_tail(design: SequentialDesign) -> Array:
    """Return the largest probability, over true effects, that a two-arm trial misses by each value of `Z_GRID`.

    When the first look is late, a true effect of about 1.5 standard errors is missed more often than none is.
    """
    # A flat boundary keeps O'Brien and Fleming's own critical value, which the other effects exceed by at most 0.02.
    drifts = _DRIFTS if design.boundary.power else _DRIFTS[:1]
    tails = np.zeros((drifts.size, Z_GRID.size))
    for time, masses in _compute_endings(design, max_drift=drifts[-1]).items():
        distances = Z_GRID * sqrt(time)
        for tail, drift in zip(tails, drifts, strict=True):
            tilted_masses = _tilt_masses(masses, drift, time)
            tail += _compute_upper_tail(tilted_masses, drift * time + distances)
            tail += _compute_upper_tail(tilted_masses[::-1], distances - drift * time)
    return np.asarray(tails.max(0))


def compute_median_unbiased_drift(design: SequentialDesign, mean_score: float) -> float:
    """Return the drift at which half of two-arm trials end above `mean_score` (ordering by the sample mean).

    Both are in standard errors of the full budget.
    """
    if not 0 < abs(mean_score) < _MAX_MEAN_SCORE:
        return mean_score
    endings = _compute_endings(design, max_drift=abs(mean_score) + 3)

    def compute_excess_probability(drift: float) -> float:
        probability = 0.0
        for time, masses in endings.items():
            probability += float(_compute_upper_tail(_tilt_masses(masses, drift, time), abs(mean_score) * time))
        return probability - 0.5

    return float(np.sign(mean_score) * max(brentq(compute_excess_probability, -3, abs(mean_score) + 3), 0))


def _tilt_masses(masses: Array, drift: float, time: float) -> Array:
    """Return the probabilities of the scores at `time` under `drift`, from those under no drift."""
    return np.asarray(masses * np.exp(drift * _SCORES - drift**2 * time / 2))


def _compute_upper_tail(masses: Array, scores: Array | float) -> Array:
    return np.asarray(np.interp(scores, _SCORES, np.cumsum(masses[::-1])[::-1] - masses / 2))


def _compute_step_masses(duration: float, max_drift: float) -> Array:
    """Return the probability of each move on the grid, as far as `max_drift` could carry a score in `duration`."""
    step_count = min(int((max_drift * duration + 8 * sqrt(duration)) / _SCORE_STEP), _SCORES.size // 2)
    moves = np.arange(-step_count, step_count + 1) * _SCORE_STEP
    return np.asarray(np.exp(-(moves**2) / (2 * duration)) * _SCORE_STEP / sqrt(2 * np.pi * duration))


def _compute_endings(design: SequentialDesign, max_drift: float) -> dict[float, Array]:
    """Return, by the time at which all outcomes are in, the probability of each final score with no drift."""
    endings: dict[float, Array] = {}
    masses, time = 1.0 * (_SCORES == 0), 0.0
    for look in (*design.looks, Look(1.0, 1.0)):
        if look.used > time:
            masses = np.convolve(masses, _compute_step_masses(look.used - time, max_drift), "same")
        continuing_share = np.zeros(_SCORES.size)
        if look.used < 1:
            # A grid point that straddles the boundary is shared between its two sides.
            continuing_share = np.clip((design.compute_height(look) - np.abs(_SCORES)) / _SCORE_STEP + 0.5, 0, 1)
        ending = masses * (1 - continuing_share)
        if look.allocated > look.used:
            ending = np.convolve(ending, _compute_step_masses(look.allocated - look.used, max_drift), "same")
        endings[look.allocated] = endings.get(look.allocated, 0) + ending
        masses, time = masses * continuing_share, look.used
    return endings


def _simulate_final_z(design: SequentialDesign, rng: np.random.RandomState) -> Array:
    """Return each treatment's final z, by treatment and path, for arms of equal means and variances."""
    arm_count, paths = design.arm_count, np.arange(_PATHS_PER_CHUNK)
    period_count = min(arm_count - 2, len(design.looks)) + 1 if design.can_drop else 1
    # The counts and totals so far, and what they were at the end of each period.
    running_sums = np.zeros((2, arm_count, paths.size))
    sums_at_period_ends = np.zeros((2, period_count, arm_count, paths.size))
    counts, totals = running_sums
    is_enrolling = is_candidate = np.ones((arm_count, paths.size), dtype=bool)
    period, end_time = np.zeros(paths.size, dtype=np.intp), np.ones(paths.size)
    looks_by_time, pending_drops, previous_time = {look.used: look for look in design.looks}, {}, 0.0
    for time in sorted({1.0, *looks_by_time, *(look.allocated for look in design.looks)}):
        new_counts = (time - previous_time) * (end_time > previous_time) * is_enrolling / is_enrolling.sum(0)
        counts += new_counts
        totals += np.sqrt(new_counts) * rng.standard_normal(new_counts.shape)
        previous_time = time
        if look := looks_by_time.get(time):
            means = np.where(is_candidate, totals / counts, np.nan)
            scores = (np.fmax.reduce(means) - means) * counts * sqrt(arm_count / 2)
            result = apply_boundary(means, find_leader(means), scores, design.compute_height(look), design.keep_control)
            if design.can_stop:
                end_time[result.has_one_arm_left & (end_time == 1)] = look.allocated
            if design.can_drop:
                is_candidate = pending_drops[look.allocated] = is_candidate & ~(result.should_drop & (end_time == 1))
        if time in pending_drops:
            changed = np.flatnonzero((pending_drops[time] != is_enrolling).any(0))
            sums_at_period_ends[:, period[changed], :, changed] = np.moveaxis(running_sums[..., changed], -1, 0)
            period[changed] += 1
            is_enrolling = pending_drops[time]
    has_ended = np.arange(period.max() + 1)[:, None, None] < period
    cumulative_sums = np.where(has_ended, sums_at_period_ends[:, : period.max() + 1], running_sums[:, None])
    return _fit_paths(*np.diff(cumulative_sums, axis=1, prepend=0))


def _fit_paths(counts: Array, totals: Array) -> Array:
    """Apply the estimator to cells so large that their variance is known."""
    scale, (period_count, arm_count, path_count) = 1e8, counts.shape
    block, arm = np.divmod(np.arange(period_count * arm_count), arm_count)
    count = scale * counts.reshape(-1, path_count)
    sample = Sample(
        arm,
        block,
        origin=np.zeros(arm_count),
        outcome=divide_or_zero(sqrt(scale) * totals.reshape(-1, path_count), count),
        count=count,
        within_squares=count,
        enrolling_arm_count=np.maximum(np.count_nonzero(counts, axis=1), 1)[block],
    )
    contrasts = fit_effects(sample).against_control
    return np.asarray(contrasts.effect / contrasts.standard_error)
