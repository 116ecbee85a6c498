"""Randomization p-values for the hypothesis that no arm changes anyone's outcome.

The outcome is adjusted once for its blocks and covariates, without the arms (Rosenbaum 2002). The statistic is the one
regression's t on those residuals, which needs only each cell's sums. Being studentized, it is also valid in large
samples for the hypothesis of no average effect (Wu and Ding 2021).
"""

from dataclasses import replace

import numpy as np
lazy from scipy.sparse import csr_array

from tsna_sdk.analysis.columns import Units
from tsna_sdk.analysis.provenance import FittedRegression
from tsna_sdk.analysis.regression import Blocking, Regression
from tsna_sdk.model.numbers import validate_integer
from tsna_sdk.stats.arrays import Array, Grouping, divide_or_zero, index_combinations, subtract_explained
from tsna_sdk.stats.estimator import Contrasts, Sample, fit_effects
from tsna_sdk.stats.permutations import Randomizer

MAX_PERMUTATIONS = 1_000_000
# The same data always give the same p-values.
_SEED = 0
# How many arms are drawn at a time, how many are summed at a time, and how many cells are fitted at a time.
_DRAW_CHUNK, _SUM_CHUNK, _FIT_CHUNK = 2**24, 2**19, 2**16
# Statistics that differ only by rounding are ties, and count as being as extreme.
_TIE_TOLERANCE = 1e-8


def check_permutations(permutations: object) -> None:
    validate_integer(permutations, "permutations", 0, MAX_PERMUTATIONS)


def add_randomization_p_values(
    fits: list[FittedRegression], units: Units, randomizer: Randomizer, permutations: int
) -> list[FittedRegression]:
    """Return `fits` with a randomization p-value for each estimate that has a standard error. All share the draws."""
    actual_arms = units.select_unit_values(units.arm).astype(np.uint8)[:, None]
    tests = {
        index: _Test(fit, units, actual_arms)
        for index, fit in enumerate(fits)
        if any(estimate.standard_error is not None for estimate in fit.estimates)
    }
    rng, chunk_size = np.random.default_rng(_SEED), max(_DRAW_CHUNK // max(actual_arms.size, 256), 1)
    for start in range(0, permutations if tests else 0, chunk_size):
        arms = randomizer.draw_arms(rng, min(chunk_size, permutations - start))
        for test in tests.values():
            test.add_draws(arms)
    results = list(fits)
    for index, test in tests.items():
        p_values = (1 + test.extreme_counts) / (1 + permutations)
        estimates = [
            estimate if estimate.standard_error is None else estimate.model_copy(update={"randomization_p_value": p})
            for estimate, p in zip(fits[index].estimates, p_values.tolist(), strict=True)
        ]
        results[index] = replace(fits[index], estimates=estimates)
    return results


class _Test:
    """Counts, for each contrast of one fit, the draws whose statistic is at least as large as the actual one."""

    def __init__(self, fit: FittedRegression, units: Units, actual_arms: Array) -> None:
        regression, unit_count = fit.regression, len(actual_arms)
        treatments = regression.design.treatments
        self._weights = np.array([[item.weights.get(arm, 0.0) for arm in treatments] for item in fit.estimates])
        self._arm_count = len(treatments) + 1
        # Strata that have no fixed effects because of their clusters' sizes were still randomized apart.
        blocking = regression.blocking if regression.blocking.strata_omitted_for == "sparsity" else Blocking()
        block = index_combinations(*blocking.get_factors(regression.columns.units).values())
        unit = regression.rows if units.cluster is None else units.cluster[regression.rows]
        observed_units, first_rows, index = np.unique(unit, return_index=True, return_inverse=True)
        totals, block = np.bincount(index, _compute_null_residuals(regression)), block[first_rows]
        self._block_count = int(block.max()) + 1
        rows = np.concatenate([block + power * self._block_count for power in range(3)])
        self._powers = csr_array(
            (np.concatenate([totals**power for power in range(3)]), (rows, np.tile(observed_units, 3))),
            shape=(3 * self._block_count, unit_count),
        ).tocsc()
        self._block_sums = self._powers.sum(1)[:, None]
        self._threshold = self._compute_statistics(actual_arms) * (1 - _TIE_TOLERANCE) - _TIE_TOLERANCE
        self.extreme_counts = np.zeros(len(self._weights))

    def add_draws(self, arms: Array) -> None:
        chunk_size = max(_FIT_CHUNK // (self._block_count * self._arm_count), 1)
        for start in range(0, arms.shape[1], chunk_size):
            statistics = self._compute_statistics(arms[:, start : start + chunk_size])
            self.extreme_counts += (statistics >= self._threshold).sum(1)

    def _sum_cells(self, arms: Array) -> Array:
        """Return the count, sum and sum of squares of the units' totals, by power, cell and draw."""
        unit_count, draw_count = arms.shape
        sums = np.empty((3 * self._block_count, self._arm_count, draw_count))
        chunk_size = max(_SUM_CHUNK // unit_count, 1)
        for start in range(0, draw_count, chunk_size):
            draws = slice(start, start + chunk_size)
            for arm in range(self._arm_count - 1):
                sums[:, arm, draws] = self._powers @ (arms[:, draws] == arm).astype(float)
        sums[:, -1] = self._block_sums - sums[:, :-1].sum(1)
        return sums.reshape(3, -1, draw_count)

    def _compute_statistics(self, arms: Array) -> Array:
        """Return |t| by contrast and draw. It is 0 where there is no standard error, and infinite where that is 0."""
        count, total, squares = self._sum_cells(arms)
        block, arm = np.divmod(np.arange(len(count)), self._arm_count)
        mean = divide_or_zero(total, count)
        within_squares = subtract_explained(squares, mean * total) * (count > 1)
        fit = fit_effects(Sample(arm, block, np.zeros(self._arm_count), mean, count, within_squares))
        contrasts = Contrasts(fit, self._weights[:, :, None])
        size = np.abs(contrasts.effect) * (np.abs(contrasts.effect) > fit.rounding_error)
        return np.where(
            (contrasts.standard_error == 0) & (size > 0),
            np.inf,
            np.nan_to_num(divide_or_zero(size, contrasts.standard_error)),
        )


def _compute_null_residuals(regression: Regression) -> Array:
    """Return each row's weighted residual from the blocks and the covariates alone."""
    sample = regression.fit.sample
    weight, blocks = sample.target_count, Grouping.from_labels(sample.block)
    columns = np.column_stack([regression.columns.mean, *(column.values for column in regression.covariates.columns)])
    # Measured from one of its own values, a constant column is exactly zero.
    columns = columns - columns[0]
    scale = np.abs(columns).max(0)
    columns = divide_or_zero(
        columns - blocks.expand_groups(blocks.sum_rows(weight * columns) / blocks.sum_rows(weight)), scale
    )
    outcome, covariates, root_weight = columns[:, :1], columns[:, 1:], np.sqrt(weight)
    slopes = np.linalg.lstsq(root_weight * covariates, root_weight * outcome, rcond=1e-9)[0]
    return np.asarray(weight * (outcome - covariates @ slopes))[:, 0]
