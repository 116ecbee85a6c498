"""Two-sided group sequential boundaries from Lan and DeMets' O'Brien-Fleming spending function."""

from functools import lru_cache
from math import sqrt
from typing import NamedTuple

import numpy as np
lazy from scipy.interpolate import PchipInterpolator
lazy from scipy.optimize import brentq
lazy from scipy.special import ndtr, ndtri

from tsna_sdk.stats.arrays import Array

# A comparison is futile if its conditional power is under this, at the effect that the trial has `DESIGN_POWER` for.
MIN_CONDITIONAL_POWER = 0.2
DESIGN_POWER = 0.8
# The fixed-sample critical values at whose levels boundaries are tabulated. They include that of the 5% level.
_NOMINAL_SCORES = np.array([0, 0.2, 0.5, 0.9, 1.3, 1.65, 1.959963984540054, 2.25, 2.6, 3, 3.5, 4.2, 5, 6.5, 8])
_GRID_SIZE, _GRID_DECIMALS = 121, 7


class SpendingSchedule(NamedTuple):
    """A trial's analyses so far, in order. Both fields increase strictly."""

    sizes: tuple[float, ...]
    """The sample sizes, whose ratios give the correlations between the analyses."""
    information: tuple[float, ...]
    """The information fractions at which alpha is spent. They are not proportional to `sizes` after a new budget."""

    def append_analysis(self, size: float, information: float) -> SpendingSchedule:
        """Return the schedule with one more analysis, unless that adds nothing to the last."""
        if self.sizes and (size <= self.sizes[-1] or information <= self.information[-1]):
            return self
        return SpendingSchedule((*self.sizes, size), (*self.information, information))

    @classmethod
    def from_shares(cls, shares: tuple[float, ...]) -> SpendingSchedule:
        """Return the schedule of interim analyses at exactly `shares` of the budget, and then the final analysis."""
        return cls((*shares, 1.0), (*shares, 1.0))


def compute_spent_alpha(information: float, level: float) -> float:
    """Return how much of the two-sided `level` is spent by the fraction `information`."""
    return float(4 * ndtr(ndtri(level / 4) / sqrt(information)))


@lru_cache(maxsize=256)
def compute_boundaries(schedule: SpendingSchedule, level: float) -> tuple[float, ...]:
    """Return the |z| at which each analysis rejects.

    The recursion carries the probability of no earlier crossing given the current z, as a piecewise linear function.
    Its integrals are exact, so two analyses may be arbitrarily close.
    """
    spent = [compute_spent_alpha(information, level) for information in schedule.information]
    boundaries = [float(-ndtri(spent[0] / 2))]
    scores, continuation = np.array([0.0, boundaries[0]]), np.ones(2)
    for index in range(1, len(spent)):
        increment = max(spent[index] - spent[index - 1], 1e-12 * spent[index])
        correlation = sqrt(schedule.sizes[index - 1] / schedule.sizes[index])
        sd, max_score = sqrt(1 - correlation**2), float(-ndtri(increment / 2))
        grid = _build_grid(max_score, boundaries[-1] / correlation, sd / correlation)
        mirrored_scores = np.concatenate([-scores[:0:-1], scores])
        mirrored_continuation = np.concatenate([continuation[:0:-1], continuation])
        on_grid = _integrate_linear(mirrored_scores, mirrored_continuation, correlation * grid, sd)
        boundaries.append(_solve_boundary(grid, on_grid, increment, max_score))
        scores = np.append(grid[grid < boundaries[-1] - 10.0**-_GRID_DECIMALS], boundaries[-1])
        continuation = np.interp(scores, grid, on_grid)
    return tuple(boundaries)


def _build_grid(max_score: float, edge: float, edge_width: float) -> Array:
    """Return scores from 0 to where the tail past `max_score` is negligible, with more of them around `edge`."""
    end = sqrt(max_score**2 + 30)
    near_edge = edge + edge_width * np.linspace(-5, 5, _GRID_SIZE)
    scores = np.concatenate([np.linspace(0, end, _GRID_SIZE), near_edge.clip(0, end)])
    return np.unique(scores.round(_GRID_DECIMALS))


def _integrate_linear(scores: Array, values: Array, means: Array, sd: float) -> Array:
    """Integrate the function that interpolates `values` against the normal density with each of `means`."""
    slopes: Array = np.diff(values) / np.diff(scores)
    standardized: Array = (scores - means[:, None]) / sd
    masses: Array = -np.diff(ndtr(-standardized))
    densities: Array = np.exp(-(standardized**2) / 2) / sqrt(2 * np.pi)
    first_moments: Array = -sd * (standardized[:, :-1] * masses + np.diff(densities))
    return np.asarray(masses @ values[:-1] + first_moments @ slopes)


def _solve_boundary(grid: Array, continuation: Array, increment: float, max_score: float) -> float:
    """Return the score beyond which the trials that have not crossed yet have the probability `increment`."""

    def compute_excess(boundary: float) -> float:
        scores = np.append(boundary, grid[grid > boundary + 10.0**-_GRID_DECIMALS])
        values = np.interp(scores, grid, continuation)
        return 2 * float(_integrate_linear(scores, values, np.zeros(1), 1.0)[0]) / increment - 1

    return float(brentq(compute_excess, 0, max_score + 0.01, xtol=1e-12)) if compute_excess(0) > 0 else 0.0


def compute_nominal_scores(schedule: SpendingSchedule, scores: Array) -> Array:
    """Return the fixed-sample |z| with the repeated p-value of `scores` at the last analysis of `schedule`.

    That p-value is the lowest level at which the analysis would reject (Jennison and Turnbull 2000, chapter 9).
    """
    boundaries = _tabulate_last_boundary(schedule)
    tabulated: Array = PchipInterpolator(boundaries, _NOMINAL_SCORES)(np.clip(scores, boundaries[0], boundaries[-1]))
    excess: Array = np.maximum(scores - boundaries[-1], 0)
    return np.asarray(tabulated + excess * sqrt(schedule.information[-1]))


@lru_cache(maxsize=64)
def _tabulate_last_boundary(schedule: SpendingSchedule) -> Array:
    return np.array([compute_boundaries(schedule, float(2 * ndtr(-score)))[-1] for score in _NOMINAL_SCORES])


class FutilityRule(NamedTuple):
    """Stochastic curtailment (Lan, Simon and Halperin 1982), for a test at the two-sided `level`."""

    information: float
    final_boundary: float
    level: float

    def compute_conditional_power(self, z: float) -> float:
        """Return the probability of ending past the final boundary, from the score `z` in favor of the treatment."""
        remaining = 1 - self.information
        drift = ndtri(DESIGN_POWER) - ndtri(self.level / 2)
        return float(ndtr((z * sqrt(self.information) + drift * remaining - self.final_boundary) / sqrt(remaining)))
