"""Normal outcomes."""

from dataclasses import dataclass
from math import sqrt
from typing import Self

import numpy as np
from numpy.random import Generator

from tsna_sdk.model.clustering import validate_explained_variance
from tsna_sdk.model.numbers import clean_number
from tsna_sdk.planning.model import Model, validate_range
from tsna_sdk.stats.arrays import Array
from tsna_sdk.stats.moments import COUNT, POWER_COUNT, SUM_XY, SUM_Y, SUM_YY, SUM_YYY, SUM_YYYY, shift_sums

# From here on, the cube's distribution function is within 0.001 of the chi-squared one.
MIN_DEGREES_OF_FREEDOM_FOR_CUBE = 20


@dataclass(frozen=True, init=False)
class Normal(Model):
    """Normal outcomes.

    Attributes:
        mean: Their mean.
        sd: Their standard deviation.
        correlation: Their correlation with the baseline.
        strata_share: The share of their variance that lies between strata.

    Raises:
        InvalidInput: The SD is not above 0, or the baseline and the strata would explain all of the variance.

    Example:
        >>> planning.Normal(400, 90, correlation=0.6).variance()
        8100.0
    """

    mean: float
    # The default only hides the inherited property. `__init__` requires a value.
    sd: float = 1.0
    correlation: float = 0.0
    strata_share: float = 0.0

    def __init__(self, mean: float, sd: float, correlation: float = 0.0, strata_share: float = 0.0) -> None:
        for name, value in (
            ("mean", mean),
            ("sd", sd),
            ("correlation", correlation),
            ("strata_share", strata_share),
        ):
            object.__setattr__(self, name, clean_number(value, name))
        validate_range(self.sd > 1e-30, "sd", "> 0", sd)
        validate_explained_variance(self.correlation, self.strata_share)

    def variance(self, mean: float | None = None) -> float:
        return self.sd**2

    def apply_take_up(self, effect: float, take_up_rate: float) -> Self:
        """Also add the variance between those who take the treatment and those who do not."""
        sd = sqrt(self.sd**2 + take_up_rate * (1 - take_up_rate) * effect**2)
        mean, sd_ratio = self.mean - (1 - take_up_rate) * effect, self.sd / sd
        return type(self)(mean, sd, self.correlation * sd_ratio, self.strata_share * sd_ratio**2)

    def draw_values(
        self,
        rng: Generator,
        size: int,
        stratum: int,
        stratum_count: int,
        has_baseline: bool,
        scores: Array | None = None,
    ) -> tuple[Array, Array | None]:
        strata_share = self.strata_share if stratum_count > 1 else 0
        baseline_share = self.correlation**2 if has_baseline else 0
        y = rng.normal(0, self.sd * sqrt(1 - strata_share - baseline_share), size)
        if strata_share:
            y += self._compute_stratum_means(stratum_count)[stratum]
        if not has_baseline:
            return y, None
        x = rng.standard_normal(size) if scores is None else scores
        y += self.sd * self.correlation * x
        return y, x

    def _compute_stratum_means(self, stratum_count: int) -> Array:
        return self.sd * sqrt(self.strata_share) * compute_stratum_levels(stratum_count)

    def draw_sums(self, rng: Generator, counts: Array, needs_kurtosis: bool, has_baseline: bool) -> Array:
        sums = np.empty((POWER_COUNT, *counts.shape))
        sums[COUNT] = counts
        if needs_kurtosis:
            _fill_exact_sums(rng, counts.ravel(), sums.reshape(POWER_COUNT, -1))
        else:
            _fill_sufficient_sums(rng, sums)
        stratum_count = len(counts)
        within_sd_ratio = sqrt(1 - self.strata_share) if stratum_count > 1 else 1
        within_sd = self.sd * within_sd_ratio
        if has_baseline:
            sums = np.concatenate([sums, _draw_baseline_sums(rng, sums, self.correlation / within_sd_ratio)])
            sums[SUM_XY] *= within_sd
        sums[1:POWER_COUNT] *= (within_sd ** np.arange(1, POWER_COUNT)).reshape(-1, *[1] * counts.ndim)
        return shift_sums(sums, self._compute_stratum_means(stratum_count)[:, None])


