"""The regressions behind an analysis, as they were fitted, for the scripts that reproduce them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np

from tsna_sdk.analysis.provenance import get_provenance
from tsna_sdk.analysis.regression import Regression
from tsna_sdk.model.analysis import Analysis
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.recommendation import Comparison, FittedModel
from tsna_sdk.report.dataset import Term
from tsna_sdk.stats.arrays import Array
from tsna_sdk.stats.robust_variance import EXACT_FIT_TOLERANCE, LARGE_DEGREES_OF_FREEDOM

type Record = dict[str, Any]
"""A row of estimates.csv, with the fields of an `Estimate`, or with some of them."""


class Contrast(NamedTuple):
    """An estimate with its row in estimates.csv, from 1, and its weights by arm number, without the control's."""

    row_number: int
    weights: dict[int, float]
    record: Record


@dataclass(frozen=True)
class Specification:
    """One regression and its estimates.

    Its `kind` is `itt` or `cace`, or `attrition` for the indicator that `outcome` is missing, or `balance` for a
    baseline. `variable` is the key in the dataset of the outcome or the baseline, or None if it has no column.
    """

    kind: str
    variable: object
    regression: Regression
    all_contrasts: list[Contrast]
    outcome: Outcome | None = None
    model: FittedModel | None = None
    subgroup_variable: str | None = None
    subgroup_code: int | None = None

    @property
    def contrasts(self) -> list[Contrast]:
        """Those that have a standard error."""
        return [contrast for contrast in self.all_contrasts if contrast.record["standard_error"] is not None]

    @property
    def against_control(self) -> list[Contrast]:
        return [contrast for contrast in self.contrasts if contrast.record["treatment"]]

    @property
    def other_contrasts(self) -> list[Contrast]:
        return [contrast for contrast in self.contrasts if not contrast.record["treatment"]]

    @property
    def terms(self) -> list[Term]:
        """The covariate columns that have a slope."""
        pairs = zip(self.regression.covariates.columns, self.regression.fit.is_covariate_kept[:, 0], strict=True)
        return [Term.from_column(column) for column, is_kept in pairs if is_kept]

    @property
    def _is_omitted(self) -> Array:
        """By row, whether estimatr's HC2 is undefined for it, because its leverage is 1."""
        is_fitted_exactly = self.regression.fit.leverage[:, 0] >= 1 - EXACT_FIT_TOLERANCE
        return np.asarray(is_fitted_exactly & (not self.regression.design.clustered))

    @property
    def omits_rows(self) -> bool:
        return bool(self._is_omitted.any())

    @property
    def block_count(self) -> int:
        """The blocks of the rows that are passed to estimatr."""
        return np.unique(self.regression.fit.sample.block[~self._is_omitted]).size

    @property
    def checks_degrees_of_freedom(self) -> bool:
        """Whether estimatr can give them quickly. For unclustered rows its cost is quadratic in their count."""
        regression = self.regression
        is_quick = regression.design.clustered or regression.columns.count.sum() <= LARGE_DEGREES_OF_FREEDOM
        return bool(self.model and is_quick)

    @property
    def checks_intervals(self) -> bool:
        """Whether each interval is the effect plus or minus a t quantile times one of estimatr's standard errors."""
        model = self.model
        is_plain = model and model.critical_z and model.slopes != "separate" and not model.agresti_caffo
        return bool(is_plain and self.checks_degrees_of_freedom)


def list_specifications(analysis: Analysis) -> list[Specification]:
    """List the regressions of the estimates, of attrition and of balance. Their contrasts are numbered in order."""
    design, provenance, specifications = analysis.design, get_provenance(analysis), []
    arm_numbers = {arm: number for number, arm in enumerate(design.treatments, 1)}
    row_numbers = count(1)

    def build_contrasts(records: Iterable[Record]) -> list[Contrast]:
        return [
            Contrast(
                next(row_numbers),
                {arm_numbers[arm]: weight for arm, weight in record["weights"].items() if arm in arm_numbers},
                record,
            )
            for record in records
        ]

    def iter_differences(kind: str, variable: str, differences: Mapping[str, Comparison]) -> Iterator[Record]:
        for arm, comparison in differences.items():
            labels = {"outcome": variable, "estimand": kind, "contrast": f"{arm} - {design.control}"}
            yield dict(comparison) | labels | {"treatment": arm, "weights": {arm: 1.0}}

    # The analysis has the final p-values of these fits' estimates, in the same order.
    estimates = map(dict, analysis.estimates)
    for fit in provenance.fits:
        variable, code = fit.subgroup_variable, None
        if variable:
            code = provenance.subgroup_levels[variable].names.index(str(fit.subgroup_level)) + 1
        contrasts, kind = build_contrasts(islice(estimates, len(fit.estimates))), "cace" if fit.take_up else "itt"
        specifications.append(
            Specification(kind, fit.outcome.name, fit.regression, contrasts, fit.outcome, fit.model, variable, code)
        )
    for attrition in analysis.attrition:
        if regression := provenance.attrition_regressions.get(name := attrition.outcome):
            contrasts = build_contrasts(iter_differences("attrition", name, attrition.differences))
            specifications.append(Specification("attrition", name, regression, contrasts))
    for row, regression in zip(analysis.balance.rows, provenance.balance_regressions, strict=False):
        label = f"{row.baseline}: {row.category}" if row.category else row.baseline
        contrasts = build_contrasts(iter_differences("balance", label, row.differences))
        levels = provenance.data.units.covariates[row.baseline].levels
        term: Term | None = Term(row.baseline, "number", None)
        if levels and row.category:
            # The pooled rare categories have no column in the data.
            term = Term(row.baseline, "level", row.category) if row.category in levels else None
        specifications.append(Specification("balance", term, regression, contrasts))
    return specifications
