"""Weighted least squares with absorbed block effects, for many trials at once.

Arrays are indexed by row, then by column where there are columns, and last by trial. A row stands for `count`
observations that share its columns and its weight, so it can be a subject, a cluster or a whole cell.
"""

from functools import cached_property

import numpy as np

from tsna_sdk.stats.arrays import Array, Grouping, compute_gram, contract, divide_or_zero

# A column is aliased if the earlier columns leave less than this share of its sum of squares.
ALIAS_TOLERANCE = 1e-10


class LeastSquares:
    """The factorization of a design, which depends on no outcome. `weight` is that of one observation."""

    def __init__(self, columns: Array, weight: Array, count: Array, blocks: Grouping) -> None:
        self.weight, self.count, self.blocks = weight, count, blocks
        self.row_weight = weight * count
        self.inverse_block_weight = blocks.expand_groups(divide_or_zero(1, blocks.sum_rows(self.row_weight)))
        self._share_of_block = self.row_weight * self.inverse_block_weight
        self.columns = self._demean(columns, self._share_of_block[:, None])
        self._gram = compute_gram(self.columns, self.row_weight)
        self.inverse_gram, self.is_kept = _invert_gram(self._gram, self.row_weight.sum(0))
        self.sensitivity = contract("rit,ijt->rjt", self.columns, self.inverse_gram)
        """The change in each coefficient for a unit change in one observation's weighted outcome."""

    def _demean(self, values: Array, share_of_block: Array) -> Array:
        return np.asarray(values - self.blocks.expand_groups(self.blocks.sum_rows(share_of_block * values)))

    def solve(self, outcome: Array) -> tuple[Array, Array]:
        """Return the coefficients, which are zero for aliased columns, and each row's residual."""
        demeaned = self._demean(outcome, self._share_of_block)
        coefficients = contract("rit,rt->it", self.sensitivity, self.row_weight * demeaned)
        return coefficients, demeaned - contract("rit,it->rt", self.columns, coefficients)

    @cached_property
    def leverage(self) -> Array:
        """The hat value of one observation in each row."""
        from_columns = np.einsum("rit,rit->rt", self.sensitivity, self.columns)
        return np.asarray(self.weight * (self.inverse_block_weight + from_columns))

    @cached_property
    def aliasing(self) -> Array | None:
        """A matrix that annuls exactly the estimable combinations of coefficients, or None if all are estimable."""
        if self.is_kept.all():
            return None
        identity = np.eye(len(self._gram))[:, :, None]
        return np.asarray(identity - contract("ijt,jkt->ikt", self.inverse_gram, self._gram))


def _invert_gram(gram: Array, total_weight: Array) -> tuple[Array, Array]:
    """Invert by the sweep operator, and skip each column that is collinear with earlier ones, as R's `lm` does.

    The columns must be of unit scale. Return the generalized inverse, and which columns were kept.
    """
    swept, is_kept = gram.copy(), np.zeros(gram.shape[1:], dtype=bool)
    for index in range(len(gram)):
        column = swept[index].copy()
        is_kept[index] = column[index] > ALIAS_TOLERANCE * total_weight
        reciprocal = divide_or_zero(1, column[index] * is_kept[index])
        scaled_column = column * reciprocal
        swept -= column[:, None] * scaled_column
        swept[index] = swept[:, index] = scaled_column
        swept[index, index] = -reciprocal
    return -swept, is_kept
