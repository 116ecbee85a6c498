"""Power sums of outcomes, and the moments that follow from them.

The first axis of an array of sums has the indexes below. Sums are of deviations from an origin near the arm's mean,
so that they add across cells and keep their precision.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

lazy import numpy as np

from tsna_sdk.stats.arrays import Array, divide_or_zero, subtract_explained

# The powers 0 to 4 of the outcome y and then, if there is a covariate x, three sums that involve it.
COUNT, SUM_Y, SUM_YY, SUM_YYY, SUM_YYYY, SUM_X, SUM_XX, SUM_XY = range(8)
POWER_COUNT = 5


class CellValues(NamedTuple):
    """Observations sorted by cell, with `counts` of them in each cell. A cluster's `weight` is its member count."""

    counts: Array
    y: Array
    x: Array | None = None
    weight: Array | None = None

    @classmethod
    def from_indexes(
        cls, indexes: Sequence[Array], shape: tuple[int, ...], y: Array, x: Array | None, weight: Array | None
    ) -> Self:
        """Sort one trial's observations into cells of the given `shape`, from their index on each axis."""
        cell = np.ravel_multi_index(tuple(indexes), shape)
        counts = np.bincount(cell, minlength=np.prod(shape)).reshape(*shape, 1)
        return cls(counts, y, x, weight).select_values(counts, np.argsort(cell, kind="stable"))

    def expand_cells(self, by_cell: Array) -> Array:
        """Repeat each cell's value for each of its observations."""
        return np.repeat(np.broadcast_to(by_cell, self.counts.shape).ravel(), self.counts.ravel())

    def sum_by_cell(self, values: Array) -> Array:
        counts = self.counts.ravel()
        is_filled = counts > 0
        totals = np.zeros(counts.size)
        totals[is_filled] = np.add.reduceat(values, (np.cumsum(counts) - counts)[is_filled])
        return totals.reshape(self.counts.shape)

    def compute_sums(self) -> Array:
        """Return the weighted power sums of each cell."""
        y, x = self.y, self.x
        first = y if self.weight is None else self.weight * y
        second = first * y
        third = second * y
        size = self.counts if self.weight is None else self.sum_by_cell(self.weight)
        terms = [first, second, third, third * y]
        if x is not None:
            weighted_x = x if self.weight is None else self.weight * x
            terms += [weighted_x, weighted_x * x, first * x]
        return np.stack([size, *map(self.sum_by_cell, terms)])

    def select_values(self, counts: Array, selection: Array) -> Self:
        """Return the observations that `selection` indexes, which form cells of the sizes `counts`."""
        x, weight = (None if values is None else values[selection] for values in (self.x, self.weight))
        return type(self)(counts, self.y[selection], x, weight)


class Shape(NamedTuple):
    """The shape of a distribution. Both fields are zero if it has no variance."""

    squared_skewness: Array
    kurtosis: Array

    @classmethod
    def from_sums(cls, sums: Array) -> Self:
        count, first, second, third, fourth = sums[:POWER_COUNT]
        mean = divide_or_zero(first, count)
        squared_mean = mean * mean
        central_second = subtract_explained(second, mean * first)
        central_third = third - 3 * mean * second + 2 * squared_mean * first
        central_fourth = fourth - 4 * mean * third + 6 * squared_mean * second - 3 * squared_mean * mean * first
        squared_second = central_second * central_second
        return cls(
            divide_or_zero(count * central_third * central_third, squared_second * central_second),
            divide_or_zero(count * central_fourth, squared_second),
        )


def shift_sums(sums: Array, offset: Array | float) -> Array:
    """Convert the sums of y into those of y + `offset`, in place, by the binomial theorem in Horner's form."""
    if not np.any(offset):
        return sums
    for lowest_power in range(1, POWER_COUNT):
        for power in range(POWER_COUNT - 1, lowest_power - 1, -1):
            sums[power] += offset * sums[power - 1]
    if len(sums) > POWER_COUNT:
        sums[SUM_XY] += offset * sums[SUM_X]
    return sums


def compute_mean(count: int, total: float, denominator: int = 1) -> float | None:
    """Return the mean of values that sum to `total` / `denominator`, or None if `count` is 0."""
    return total / (count * denominator) if count else None


def compute_variance(count: int, total: float, squares: float, denominator: int = 1) -> float | None:
    """Return the variance with n - 1, or None if `count` is under 2. Integer sums lose no precision."""
    if count < 2:
        return None
    return max(count * squares - total**2, 0) / (count * (count - 1) * denominator**2)


def compute_sd(variance: float | None) -> float | None:
    return None if variance is None else float(variance**0.5)


def compute_intraclass_correlation(arms: Sequence[Sequence[Sequence[float]]]) -> float:
    """Estimate the intraclass correlation within arms by analysis of variance, from values by arm and cluster."""
    between_squares = within_squares = effective_member_count = 0.0
    member_count = 0
    for clusters in arms:
        sizes = np.array([len(cluster) for cluster in clusters])
        values, index = np.concatenate(clusters), np.repeat(np.arange(sizes.size), sizes)
        means = np.bincount(index, values) / sizes
        between_squares += sizes @ (means - np.average(means, weights=sizes)) ** 2
        within_squares += float(((values - means[index]) ** 2).sum())
        effective_member_count += sizes.sum() - sizes @ sizes / sizes.sum()
        member_count += int(sizes.sum())
    cluster_count = sum(map(len, arms))
    within_variance = within_squares / (member_count - cluster_count)
    between_variance = max(between_squares - (cluster_count - len(arms)) * within_variance, 0) / effective_member_count
    return float(between_variance / (between_variance + within_variance)) if between_variance else 0.0
