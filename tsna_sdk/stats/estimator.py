"""The one estimator: a weighted regression of the outcome on the arms, with block effects and covariates.

It serves a live trial, whose arrays have one entry on the last axis, and the simulator, whose arrays have thousands.
The control is the last arm.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tsna_sdk.stats.arrays import Array, Grouping, contract, divide_or_zero, subtract_explained
from tsna_sdk.stats.least_squares import LeastSquares
from tsna_sdk.stats.moments import COUNT, POWER_COUNT, SUM_X, SUM_XX, SUM_XY, SUM_Y, SUM_YY
from tsna_sdk.stats.robust_variance import ClusterRobustVariance, RobustVariance

MIN_UNITS_PER_COLUMN = 10
# Separate slopes multiply the columns by the arms. Past this many, their cost is out of proportion to their gain.
MAX_INTERACTED_COLUMNS = 400
# With weights, HC2 is too small where an arm averages fewer units than this in a block: by a fifth at 1:3 in fours.
MIN_UNITS_PER_CELL_FOR_HC2 = 10
_ESTIMABLE_TOLERANCE = 1e-6
_UNMEASURED_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Sample:
    """The columns of a fit. A row stands for `count` observations, which may be 0, whose mean is `outcome`."""

    arm: Array
    """By row."""
    block: Array
    """By row, numbered from 0."""
    origin: Array
    """By arm, a value near its mean that has been subtracted from `outcome`, for precision."""
    outcome: Array
    """By row and trial, like the arrays below."""
    count: Array
    within_squares: Array | float = 0.0
    """The sum of squares of a row's observations about their mean."""
    covariates: Array | None = None
    """By row, column and trial."""
    cluster: Array | None = None
    """By row, the label of the group within which errors may be correlated."""
    unit_count: Array | None = None
    """The randomized units that a row stands for, if those are not its observations: 1 for a whole cluster."""
    weighs_units_equally: bool = False
    enrolling_arm_count: Array | None = None
    """The arms that enrolled in a row's period, if any arm was dropped."""

    @classmethod
    def from_sums(cls, sums: Array, origin: Array) -> Self:
        """Create a sample from power sums by block, arm and trial.

        With a covariate, each cell becomes two rows with the cell's means, variances and covariance. The coefficients
        are then exact, and the variance treats the residuals of a cell as alike.
        """
        block_count, arm_count, trial_count = sums.shape[1:]
        block, arm = np.divmod(np.arange(block_count * arm_count), arm_count)
        sums = sums.reshape(len(sums), -1, trial_count)
        count, inverse_count = sums[COUNT], divide_or_zero(1, sums[COUNT])
        y_mean = sums[SUM_Y] * inverse_count
        y_squares = subtract_explained(sums[SUM_YY], y_mean * sums[SUM_Y])
        if len(sums) == POWER_COUNT:
            return cls(arm, block, origin, y_mean, count, y_squares)
        x_mean = sums[SUM_X] * inverse_count
        x_squares = subtract_explained(sums[SUM_XX], x_mean * sums[SUM_X])
        slope = divide_or_zero(sums[SUM_XY] - x_mean * sums[SUM_Y], x_squares)
        x_sd = np.sqrt(x_squares * inverse_count)
        residual_squares = subtract_explained(y_squares, slope * slope * x_squares)

        def split_cells(center: Array, offset: Array | float) -> Array:
            return np.stack([center - offset, center + offset], axis=1).reshape(-1, trial_count)

        return cls(
            arm.repeat(2),
            block.repeat(2),
            origin,
            split_cells(y_mean, slope * x_sd),
            (count / 2).repeat(2, axis=0),
            (residual_squares / 2).repeat(2, axis=0),
            split_cells(x_mean, x_sd)[:, None],
        )

    @property
    def arm_count(self) -> int:
        return len(self.origin)

    @property
    def units(self) -> Array:
        return self.count if self.unit_count is None else self.unit_count

    @property
    def target_count(self) -> Array:
        """Each row's share of the population that the effect describes, up to a constant."""
        return self.units if self.weighs_units_equally else self.count

    @cached_property
    def _cells(self) -> Grouping:
        return Grouping(self.block * self.arm_count + self.arm, (self.block.max() + 1) * self.arm_count)

    @cached_property
    def units_by_cell(self) -> Array:
        """The randomized units by block, arm and trial."""
        return self._cells.sum_rows(self.units).reshape(-1, self.arm_count, self.count.shape[-1])

    def compute_weights(self) -> Array:
        """Return the weight of one observation in each row: its block's size over its arm's count in the block."""
        block_sizes = self.units_by_cell.sum(1, keepdims=True)
        by_cell = divide_or_zero(block_sizes, self.units_by_cell)
        weight = self._cells.expand_groups(by_cell.reshape(self._cells.size, -1))
        if self.enrolling_arm_count is not None:
            # A block with fewer arms has more units in each, and says more about the contrasts that remain.
            weight = weight * self.arm_count / self.enrolling_arm_count
        return divide_or_zero(weight * self.units, self.count) if self.weighs_units_equally else weight