def compute_stratum_levels(stratum_count: int) -> Array:
    """Return evenly spaced levels with mean 0 and, if there are several, variance 1."""
    return sqrt(12 / max(stratum_count**2 - 1, 1)) * (np.arange(stratum_count) - (stratum_count - 1) / 2)


def _draw_chi_squared(rng: Generator, degrees_of_freedom: Array) -> Array:
    """Draw chi-squared variables, by Wilson and Hilferty's faster cube of a normal one where that is accurate."""
    variance = (2 / 9) / np.maximum(degrees_of_freedom, MIN_DEGREES_OF_FREEDOM_FOR_CUBE)
    root = 1 - variance + np.sqrt(variance) * rng.standard_normal(variance.shape)
    squares: Array = degrees_of_freedom * root * root * root
    is_small = (degrees_of_freedom > 0) & (degrees_of_freedom < MIN_DEGREES_OF_FREEDOM_FOR_CUBE)
    squares[is_small] = rng.chisquare(degrees_of_freedom[is_small])
    return squares


def _draw_baseline_sums(rng: Generator, sums: Array, correlation: float) -> Array:
    """Draw the sums of x, x² and xy, given the `sums` of standard normal y, by Bartlett's decomposition."""
    count, residual_sd = sums[COUNT], sqrt(1 - correlation**2)
    y_mean = sums[SUM_Y] / np.maximum(count, 1)
    y_norm = np.sqrt(np.maximum(sums[SUM_YY] - y_mean * sums[SUM_Y], 0))
    x_total = correlation * sums[SUM_Y] + residual_sd * np.sqrt(count) * rng.standard_normal(count.shape)
    projection = correlation * y_norm + residual_sd * (count > 1) * rng.standard_normal(count.shape)
    orthogonal_squares = residual_sd**2 * _draw_chi_squared(rng, np.maximum(count - 2, 0))
    x_squares = x_total**2 / np.maximum(count, 1) + projection**2 + orthogonal_squares
    return np.stack([x_total, x_squares, y_mean * x_total + y_norm * projection])


def _fill_sufficient_sums(rng: Generator, sums: Array) -> None:
    """Draw the mean and variance of standard normal samples, and give higher powers their conditional expectations."""
    shape, count = sums.shape[1:], sums[COUNT]
    degrees_of_freedom, positive_count = np.maximum(count - 1, 0), np.maximum(count, 1)
    total = np.multiply(np.sqrt(count), rng.standard_normal(shape), out=sums[SUM_Y])
    squares = _draw_chi_squared(rng, degrees_of_freedom)
    mean = total / positive_count
    explained, tripled_squares = mean * total, 3 * squares
    np.add(squares, explained, out=sums[SUM_YY])
    third_factor = tripled_squares + explained
    np.multiply(mean, third_factor, out=sums[SUM_YYY])
    central_fourth = tripled_squares * squares * (degrees_of_freedom / (positive_count * (count + 1)))
    np.add(central_fourth, mean * mean * (tripled_squares + third_factor), out=sums[SUM_YYYY])


def _fill_exact_sums(rng: Generator, counts: Array, sums: Array) -> None:
    """Draw standard normal samples of `counts` in full, and write their power sums into `sums`."""
    max_count = max(int(counts.max()), 1)
    step = max(1, 120_000 // max_count)
    for start in range(0, counts.size, step):
        sizes = counts[start : start + step]
        z = rng.standard_normal((max_count, sizes.size))
        if sizes.min() < max_count:
            z *= np.arange(max_count)[:, None] < sizes
        squares = z * z
        sums[1:, start : start + step] = (
            z.sum(0),
            squares.sum(0),
            np.einsum("ij,ij->j", squares, z),
            np.einsum("ij,ij->j", squares, squares),
        )
