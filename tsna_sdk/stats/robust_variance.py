"""The HC2 and CR2 covariances of a weighted fit, as estimatr defines them, and their degrees of freedom.

With H the hat matrix, R = (I - H)(I - H)' is the residuals' covariance under independent errors of equal variance.
CR2 multiplies each cluster's residuals by the inverse square root of its part of R, and Bell and McCaffrey's degrees
of freedom come from R too. R is never built: it is the identity plus terms of low rank.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tsna_sdk.stats.arrays import Array, Grouping, compute_gram, contract, divide_or_zero
from tsna_sdk.stats.least_squares import LeastSquares

# A residual with less than this share of an error's variance is zero whatever the outcome.
EXACT_FIT_TOLERANCE = 1e-9
# From here on, degrees of freedom ignore the columns. That moves the t multiplier by less than 0.1%.
LARGE_DEGREES_OF_FREEDOM = 1_000
_MAX_UNPADDED_SIZE = 8


class _ResidualCovariance:
    """R[i, j] = [i = j] + [same block] (f[i] + f[j]) + u[i]·v[j] + v[i]·u[j], where v is the fit's sensitivity."""

    def __init__(self, model: LeastSquares) -> None:
        self._model = model
        self._squared_weight = model.weight * model.row_weight

    def _average_in_block(self, values: Array, inverse_block_weight: Array) -> Array:
        blocks = self._model.blocks
        return np.asarray(blocks.expand_groups(blocks.sum_rows(values)) * inverse_block_weight)

    @cached_property
    def block_term(self) -> Array:
        """The f of each row."""
        model = self._model
        mean_weight = self._average_in_block(self._squared_weight, model.inverse_block_weight)
        return np.asarray((mean_weight / 2 - model.weight) * model.inverse_block_weight)

    @cached_property
    def column_term(self) -> Array:
        """The u of each row."""
        model = self._model
        weighted_columns = model.columns * self._squared_weight[:, None]
        squared_weight_gram = contract("rit,rjt->ijt", weighted_columns, model.columns)
        return np.asarray(
            self._average_in_block(weighted_columns, model.inverse_block_weight[:, None])
            - model.weight[:, None] * model.columns
            + contract("rit,ijt->rjt", model.sensitivity, squared_weight_gram / 2)
        )

    @cached_property
    def diagonal_term(self) -> Array:
        """R[i, i] - 1 for each row."""
        return np.asarray(2 * (self.block_term + np.einsum("rit,rit->rt", self.column_term, self._model.sensitivity)))


def _invert_root(variance: Array) -> Array:
    return divide_or_zero(1, np.sqrt(variance * (variance > EXACT_FIT_TOLERANCE)))


def _is_null(variance: Array) -> Array:
    return variance <= EXACT_FIT_TOLERANCE


class RobustVariance:
    """HC2: all observations are independent."""

    def __init__(self, model: LeastSquares) -> None:
        self._model, self._residual_covariance = model, _ResidualCovariance(model)

    def compute_covariance(self, residual: Array, within_squares: Array | float) -> Array:
        """Return the coefficients' covariance. `within_squares` is each row's sum of squares about its own mean."""
        return self._compute_sandwich(residual, within_squares, 1 - self._model.leverage)

    def compute_singleton_covariance(self, residual: Array, within_squares: Array | float) -> Array:
        """Return CR2 with each observation as its own cluster, which unlike HC2 is unbiased under any weights."""
        return self._compute_sandwich(residual, within_squares, 1 + self._residual_covariance.diagonal_term)

    def _compute_sandwich(self, residual: Array, within_squares: Array | float, residual_share: Array) -> Array:
        model = self._model
        squares = model.count * residual * residual + within_squares
        meat = divide_or_zero(model.weight * model.weight * squares, residual_share * ~_is_null(residual_share))
        return compute_gram(model.sensitivity, meat)

    def compute_unmeasured_variance(self, selection: slice) -> Array | None:
        """Return the share of the selected coefficients' covariance that no residual reflects, or None if it is 0."""
        if not self._has_exact_fit():
            return None
        model = self._model
        influence = model.weight[:, None] * model.sensitivity[:, selection]
        unmeasured = self._project_on_exact_fit(influence)
        total = np.einsum("rit,rit,rt->t", influence, influence, model.count)
        return divide_or_zero(contract("rit,rjt->ijt", unmeasured * model.count[:, None], unmeasured), total)

    def _has_exact_fit(self) -> bool:
        return bool(_is_null(1 - self._model.leverage).any())

    def _project_on_exact_fit(self, values: Array) -> Array:
        return np.asarray(values * _is_null(1 - self._model.leverage)[:, None])

    def compute_degrees_of_freedom(self, sensitivity: Array) -> Array:
        """Return Bell and McCaffrey's degrees of freedom for a contrast, from each row's `sensitivity` for it."""
        model, covariance = self._model, self._residual_covariance
        influence = model.weight * sensitivity
        if model.count.sum(0).min() > LARGE_DEGREES_OF_FREEDOM:
            adjusted = influence * _invert_root(1 + 2 * covariance.block_term)
            terms = _Terms(adjusted * adjusted, adjusted, adjusted * covariance.block_term, None, None)
            approximation = terms.compute_satterthwaite(model.count, model.blocks)
            if approximation.min() > LARGE_DEGREES_OF_FREEDOM:
                return approximation
        adjusted = influence * _invert_root(1 + covariance.diagonal_term)
        return self._build_terms(adjusted).compute_satterthwaite(model.count, model.blocks)

    def _build_terms(self, adjusted: Array) -> _Terms:
        covariance = self._residual_covariance
        return _Terms(
            adjusted * adjusted,
            adjusted,
            adjusted * covariance.block_term,
            adjusted[:, None] * covariance.column_term,
            adjusted[:, None] * self._model.sensitivity,
        )


