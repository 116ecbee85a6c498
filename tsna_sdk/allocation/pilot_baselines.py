"""How baselines enter the pilot's SDs. Like the rest of the allocation rule, this may not change.

The first column gets a slope for each arm. In a large pilot, what the other columns predict is subtracted first.
"""

from collections.abc import Sequence

import numpy as np

from tsna_sdk.stats.arrays import Array, divide_or_zero

MIN_OUTCOMES_FOR_ALL_COLUMNS = 200
# A category gets a column if it has this many subjects, and is among this many of the commonest.
MIN_CATEGORY_SIZE, MAX_CATEGORY_COUNT = 2, 30
_PENALTIES_PER_OUTCOME = np.geomspace(1e-3, 30, 16)


def encode_baseline(numbers: Array, codes: Array) -> list[Array]:
    """Return one baseline's columns, with NaN where it is missing. A negative code stands for no category."""
    counts = np.bincount(codes[codes >= 0])
    commonest = [code for code in np.argsort(-counts, kind="stable") if counts[code] >= MIN_CATEGORY_SIZE]
    column_count = 1 if np.count_nonzero(counts) == 2 else MAX_CATEGORY_COUNT
    indicators = [np.where(codes < 0, np.nan, codes == code) for code in commonest[:column_count]]
    return [numbers, *indicators] if not counts.size or not np.isnan(numbers).all() else indicators


def adjust_for_baselines(
    outcome: Array, columns: Sequence[Array], stratum: Array, factors: Sequence[Array]
) -> tuple[Array, Array]:
    """Return the outcomes less what the later `columns` predict, and the first column.

    `factors` holds each subject's arm and period, whose levels are not penalized.
    """
    first_column = _impute_stratum_means(columns[0], stratum)
    if len(columns) == 1 or outcome.size < MIN_OUTCOMES_FOR_ALL_COLUMNS:
        return outcome, first_column
    penalized = np.column_stack([_impute_stratum_means(column, stratum) for column in columns[1:]])
    levels = [factor == level for factor in factors for level in np.unique(factor)[1:]]
    return _residualize_outcomes(outcome, penalized, np.column_stack([first_column, *levels]), stratum), first_column


def _impute_stratum_means(column: Array, stratum: Array) -> Array:
    """Center a column, and replace each NaN by the mean of its stratum."""
    is_known = ~np.isnan(column)
    centered = np.where(is_known, column - (column[is_known].mean() if is_known.any() else 0), 0)
    means = divide_or_zero(np.bincount(stratum, centered), np.bincount(stratum, is_known))
    return np.where(is_known, centered, means[stratum])


def _demean_in_strata(columns: Array, stratum: Array) -> Array:
    sizes = np.bincount(stratum)
    means = [divide_or_zero(np.bincount(stratum, column), sizes)[stratum] for column in columns.T]
    return np.asarray(columns - np.column_stack(means))


def _find_principal_axes(columns: Array) -> tuple[Array, Array]:
    """Return the principal axes that hold more than rounding error, and the sum of squares along each."""
    squares, axes = np.linalg.eigh(columns.T @ columns)
    is_kept = squares > 1e-9 * len(columns)
    return axes[:, is_kept], squares[is_kept]


def _standardize_columns(columns: Array) -> Array:
    return divide_or_zero(columns - columns.mean(0), columns.std(0))


def _residualize_outcomes(outcome: Array, penalized: Array, unpenalized: Array, stratum: Array) -> Array:
    """Subtract each outcome's leave-one-out prediction from `penalized`, at the penalty with the least error."""
    penalized = _standardize_columns(penalized)
    fixed = _demean_in_strata(_standardize_columns(unpenalized), stratum)
    axes, squares = _find_principal_axes(fixed)
    basis = fixed @ axes / np.sqrt(squares)
    unexplained = 1 - 1 / np.bincount(stratum)[stratum] - (basis**2).sum(1)
    residuals = _demean_in_strata(np.column_stack([outcome, penalized]), stratum)
    residuals -= basis @ (basis.T @ residuals)
    axes, squares = _find_principal_axes(residuals[:, 1:])
    components = residuals[:, 1:] @ axes
    # The first penalty is infinite, and leaves the outcomes as they are.
    inverses = np.column_stack([np.zeros(squares.size), 1 / (squares[:, None] + _PENALTIES_PER_OUTCOME * outcome.size)])
    slopes = (residuals[:, 0] @ components)[:, None] * inverses
    leverage = components**2 @ inverses
    residual_share = unexplained[:, None] - leverage
    errors = divide_or_zero(residuals[:, :1] - components @ slopes, residual_share * (residual_share > 1e-9))
    best = (errors**2).sum(0).argmin()
    return np.asarray(outcome - penalized @ (axes @ slopes[:, best]) + leverage[:, best] * errors[:, best])
