"""Baseline balance: each baseline by arm, over all who were randomized and are not void."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tsna_sdk.analysis.columns import Columns, CovariateValues, StudyData, Units
from tsna_sdk.analysis.inference import Inference
from tsna_sdk.analysis.regression import Blocking, Regression
from tsna_sdk.analysis.summaries import summarize_by_arm
from tsna_sdk.model.analysis import Balance, BalanceRow
from tsna_sdk.model.design import Design
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.recommendation import Comparison
from tsna_sdk.stats.arrays import Array, Grouping, divide_or_zero, index_combinations
from tsna_sdk.stats.balance import JointTest, compute_joint_test

MAX_CATEGORY_COUNT = 12
# A category with fewer subjects could identify one of them.
MIN_CATEGORY_SIZE = 3
_MIN_UNITS_PER_CELL = 2


def compute_balance(data: StudyData) -> tuple[Balance, list[Regression]]:
    """Compare each baseline by itself, with its regression, and all jointly. Summarize the strata too, if few."""
    design, units = data.design, replace(data.units, covariates={})
    rows, columns, regressions = [], [], list[Regression]()
    for name, values in data.units.covariates.items():
        for category, column in iter_baseline_columns(values, data.is_included, MIN_CATEGORY_SIZE):
            count = 1.0 * ~np.isnan(column)
            as_outcome = Columns(units, count, count, np.nan_to_num(column))
            regression = regressions[-1].refit_columns(as_outcome) if regressions else Regression(design, as_outcome)
            differences = Inference(regression, Outcome("baseline"), monitoring=None).comparisons
            rows.append(_build_row(design, units, name, category, column, differences))
            regressions.append(regression)
            columns.append(column[data.is_included])
    unit_count = units.select_unit_values(units.arm).size
    # Pairs and other small blocks have the same counts in every arm, so their rows would say nothing.
    if 0 < len(design.strata) <= min(MAX_CATEGORY_COUNT, unit_count // (_MIN_UNITS_PER_CELL * len(design.arms))):
        strata = CovariateValues.from_codes(units.stratum, design.strata)
        rows += [
            _build_row(design, units, "Stratum", stratum, column, differences={})
            for stratum, column in iter_baseline_columns(strata, data.is_included, 1)
        ]
    test = _test_jointly(design, units.select_rows(np.flatnonzero(data.is_included)), columns) if columns else None
    return Balance(rows=tuple(rows), **(test._asdict() if test else {})), regressions


def iter_baseline_columns(
    values: CovariateValues, is_included: Array, min_category_size: int
) -> Iterator[tuple[str | None, Array]]:
    """Yield the baseline's numbers, an indicator for each common category, and one for all other categories."""
    values = values._replace(
        numbers=np.where(is_included, values.numbers, np.nan), codes=np.where(is_included, values.codes, -1)
    )
    numbers, codes, levels = values
    if not np.isnan(numbers).all():
        yield "yes (1)" if values.is_binary else None, numbers
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    commonest = np.argsort(-counts, kind="stable")[:MAX_CATEGORY_COUNT].tolist()
    listed = [code for code in commonest if counts[code] >= min_category_size]
    for code in sorted(listed, key=lambda code: match_key(levels[code])):
        yield levels[code], np.where(values.is_missing, np.nan, codes == code)
    if (is_other := (codes >= 0) & ~np.isin(codes, listed)).any():
        yield "(other)", np.where(values.is_missing, np.nan, is_other)


def _build_row(
    design: Design, units: Units, name: str, category: str | None, column: Array, differences: dict[str, Comparison]
) -> BalanceRow:
    is_known = ~np.isnan(column)
    arms = summarize_by_arm(design, units.arm[is_known], column[is_known])
    standardized = {arm: arms[arm].compute_standardized_difference(arms[design.control]) for arm in design.treatments}
    return BalanceRow(
        baseline=name, category=category, arms=arms, differences=differences, standardized_differences=standardized
    )


def _test_jointly(design: Design, units: Units, columns: list[Array]) -> JointTest | None:
    """Test the randomized units' totals of the standardized columns, in which a missing value counts as the mean."""
    matrix = np.column_stack(columns)
    deviations = np.nan_to_num(matrix - np.nanmean(matrix, axis=0))
    is_varying = np.nanmin(matrix, axis=0) < np.nanmax(matrix, axis=0)
    totals = divide_or_zero(deviations, deviations.std(0) * is_varying)
    block = index_combinations(*Blocking().get_factors(units).values(), units.probability)
    arm, block = map(units.select_unit_values, (units.arm, block))
    if units.cluster is not None:
        totals = Grouping.from_labels(units.cluster).sum_rows(totals)
    return compute_joint_test(totals, arm, Grouping.from_labels(block), len(design.arms))