class _Spectrum(NamedTuple):
    """The eigenvalues and eigenvectors of R within the clusters that are padded to one number of rows.

    The first two axes are cluster and trial. R is the identity in all other directions.
    """

    rows: Array
    is_row: Array
    eigenvalues: Array
    eigenvectors: Array


class ClusterRobustVariance(RobustVariance):
    """CR2: all observations of a cluster may be correlated. No cluster spans two blocks."""

    def __init__(self, model: LeastSquares, clusters: Grouping) -> None:
        super().__init__(model)
        self._clusters, self._root_count = clusters, np.sqrt(model.count)
        block_of_cluster = np.zeros(clusters.size, dtype=np.intp)
        block_of_cluster[clusters.index] = model.blocks.index
        self._blocks_of_clusters = Grouping(block_of_cluster, model.blocks.size)
        sizes = np.bincount(clusters.index, minlength=clusters.size)
        order, starts = np.argsort(clusters.index, kind="stable"), np.cumsum(sizes) - sizes
        self._is_whole_cluster = (sizes == 1)[clusters.index, None]
        self._row_eigenvalue = 1 + self._is_whole_cluster * model.count * self._residual_covariance.diagonal_term
        # Large clusters are padded to a power of two, so that a few batches serve all sizes.
        widths = np.where(
            sizes > _MAX_UNPADDED_SIZE, 2 ** np.ceil(np.log2(np.maximum(sizes, 1))).astype(np.intp), sizes
        )
        self._spectra = []
        for width in np.unique(widths[widths > 1]):
            is_row = np.arange(width) < sizes[widths == width, None]
            rows = order[starts[widths == width, None] + np.arange(width) * is_row]
            self._spectra.append(self._decompose(rows, is_row))

    def _decompose(self, rows: Array, is_row: Array) -> _Spectrum:
        """Diagonalize R within the clusters whose row indexes are the rows of `rows`. `is_row` is false for padding."""
        covariance, root_count = self._residual_covariance, (self._root_count[rows] * is_row[:, :, None])[:, :, None]
        left = np.concatenate([covariance.block_term[rows][:, :, None], covariance.column_term[rows]], axis=2)
        right = np.concatenate([np.ones(root_count.shape), self._model.sensitivity[rows]], axis=2)
        factors = np.moveaxis(root_count * np.concatenate([left, right], axis=2), -1, 1)
        basis = None
        if factors.shape[-2] > factors.shape[-1]:
            # A large cluster is reduced to the span of the factors, so that its cost is linear in its size.
            basis, factors = np.linalg.qr(factors)
        left, right = np.split(factors, 2, axis=-1)
        product = left @ right.mT
        eigenvalues, eigenvectors = np.linalg.eigh(product + product.mT)
        return _Spectrum(rows, is_row, 1 + eigenvalues, eigenvectors if basis is None else basis @ eigenvectors)

    def _apply_function(self, function: Callable[[Array], Array], values: Array) -> Array:
        """Multiply each cluster's `values` by a matrix function of its part of R."""
        result = values * function(self._row_eigenvalue)
        at_one = 1.0 * function(np.ones(1))
        for rows, is_row, eigenvalues, eigenvectors in self._spectra:
            root_count = self._root_count[rows] * is_row[:, :, None]
            coordinates = np.einsum("gtrk,grt->gtk", eigenvectors, root_count * values[rows])
            change = np.einsum("gtrk,gtk->grt", eigenvectors, (function(eigenvalues) - at_one) * coordinates)
            result[rows[is_row]] += divide_or_zero(change[is_row], root_count[is_row])
        return np.asarray(result)

    def compute_scores(self, residual: Array) -> Array:
        """Return each row's part of its cluster's score, by row, column and trial."""
        weighted_residual = self._model.row_weight * self._apply_function(_invert_root, residual)
        return np.asarray(self._model.sensitivity * weighted_residual[:, None])

    def compute_covariance(self, residual: Array, within_squares: Array | float) -> Array:
        scores = self._clusters.sum_rows(self.compute_scores(residual))
        return contract("git,gjt->ijt", scores, scores)

    def _has_exact_fit(self) -> bool:
        eigenvalues = [self._row_eigenvalue, *(spectrum.eigenvalues for spectrum in self._spectra)]
        return any(_is_null(values).any() for values in eigenvalues)

    def _project_on_exact_fit(self, values: Array) -> Array:
        return np.stack([self._apply_function(_is_null, column) for column in values.swapaxes(0, 1)], axis=1)

    def compute_degrees_of_freedom(self, sensitivity: Array) -> Array:
        count = self._model.count
        adjusted = self._apply_function(_invert_root, self._model.weight * sensitivity)
        terms = self._build_terms(adjusted).sum_by_cluster(count, self._clusters)
        return terms.compute_satterthwaite(np.ones((self._clusters.size, 1)), self._blocks_of_clusters)