class Contrasts:
    """Combinations of the treatments' effects, by contrast and trial. What the data cannot give is NaN.

    `standard_error` is estimatr's HC2 or CR2. Intervals and decisions use `interval_error`, which corrects HC2 in
    small blocks, and adds the variance that comes from estimating the covariates' mean.
    """

    def __init__(self, fit: Fit, weights: Array) -> None:
        """`weights` is indexed by contrast, treatment and trial."""
        self._fit, self._weights = fit, np.broadcast_to(weights, (len(weights), *fit.effects.shape))
        effect, variance = contract("cit,it->ct", self._weights, fit.effects), self._compute_form(fit.covariance)
        variance *= variance > fit.rounding_error**2
        if fit.aliasing is not None:
            is_aliased = (np.abs(contract("cit,ijt->cjt", self._weights, fit.aliasing)) > _ESTIMABLE_TOLERANCE).any(1)
            effect[is_aliased] = variance[is_aliased] = np.nan
        if fit.unmeasured_variance is not None:
            variance[self._compute_form(fit.unmeasured_variance) > _UNMEASURED_TOLERANCE] = np.nan
        self.effect = effect
        self.standard_error = self.interval_error = np.sqrt(variance)
        if fit.small_block_covariance is not None:
            variance = np.where(variance > 0, self._compute_form(fit.small_block_covariance), variance)
            self.interval_error = np.sqrt(variance)
        if fit.population_covariance is not None:
            self.interval_error = np.sqrt(variance + np.maximum(self._compute_form(fit.population_covariance), 0))

    def _compute_form(self, matrix: Array) -> Array:
        return np.asarray(np.einsum("cjt,cjt->ct", contract("cit,ijt->cjt", self._weights, matrix), self._weights))

    @cached_property
    def covariance(self) -> Array:
        """By contrast, contrast and trial."""
        return contract("cjt,djt->cdt", contract("cit,ijt->cjt", self._weights, self._fit.covariance), self._weights)

    @cached_property
    def degrees_of_freedom(self) -> Array:
        return np.array([self._fit.compute_degrees_of_freedom(weights) for weights in self._weights])


