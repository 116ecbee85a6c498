"""Specifies the regression for one outcome: its blocks, clusters and covariates."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from tsna_sdk.analysis.columns import Columns, Units
from tsna_sdk.analysis.covariates import select_covariates
from tsna_sdk.model.design import Design
from tsna_sdk.stats import blocking
from tsna_sdk.stats.arrays import Array, index_combinations
from tsna_sdk.stats.estimator import Sample, fit_effects


class Blocking(NamedTuple):
    """Why the strata have no fixed effects, if they have none, and whether errors are clustered by stratum."""

    strata_omitted_for: Literal["cluster_sizes", "sparsity"] | None = None
    clusters_by_stratum: bool = False

    def get_factors(self, units: Units) -> dict[str, Array]:
        """Return the columns whose combinations are the blocks."""
        factors = {"period": units.period, "site": units.site}
        # Small strata can have other allocation probabilities than large ones, which must not be pooled.
        return factors | ({"probability": units.probability} if self.strata_omitted_for else {"stratum": units.stratum})

    def get_clusters(self, units: Units) -> Array | None:
        """Return, by row, the group within which errors may be correlated, or None if they are independent."""
        return index_combinations(units.site, units.stratum) if self.clusters_by_stratum else units.cluster


def _find_lower_median(values: Array) -> float:
    index = (values.size - 1) // 2
    return float(np.partition(values, index)[index])


class Regression:
    """The fit of one outcome, to those of its rows that have a value."""

    def __init__(self, design: Design, columns: Columns, blocks: Blocking | None = None) -> None:
        self.design, self._all_columns, self.rows = design, columns, np.flatnonzero(columns.count)
        self.columns = columns if self.rows.size == columns.count.size else columns.select_rows(self.rows)
        self.blocking = blocks or self._choose_blocking()
        self.covariates = select_covariates(
            self.columns.units.covariates, self.columns.count, self.columns.units.cluster
        )
        # An arm's own slope on a column that varies there only by imputation would rest its effect on the imputed rows.
        imputed_columns = (column for column in self.covariates.columns if column.is_imputed.any())
        allows_separate_slopes = all(column.is_observed_to_vary(self.columns.units.arm) for column in imputed_columns)
        sample = self._build_sample() if self.rows.size else self._build_empty_sample()
        self.fit = fit_effects(sample, allows_separate_slopes)
        if self.blocking.clusters_by_stratum and not blocks and self._lacks_standard_error:
            # A stratum that holds a whole block is fitted exactly, so errors clustered by stratum cannot be measured.
            self.blocking = self.blocking._replace(clusters_by_stratum=False)
            self.fit = fit_effects(self._build_sample(), allows_separate_slopes)

    @property
    def _lacks_standard_error(self) -> bool:
        contrasts = self.fit.against_control
        return bool((np.isnan(contrasts.standard_error) & ~np.isnan(contrasts.effect)).any())

    def refit_columns(self, columns: Columns) -> Regression:
        """Fit another outcome. If it has values for exactly the same rows, the design is not factorized again."""
        if columns.units is not self._all_columns.units or not np.array_equal(columns.count, self._all_columns.count):
            return Regression(self.design, columns)
        regression = copy(self)
        central_sums = None if columns.central_sums is None else columns.central_sums[:, self.rows]
        regression.columns = replace(self.columns, mean=columns.mean[self.rows], central_sums=central_sums)
        if self.rows.size:
            regression.fit = self.fit.refit_outcome(*regression._center_outcome())
        return regression

    def _center_outcome(self) -> tuple[Array, Array | float, Array]:
        """Return the rows' outcomes less their arm's origin, the rows' sums of squares, and the origins."""
        columns, arm = self.columns, self.columns.units.arm
        # An observed value, and not a mean, leaves an arm with no variance at exactly zero.
        values_by_arm = (columns.mean.compress(arm == index) for index in range(len(self.design.arms)))
        origin = np.array([_find_lower_median(values) if values.size else 0.0 for values in values_by_arm])
        within_squares = 0.0 if columns.central_sums is None else columns.central_sums[0, :, None]
        return (columns.mean - origin[arm])[:, None], within_squares, origin

    def _choose_blocking(self) -> Blocking:
        columns, units = self.columns, self.columns.units
        if np.unique(units.stratum).size < 2:
            return Blocking()
        if units.cluster is not None and self.design.cluster_weight == "members":
            sizes = np.bincount(index_combinations(units.cluster), columns.count)
            stratum_count = index_combinations(units.site, units.stratum).max() + 1
            if sizes.min() < sizes.max() and blocking.has_small_strata(sizes.size, stratum_count):
                return Blocking("cluster_sizes", bool(stratum_count >= blocking.MIN_STRATA_TO_CLUSTER))
        block = index_combinations(*Blocking().get_factors(units).values())
        units_by_cell = np.zeros((block.max() + 1, len(self.design.arms), 1))
        np.add.at(units_by_cell, (block, units.arm, 0), columns.unit_count)
        return Blocking("sparsity") if blocking.is_too_sparse(units_by_cell)[0] else Blocking()

    def _build_sample(self) -> Sample:
        columns, units = self.columns, self.columns.units
        outcome, within_squares, origin = self._center_outcome()
        covariates = [column.values for column in self.covariates.columns]
        return Sample(
            arm=units.arm,
            block=index_combinations(*self.blocking.get_factors(units).values()),
            origin=origin,
            outcome=outcome,
            count=columns.count[:, None],
            within_squares=within_squares,
            covariates=np.column_stack(covariates)[:, :, None] if covariates else None,
            cluster=self.blocking.get_clusters(units),
            unit_count=columns.unit_count[:, None],
            weighs_units_equally=self.design.cluster_weight == "equal",
            enrolling_arm_count=None if units.enrolling_arm_count is None else units.enrolling_arm_count[:, None],
        )

    def _build_empty_sample(self) -> Sample:
        index, zeros = np.zeros(1, dtype=np.intp), np.zeros((1, 1))
        return Sample(index, index, np.zeros(len(self.design.arms)), outcome=zeros, count=zeros)

    @cached_property
    def block_factors(self) -> tuple[str, ...]:
        """The factors that divide the rows into more blocks than the factors before them do."""
        factors, block_count = self.blocking.get_factors(self.columns.units), 1
        names: list[str] = []
        for name in factors:
            new_count = index_combinations(*(factors[earlier] for earlier in [*names, name])).max(initial=0) + 1
            if new_count > block_count:
                names.append(name)
                block_count = new_count
        return tuple(names)

    @property
    def used_covariates(self) -> tuple[str, ...]:
        """The baselines that have a slope. One that the blocks or the earlier baselines determine has none."""
        pairs = zip(self.covariates.columns, self.fit.is_covariate_kept[:, 0], strict=True)
        return tuple(dict.fromkeys(column.baseline for column, is_kept in pairs if is_kept))

    @property
    def uncompared_count(self) -> int:
        """The randomized units whose block has no other arm."""
        units_by_cell = self.fit.sample.units_by_cell
        has_comparison = np.count_nonzero(units_by_cell.sum(0)) > 1
        return round(float(blocking.count_uncompared_units(units_by_cell)[0])) if has_comparison else 0
