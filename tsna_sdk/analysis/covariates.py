"""Turns baselines into the regression's covariate columns."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from tsna_sdk.analysis.columns import CovariateValues
from tsna_sdk.stats.arrays import Array
from tsna_sdk.stats.estimator import MIN_UNITS_PER_COLUMN

MAX_COLUMN_COUNT = 200
# A baseline with a larger share of missing values also gets an indicator for them.
MAX_MISSING_SHARE_WITHOUT_INDICATOR = 0.1


class CovariateColumn(NamedTuple):
    """One column of the regression, with missing values replaced by the mean of the others."""

    baseline: str
    kind: Literal["number", "level", "missing"]
    level: str | None
    values: Array
    is_imputed: Array

    def is_observed_to_vary(self, arm: Array) -> bool:
        """Return whether its observed values vary within every arm. `arm` is by row."""
        observed_by_arm = (self.values[(arm == index) & ~self.is_imputed] for index in np.unique(arm))
        return all(values.size and values.min() < values.max() for values in observed_by_arm)


class CovariateSelection(NamedTuple):
    columns: list[CovariateColumn]
    imputed: list[str]
    """The baselines that have columns, and whose missing values were imputed."""
    over_limit: list[str]
    """The baselines for whose columns there are too few units."""


def select_covariates(
    covariates: Mapping[str, CovariateValues], count: Array, cluster: Array | None
) -> CovariateSelection:
    """Take each baseline in turn, whole, if the columns then number at most one for every ten units at its level."""
    selection = CovariateSelection([], [], [])
    cluster_level_column_count = 0
    for name, values in covariates.items():
        is_missing = values.is_missing
        terms = _list_terms(values, count @ is_missing > MAX_MISSING_SHARE_WITHOUT_INDICATOR * count.sum())
        limit = min(count.sum() // MIN_UNITS_PER_COLUMN, MAX_COLUMN_COUNT) - len(selection.columns)
        is_cluster_level = cluster is not None and _is_constant_in_clusters(values, cluster)
        if cluster is not None and is_cluster_level:
            limit = min(limit, np.unique(cluster).size // MIN_UNITS_PER_COLUMN - cluster_level_column_count)
        if len(terms) > limit:
            selection.over_limit.append(name)
            continue
        if is_cluster_level:
            cluster_level_column_count += len(terms)
        for kind, code in terms:
            column, level = _build_column(values, is_missing, kind, code), None if code is None else values.levels[code]
            selection.columns.append(CovariateColumn(name, kind, level, _impute_mean(column, count), np.isnan(column)))
        if terms and is_missing.any():
            selection.imputed.append(name)
    return selection


type _Term = tuple[Literal["number", "level", "missing"], int | None]


def _list_terms(values: CovariateValues, has_indicator: bool) -> list[_Term]:
    """List a baseline's columns, each with its level's code. The reference is the commonest level, or the numbers."""
    numbers = values.numbers[~np.isnan(values.numbers)]
    level_counts = np.bincount(values.codes[values.codes >= 0])
    codes = np.argsort(-level_counts, kind="stable")[: np.count_nonzero(level_counts)].tolist()
    terms: list[_Term] = [("number", None)] if numbers.size and numbers.min() < numbers.max() else []
    terms += [("level", code) for code in (codes if numbers.size else codes[1:])]
    if has_indicator and (numbers.size or codes):
        terms.append(("missing", None))
    return terms


def _build_column(values: CovariateValues, is_missing: Array, kind: str, code: int | None) -> Array:
    if kind == "number":
        return values.numbers
    return is_missing.astype(float) if kind == "missing" else np.where(is_missing, np.nan, values.codes == code)


def _impute_mean(column: Array, count: Array) -> Array:
    is_known = ~np.isnan(column)
    if is_known.all():
        return column
    return np.where(is_known, column, np.average(column[is_known], weights=count[is_known]))


def _is_constant_in_clusters(values: CovariateValues, cluster: Array) -> bool:
    _, first_rows, index = np.unique(cluster, return_index=True, return_inverse=True)
    return all(np.array_equal(column, column[first_rows][index], equal_nan=True) for column in values[:2])