class Fit:
    """Each treatment's effect against the control, with the effects' covariance."""

    def __init__(self, sample: Sample, has_separate_slopes: Array) -> None:
        self.sample, self.has_separate_slopes = sample, has_separate_slopes
        self._clusters = None if sample.cluster is None else Grouping.from_labels(sample.cluster)
        blocks, columns = self._build_block_terms()
        first_arm_column = sum(part.shape[1] for part in columns)
        self._arm_columns = slice(first_arm_column, first_arm_column + sample.arm_count - 1)
        self._covariates = _standardize_covariates(sample)
        self.weight = sample.compute_weights()
        self._model = LeastSquares(self._build_columns(columns), self.weight, sample.count, blocks)
        self._variance = (
            RobustVariance(self._model)
            if self._clusters is None
            else ClusterRobustVariance(self._model, self._clusters)
        )
        arms, aliasing = self._arm_columns, self._model.aliasing
        self.aliasing = None if aliasing is None else aliasing[arms, arms]
        self.unmeasured_variance = self._variance.compute_unmeasured_variance(arms)
        self.has_small_blocks = self._find_small_blocks()
        self._mean_covariance = self._compute_mean_covariance() if has_separate_slopes.any() else None
        # They depend on no outcome, so refits share them.
        self._degrees_of_freedom: dict[bytes, Array] = {}
        self._solve()

    def _solve(self) -> None:
        """Compute all that depends on the outcome."""
        sample, arms = self.sample, self._arm_columns
        self._coefficients, self.residual = self._model.solve(sample.outcome)
        self._full_covariance = self._variance.compute_covariance(self.residual, sample.within_squares)
        self.effects = self._coefficients[arms] + (sample.origin[:-1] - sample.origin[-1])[:, None]
        self.covariance = self._full_covariance[arms, arms]
        self.population_covariance = self._compute_population_covariance()
        self.small_block_covariance = None
        if self.has_small_blocks.any():
            covariance = self._variance.compute_singleton_covariance(self.residual, sample.within_squares)
            self.small_block_covariance = np.where(self.has_small_blocks, covariance[arms, arms], self.covariance)
        self.rounding_error = 1e-15 * np.abs(sample.origin).sum() + 1e-13 * np.abs(sample.outcome).max(0)

    @property
    def against_control(self) -> Contrasts:
        return Contrasts(self, np.eye(self.sample.arm_count - 1)[:, :, None])

    def _find_small_blocks(self) -> Array:
        """Return, by trial, whether there are several blocks, in which some arm is too small for HC2."""
        units = self.sample.units_by_cell
        if self._clusters is not None or len(units) == 1:
            return np.zeros(units.shape[-1], dtype=bool)
        block_counts = (units > 0).sum(0)
        return np.asarray(((units.sum(0) < MIN_UNITS_PER_CELL_FOR_HC2 * block_counts) & (block_counts > 1)).any(0))

    def _build_block_terms(self) -> tuple[Grouping, list[Array]]:
        """Return the blocks to absorb and, where clusters span blocks and so prevent that, indicators for them."""
        block, block_count = self.sample.block, len(self.sample.units_by_cell)
        if (
            self._clusters is not None
            and np.unique(self._clusters.index * block_count + block).size > self._clusters.size
        ):
            return Grouping(np.zeros_like(block), 1), [(block[:, None] == np.arange(1, block_count))[:, :, None]]
        return Grouping(block, block_count), []

    def _build_columns(self, block_columns: list[Array]) -> Array:
        """Return the design: any block indicators, the treatments, the covariates, and their products."""
        row_count, trial_count = self.sample.count.shape
        is_treatment = (self.sample.arm[:, None] == np.arange(self.sample.arm_count - 1))[:, :, None]
        parts = [*block_columns, is_treatment]
        if self._covariates is not None:
            parts.append(self._covariates)
            if self.has_separate_slopes.any():
                products = is_treatment[:, :, None] * (self._covariates * self.has_separate_slopes)[:, None]
                parts.append(products.reshape(row_count, -1, trial_count))
        parts = [np.broadcast_to(part, (*part.shape[:2], trial_count)) for part in parts]
        return np.concatenate(parts, axis=1, dtype=float)

    def _compute_mean_covariance(self) -> Array:
        """Return the sampling covariance of the covariates' mean."""
        assert self._covariates is not None
        sample = self.sample
        share = divide_or_zero(sample.target_count, sample.target_count.sum(0))
        deviations = self._covariates * share[:, None]
        if self._clusters is None:
            deviations = deviations * divide_or_zero(1, np.sqrt(sample.count))[:, None]
        else:
            deviations = self._clusters.sum_rows(deviations)
        return contract("rit,rjt->ijt", deviations, deviations)

    def _compute_population_covariance(self) -> Array | None:
        """Return what the sampling error of the covariates' mean adds to the effects' covariance, less its noise."""
        if self._mean_covariance is None:
            return None
        sample, column_count = self.sample, len(self._mean_covariance)
        products, shape = slice(self._arm_columns.stop + column_count, None), (sample.arm_count - 1, column_count)
        slope_differences = self._coefficients[products].reshape(*shape, -1)
        noise = self._full_covariance[products, products].reshape(*shape, *shape, -1)
        second_moments = slope_differences[:, :, None, None] * slope_differences - noise
        return np.asarray(np.einsum("kiljt,ijt->klt", second_moments, self._mean_covariance))

    @property
    def leverage(self) -> Array:
        """By row and trial, the hat value of one observation."""
        return self._model.leverage

    @property
    def is_covariate_kept(self) -> Array:
        """By covariate column and trial, whether it has a slope, in the control or in any treatment."""
        column_count = 0 if self._covariates is None else self._covariates.shape[1]
        is_kept = self._model.is_kept[self._arm_columns.stop :]
        return np.asarray(is_kept.reshape(-1, column_count, is_kept.shape[-1]).any(0)) if column_count else is_kept

    @property
    def is_adjusted(self) -> Array:
        """By trial, whether the effects are anything but differences between the arms' means."""
        return np.asarray((self.sample.units_by_cell.any(1).sum(0) > 1) | self.is_covariate_kept.any(0))

    @property
    def has_identified_slopes(self) -> Array:
        """By trial, whether no effect rests on an aliased slope or on an observation that is fitted exactly."""
        is_identified = np.ones(self.sample.count.shape[-1], dtype=bool)
        if self._model.aliasing is not None:
            slope_aliasing = self._model.aliasing[self._arm_columns, self._arm_columns.stop :]
            is_identified &= (np.abs(slope_aliasing) <= _ESTIMABLE_TOLERANCE).all((0, 1))
        if self.unmeasured_variance is not None:
            is_identified &= np.trace(self.unmeasured_variance) <= _UNMEASURED_TOLERANCE
        return is_identified

    def compute_degrees_of_freedom(self, weights: Array) -> Array:
        """Return the degrees of freedom of one contrast, whose `weights` are by treatment and trial."""
        if (key := weights.tobytes()) not in self._degrees_of_freedom:
            sensitivity = contract("rit,it->rt", self._model.sensitivity[:, self._arm_columns], weights)
            self._degrees_of_freedom[key] = self._variance.compute_degrees_of_freedom(sensitivity)
        return self._degrees_of_freedom[key]

    def compute_scores(self) -> Array:
        """Return a clustered fit's scores by row, treatment and trial. Their clusters' sums give the covariance."""
        assert isinstance(self._variance, ClusterRobustVariance)
        return self._variance.compute_scores(self.residual)[:, self._arm_columns]

    def compare_arms(self, first: Array, second: Array) -> Contrasts:
        """Return the differences `first` minus `second`. Both hold arm indexes, by contrast and trial."""
        treatments = np.arange(self.sample.arm_count - 1)[:, None]
        return Contrasts(self, 1.0 * (treatments == first[:, None]) - (treatments == second[:, None]))

    def refit_outcome(self, outcome: Array, within_squares: Array | float = 0.0, origin: Array | None = None) -> Fit:
        """Fit another outcome of the same rows, less any `origin`, with this factorization."""
        origin = np.zeros(self.sample.arm_count) if origin is None else origin
        fit = copy(self)
        fit.sample = replace(self.sample, origin=origin, outcome=outcome, within_squares=within_squares)
        fit._solve()
        return fit


