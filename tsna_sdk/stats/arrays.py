"""Array operations that the statistics share."""

from functools import cached_property
from typing import Any, Self

lazy import numpy as np
lazy from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

type Array = NDArray[Any]
_MIN_ROWS_FOR_BLAS = 500


def divide_or_zero(numerator: Any, denominator: Any) -> Array:
    """Divide, and return zero where `denominator` is not positive."""
    is_positive = denominator > 0
    if np.asarray(is_positive).all():
        return np.asarray(numerator / denominator)
    return np.asarray(numerator * is_positive / np.where(is_positive, denominator, 1))


def subtract_explained(total_squares: Array, explained_squares: Array) -> Array:
    """Return the residual sum of squares, or zero where it is only rounding error."""
    residual_squares: Array = total_squares - explained_squares
    is_measurable: Array = residual_squares > 1e-13 * total_squares
    cleaned: Array = residual_squares * is_measurable
    return cleaned


def contract(subscripts: str, left: Array, right: Array) -> Array:
    """Evaluate `numpy.einsum` on two arrays whose second axis indexes columns, and whose last, t, indexes trials."""
    if left.shape[-1] == right.shape[-1] == 1 and len(left) >= _MIN_ROWS_FOR_BLAS:
        return np.asarray(np.einsum(subscripts.replace("t", ""), left[..., 0], right[..., 0], optimize=True)[..., None])
    # Matrix products win from a few columns on. Below that, their transposes cost more than they save.
    is_wide = min(left.shape[1], right.shape[1]) >= 4 and min(left.ndim, right.ndim) > 2 and left.size > 4_000
    return np.asarray(np.einsum(subscripts, left, right, optimize=is_wide))


def compute_gram(columns: Array, weight: Array) -> Array:
    """Return the columns' weighted cross products. `columns` is by row, column and trial, and no weight is negative."""
    if columns.shape[-1] == weight.shape[-1] == 1:
        # BLAS takes half the time over the product of a matrix with its own transpose.
        scaled = columns[:, :, 0] * np.sqrt(weight)
        return np.asarray((scaled.T @ scaled)[:, :, None])
    return contract("rit,rjt->ijt", columns * weight[:, None], columns)


def get_float(values: Array, index: int = 0) -> float | None:
    """Return one element of the flattened `values`, or None if it is NaN."""
    value = float(values.flat[index])
    return None if np.isnan(value) else value + 0.0


def index_labels(labels: Array) -> tuple[Array, int]:
    """Return each label's rank among the distinct labels, and their number."""
    if labels.dtype.kind == "i" and labels.size and labels.min() >= 0 and labels.max() <= 4 * labels.size:
        # Counting is several times faster than sorting.
        ranks = np.cumsum(np.bincount(labels) > 0)
        return ranks[labels] - 1, int(ranks[-1])
    distinct_labels, index = np.unique(labels, return_inverse=True)
    return index, distinct_labels.size


def index_combinations(*factors: Array) -> Array:
    """Return an index from 0 for each combination of the factors' values."""
    index = np.zeros(factors[0].size, dtype=np.intp)
    for factor in factors:
        if factor.size and factor.min() < factor.max():
            codes, level_count = index_labels(factor)
            index = index_labels(index * level_count + codes)[0]
    return index


class Grouping:
    """A partition of rows into `size` groups, where `index` holds each row's group."""

    def __init__(self, index: Array, size: int) -> None:
        self.index, self.size = index, size
        self._is_regular = size > 0 and np.array_equal(index, np.repeat(np.arange(size), index.size // size))

    @classmethod
    def from_labels(cls, labels: Array) -> Self:
        """Create one group for each distinct label, in ascending order."""
        return cls(*index_labels(labels))

    @cached_property
    def _incidence(self) -> Any:
        row_count = self.index.size
        return csr_array((np.ones(row_count), (self.index, np.arange(row_count))), shape=(self.size, row_count))

    def sum_rows(self, values: Array) -> Array:
        """Sum the first axis of `values` within each group."""
        trailing_shape = values.shape[1:]
        if self._is_regular and self.size == self.index.size:
            return values
        if self._is_regular:
            return np.asarray(values.reshape(self.size, -1, *trailing_shape).sum(1))
        flat_values = values.reshape(len(values), int(np.prod(trailing_shape)))
        return np.asarray(self._incidence @ flat_values).reshape(self.size, *trailing_shape)

    def expand_groups(self, values: Array) -> Array:
        """Repeat each group's entry of `values` for each of its rows."""
        return values.take(self.index, axis=0)
