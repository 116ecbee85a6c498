"""The outcomes of many simulated trials so far, by period, stratum, arm and trial."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tsna_sdk.model.design import Design
from tsna_sdk.stats import blocking
from tsna_sdk.stats.arrays import Array
from tsna_sdk.stats.estimator import MIN_UNITS_PER_COLUMN, Fit, Sample, fit_effects
from tsna_sdk.stats.moments import COUNT, POWER_COUNT, CellValues, Shape
from tsna_sdk.stats.tails import compute_cap_limits


class Batch(NamedTuple):
    """Outcomes that were drawn one by one, by stratum, arm and trial, with each trial's `period`.

    For clusters, `member_count` has their sizes, which are also the weights of `values` if members count equally.
    `other_baselines` is by unit and column, for those after the first.
    """

    values: CellValues
    period: Array
    member_count: Array | None = None
    other_baselines: Array | None = None


def filter_values(values: CellValues, is_kept: Array) -> CellValues:
    """Return the observations of `values` where `is_kept`."""
    return values.select_values(values.sum_by_cell(1.0 * is_kept).astype(np.int64), is_kept)


def add_to_periods(sums: Array, new_sums: Array, period: Array) -> None:
    """Add `new_sums`, which have no axis for the period, to each trial's `period` in `sums`, or to its only one."""
    first, last = (min(index, sums.shape[1] - 1) for index in (period.min(), period.max()))
    for index in range(first, last + 1):
        sums[:, index] += new_sums if first == last else new_sums * (period == index)


def sort_outcomes(batches: list[Batch], origin: Array, arms: list[int]) -> Array:
    """Return a row for each trial, with the outcomes of `arms` in ascending order and then NaN."""
    trial_count, trial_parts, value_parts = batches[0].period.size, [], []
    for values, *_ in batches:
        is_selected = values.expand_cells(np.isin(np.arange(len(origin)), arms)[:, None])
        trial_parts.append(values.expand_cells(np.arange(trial_count))[is_selected])
        value_parts.append((values.y + values.expand_cells(origin[:, None]))[is_selected])
    trials = np.concatenate(trial_parts)
    counts = np.bincount(trials, minlength=trial_count)
    table = np.full((trial_count, counts.max(initial=1)), np.nan)
    table[np.arange(table.shape[1]) < counts[:, None]] = np.concatenate(value_parts)[np.argsort(trials, kind="stable")]
    return np.sort(table, axis=1)


def apply_cap(batches: list[Batch], origin: Array) -> list[Batch]:
    """Clip each trial's outcomes to their pooled 1st and 99th percentiles."""
    limits = compute_cap_limits(sort_outcomes(batches, origin, list(range(len(origin)))))
    low, high = limits[:, None] - origin[:, None]

    def clip_values(values: CellValues) -> CellValues:
        return values._replace(y=np.clip(values.y, values.expand_cells(low), values.expand_cells(high)))

    return [batch._replace(values=clip_values(batch.values)) for batch in batches]