def _standardize_covariates(sample: Sample) -> Array | None:
    """Center the covariates on their mean over all arms, as `lm_lin` does, and scale them to unit variance."""
    if sample.covariates is None:
        return None
    share = divide_or_zero(sample.target_count, sample.target_count.sum(0))
    mean = contract("rit,rt->it", sample.covariates, share)
    centered = sample.covariates - mean
    variance = contract("rit,rt->it", centered * centered, share)
    return np.asarray(centered * divide_or_zero(1, np.sqrt(variance * (variance > 1e-24 * mean * mean))))


def fit_effects(sample: Sample, allows_separate_slopes: bool = True) -> Fit:
    """Fit the regression, with a slope for each arm (Lin 2013) where every arm has enough units for them."""
    has_separate_slopes = np.zeros(sample.count.shape[-1], dtype=bool)
    column_count = 0 if sample.covariates is None else sample.covariates.shape[1]
    if allows_separate_slopes and 0 < column_count * sample.arm_count <= MAX_INTERACTED_COLUMNS:
        # Fractions of clusters may sum to just under a whole number.
        units_by_arm = np.rint(sample.units_by_cell.sum(0))
        has_separate_slopes = ((units_by_arm >= MIN_UNITS_PER_COLUMN * column_count) | (units_by_arm == 0)).all(0)
    fit = Fit(sample, has_separate_slopes)
    if has_separate_slopes.any() and (has_separate_slopes & ~fit.has_identified_slopes).any():
        return Fit(sample, has_separate_slopes & fit.has_identified_slopes)
    return fit