class _Terms(NamedTuple):
    """For each independent unit, the sums of q², q, qf, qu and qv, where q is the adjusted influence."""

    squares: Array
    total: Array
    block: Array
    left: Array | None
    right: Array | None

    def sum_by_cluster(self, count: Array, clusters: Grouping) -> _Terms:
        assert self.left is not None
        assert self.right is not None
        squares, total, block = (clusters.sum_rows(count * term) for term in self[:3])
        left, right = (clusters.sum_rows(count[:, None] * term) for term in (self.left, self.right))
        return _Terms(squares, total, block, left, right)

    def compute_satterthwaite(self, count: Array, blocks: Grouping) -> Array:
        """Return tr(G)² / tr(G²), where G[g, h] = q[g]' R q[h], and each unit occurs `count` times."""
        counted_total, counted_block = count * self.total, count * self.block
        half_diagonal = self.total * self.block
        cross_products = (
            blocks.sum_rows(counted_block * self.block) * blocks.sum_rows(counted_total * self.total)
            + blocks.sum_rows(counted_block * self.total) ** 2
        ).sum(0)
        if self.left is not None and self.right is not None:
            half_diagonal = half_diagonal + np.einsum("rit,rit->rt", self.left, self.right)
            for first, second in ((self.left, self.right), (self.right, self.left)):
                with_block = blocks.sum_rows(counted_block[:, None] * first)
                with_total = blocks.sum_rows(counted_total[:, None] * second)
                cross_products += 2 * np.einsum("bit,bit->t", with_block, with_total)
            counted_left = count[:, None] * self.left
            left_gram = contract("rit,rjt->ijt", counted_left, self.left)
            right_gram = contract("rit,rjt->ijt", count[:, None] * self.right, self.right)
            mixed_gram = contract("rit,rjt->ijt", counted_left, self.right)
            cross_products += np.einsum("ijt,ijt->t", left_gram, right_gram)
            cross_products += np.einsum("ijt,jit->t", mixed_gram, mixed_gram)
        trace = (count * (self.squares + 2 * half_diagonal)).sum(0)
        squared_norm = (count * self.squares * (self.squares + 4 * half_diagonal)).sum(0) + 2 * cross_products
        return np.asarray(np.maximum(divide_or_zero(trace * trace, squared_norm), 1))