class SimulatedOutcomes:
    """Power sums about each arm's `origin`, and the `batches` behind them if they were drawn one by one."""

    def __init__(
        self, design: Design, sums: Array, origin: Array, batches: list[Batch], enrolling_arm_count: Array | None
    ) -> None:
        """`enrolling_arm_count` is by period and trial, and None if the design drops no arms."""
        self.design, self.sums, self.origin, self.batches = design, sums, origin, batches
        self.enrolling_arm_count = enrolling_arm_count

    @property
    def unit_counts(self) -> Array:
        """The randomized units with an outcome, by period, stratum, arm and trial."""
        return np.asarray(self.sums[COUNT])

    @cached_property
    def sums_by_arm(self) -> Array:
        return np.asarray(self.sums.sum((1, 2)))

    @cached_property
    def shape(self) -> Shape:
        return Shape.from_sums(self.sums_by_arm)

    def select_for_interim(self, trials: Array, is_candidate: Array) -> Self:
        """Return the `trials`' outcomes in their candidate arms, with all periods after the pilot as one."""
        sums = self.sums
        if self.design.drops:
            sums = np.stack([sums[:, 0], sums[:, 1:].sum(1)], axis=1)
        # Unlike indexing, `take` leaves the trials contiguous, which the estimator needs for its speed.
        sums = sums.take(trials, axis=-1)
        if self.design.drops:
            sums *= is_candidate.take(trials, axis=-1)
        return type(self)(self.design, sums, self.origin, [], None)

    def fit_effects(self) -> Fit:
        """Fit the regression that a live trial would, from cell sums."""
        sums = self.sums
        _, period_count, stratum_count, arm_count, trial_count = sums.shape
        if (
            stratum_count > 1
            and (is_sparse := blocking.is_too_sparse(sums[COUNT].reshape(-1, arm_count, trial_count))).any()
        ):
            pooled = sums.sum(2) * is_sparse
            sums = sums * ~is_sparse
            sums[:, :, 0] += pooled
        if len(sums) > POWER_COUNT and (is_small := self.sums_by_arm[COUNT].sum(0) < MIN_UNITS_PER_COLUMN).any():
            sums = np.concatenate([sums[:POWER_COUNT], sums[POWER_COUNT:] * ~is_small])
        sample = Sample.from_sums(sums.reshape(len(sums), -1, arm_count, trial_count), self.origin)
        if self.enrolling_arm_count is not None:
            sample = replace(
                sample, enrolling_arm_count=self.enrolling_arm_count[:period_count][sample.block // stratum_count]
            )
        return fit_effects(sample)


class RowOutcomes(SimulatedOutcomes):
    """Outcomes whose regression has a row for each unit, as it must with clusters or several baselines."""

    @cached_property
    def unit_counts(self) -> Array:
        counts = np.zeros((1, *self.sums.shape[1:]), dtype=np.int64)
        for batch in self.batches:
            add_to_periods(counts, batch.values.counts[None], batch.period)
        return np.asarray(counts[0])

    def select_for_interim(self, trials: Array, is_candidate: Array) -> Self:
        selected = super().select_for_interim(trials, is_candidate)
        is_selected = is_candidate & np.isin(np.arange(is_candidate.shape[-1]), trials)
        for values, period, *by_unit in self.batches:
            is_kept, counts = values.expand_cells(is_selected), (values.counts * is_selected).take(trials, axis=-1)
            by_unit = [None if array is None else array[is_kept] for array in by_unit]
            selected.batches.append(
                Batch(values.select_values(counts, is_kept), np.minimum(period[trials], 1), *by_unit)
            )
        return selected

    def fit_effects(self) -> Fit:
        """Fit a live trial's regression. Each cell has the rows of its fullest trial, padded by count 0."""
        design, counts = self.design, self.unit_counts
        row_counts = np.maximum(counts.max(-1), 0 if counts.any() else 1)
        period, stratum, arm = np.unravel_index(
            np.repeat(np.arange(row_counts.size), row_counts.ravel()), row_counts.shape
        )
        unit_count = counts.sum((0, 1, 2))
        # The trials share one set of columns, so the limit on later baselines is applied to their median.
        baseline_count = max(int(np.median(unit_count)) // MIN_UNITS_PER_COLUMN, 1)
        table = self._fill_rows(row_counts, baseline_count)
        member_count, outcome, baselines = table[0], table[1], table[2:].swapaxes(0, 1)
        has_stratum_effects, clusters_by_stratum = self._choose_blocking(counts, member_count)
        block = period * counts.shape[1] + stratum if has_stratum_effects else period
        cluster = stratum if clusters_by_stratum else np.arange(arm.size)
        sample = Sample(
            arm,
            np.unique(block, return_inverse=True)[1],
            self.origin,
            outcome,
            member_count,
            covariates=baselines * (unit_count >= MIN_UNITS_PER_COLUMN) if design.baseline else None,
            cluster=cluster if design.clustered else None,
            unit_count=1.0 * (member_count > 0),
            weighs_units_equally=design.cluster_weight == "equal",
            enrolling_arm_count=None if self.enrolling_arm_count is None else self.enrolling_arm_count[period],
        )
        return fit_effects(sample)

    def _fill_rows(self, row_counts: Array, max_baseline_count: int) -> Array:
        """Return the member counts, the means and each baseline by row and trial, given each cell's `row_counts`."""
        trial_count, first_others = self.sums.shape[-1], self.batches[0].other_baselines
        baseline_count = 1 if first_others is None else min(1 + first_others.shape[1], max_baseline_count)
        trials = np.arange(trial_count)
        first_rows = np.cumsum(row_counts).reshape(row_counts.shape) - row_counts
        next_rows = np.repeat(first_rows[..., None], trial_count, axis=-1)
        table = np.zeros((2 + baseline_count, row_counts.sum(), trial_count))
        for values, batch_period, member_count, other_baselines in self.batches:
            period = np.minimum(batch_period, len(row_counts) - 1)[None, None, None]
            start_rows = np.take_along_axis(next_rows, period, axis=0)[0]
            np.put_along_axis(next_rows, period, start_rows + values.counts, axis=0)
            start_indexes = np.cumsum(values.counts).reshape(values.counts.shape) - values.counts
            row = np.arange(values.y.size) + values.expand_cells(start_rows - start_indexes)
            flat_index = row * trial_count + values.expand_cells(trials)
            sources = [1.0 if member_count is None else member_count, values.y, values.x]
            sources += [] if other_baselines is None else list(other_baselines.T)
            for column, source in zip(table, sources, strict=False):
                if source is not None:
                    column.put(flat_index, source)
        return table

    def _choose_blocking(self, counts: Array, member_count: Array) -> tuple[bool, bool]:
        """Return whether strata have fixed effects, and whether errors are clustered by stratum.

        The trials share one layout of rows, so the live trial's rule is applied to their median.
        """
        if counts.shape[1] == 1:
            return False, False
        stratum_count = int(np.median(counts.any((0, 2)).sum(0)))
        cluster_count = float(np.median(counts.sum((0, 1, 2))))
        has_unequal_sizes = ((member_count > 0) & (member_count < member_count.max(0))).any(0).mean() > 0.5
        weighs_members = self.design.cluster_weight == "members"
        if weighs_members and has_unequal_sizes and blocking.has_small_strata(cluster_count, stratum_count):
            return False, stratum_count >= blocking.MIN_STRATA_TO_CLUSTER
        return bool(blocking.is_too_sparse(counts.reshape(-1, *counts.shape[2:])).mean() <= 0.5), False
