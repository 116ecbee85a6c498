"""Summaries of the baselines over all arms together."""

from typing import NamedTuple

import numpy as np

from tsna_sdk.analysis.balance import MAX_CATEGORY_COUNT, MIN_CATEGORY_SIZE, iter_baseline_columns
from tsna_sdk.analysis.columns import CovariateValues, StudyData
from tsna_sdk.analysis.summaries import summarize_values
from tsna_sdk.model.analysis import Summary


class BaselineSummary(NamedTuple):
    baseline: str
    category: str | None
    """None for a baseline's numbers."""
    summary: Summary


def summarize_baselines(data: StudyData) -> list[BaselineSummary]:
    """Return the rows of the balance table, without reading an arm."""
    units, strata = data.units, data.design.strata
    variables = [(name, values, MIN_CATEGORY_SIZE) for name, values in units.covariates.items()]
    if 0 < len(strata) <= MAX_CATEGORY_COUNT:
        variables.append(("Stratum", CovariateValues.from_codes(units.stratum, strata), 1))
    return [
        BaselineSummary(name, category, summarize_values(column[~np.isnan(column)]))
        for name, values, min_category_size in variables
        for category, column in iter_baseline_columns(values, data.is_included, min_category_size)
    ]
