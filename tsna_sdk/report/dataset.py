"""The analyzed data under neutral ids, with its codebook."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tsna_sdk.analysis.columns import CovariateValues, Observations, StudyData
from tsna_sdk.analysis.composites import index_members
from tsna_sdk.analysis.covariates import CovariateColumn
from tsna_sdk.analysis.provenance import Provenance
from tsna_sdk.report.methods import describe_variable
from tsna_sdk.stats.arrays import Array
from tsna_sdk.tables.names import to_variable_names

_DESIGN_VARIABLES = {
    "id": "The subject or cluster. Ids follow from sorting the rows, and reveal neither identity nor enrollment order",
    "arm": "The arm, as allocated",
    "arm_number": "0 for the control, and then the treatments in order",
    "period": "The stretch of the trial within which it is compared. It is negative for arms given elsewhere",
    "probability_group": "A number for each distinct probability of a treatment",
    "site": "The site that allocated it",
    "site_number": "A number for each site",
    "stratum": "Its stratum",
    "stratum_number": "A number for each stratum",
    "in_balance": "1 for one of the rows that share their baselines, which the balance table counts once",
}
BLOCK_COLUMNS = {
    "period": "period",
    "site": "site_number",
    "stratum": "stratum_number",
    "probability": "probability_group",
}
# The columns that the scripts add, and R's reserved words, which a formula cannot use as names.
_RESERVED_NAMES = (
    *("y", "block", "weight", "unit_share", "block_size", "arm_size", "stratum_id", "y_residual"),
    *("else", "repeat", "while", "function", "for", "next", "break", "TRUE", "FALSE", "NULL", "Inf", "NaN", "NA"),
    *("NA_integer_", "NA_real_", "NA_character_", "NA_complex_"),
)


class Variable(NamedTuple):
    """A column of the data. `values` are numbers with NaN for a blank, or objects with None."""

    name: str
    meaning: str
    values: Array


class Term(NamedTuple):
    """A covariate column without its values: the numbers of a baseline, one of its levels, or its missing indicator."""

    baseline: str
    kind: str
    level: str | None

    @classmethod
    def from_column(cls, column: CovariateColumn) -> Term:
        return cls(column.baseline, column.kind, column.level)

    def build_variable(self, values: CovariateValues) -> Variable:
        """Return the column by row of the units, before any imputation."""
        name = f"{self.baseline}_{self.kind if self.level is None else self.level}"
        if self.kind == "missing":
            return Variable(name, f"1 where {self.baseline} is missing, and otherwise 0", 1.0 * values.is_missing)
        if self.level is None:
            return Variable(name, f"{self.baseline}, where it is a number", values.numbers)
        meaning = f"1 where {self.baseline} is {self.level}, 0 for another value, and blank if it is missing"
        is_level = values.codes == values.levels.index(self.level)
        return Variable(name, meaning, np.where(values.is_missing, np.nan, is_level))


class Dataset:
    """A row for each subject or, in a clustered trial, for each member. Void allocations are omitted.

    `columns` maps each variable's key to its name, which is valid in R and Stata. A key is an outcome's name, a `Term`,
    a baseline's name after `baseline` or `subgroup`, a factor's after `factor`, or a time to event's after `days` or
    `event`. `resolved_outcomes` has the outcomes that have no pending value, so that every blank is a missing one.
    """

    def __init__(self, provenance: Provenance, terms: Iterable[Term], subject_variables: Sequence[Variable]) -> None:
        """`subject_variables` are further columns, with a value for each subject or cluster."""
        data = provenance.data
        unit_rows, outcome_values = _align_outcomes(data)
        subject_index = unit_rows if data.units.cluster is None else data.units.cluster[unit_rows]
        declared = dict(_iter_outcome_variables(data, outcome_values))
        for key, variable in (*_iter_unit_variables(provenance, terms), *_iter_factor_variables(data)):
            declared[key] = variable._replace(values=variable.values[unit_rows])
        fixed = [variable._replace(values=variable.values[unit_rows]) for variable in _iter_design_variables(data)]
        fixed += [variable._replace(values=variable.values[subject_index]) for variable in subject_variables]
        row_counts = np.bincount(unit_rows, minlength=data.units.arm.size)
        self.resolved_outcomes = {
            outcome.name
            for outcome in data.design.outcomes
            if np.array_equal(data.read_recorded(outcome).expected_count, row_counts)
        }
        self.has_balance_rows = bool(data.design.covariates) and row_counts.max(initial=0) > 1
        if self.has_balance_rows:
            is_first = np.isin(np.arange(unit_rows.size), np.unique(unit_rows, return_index=True)[1])
            fixed.append(Variable("in_balance", _DESIGN_VARIABLES["in_balance"], 1 * is_first))
        taken_names = [*dict.fromkeys([*_DESIGN_VARIABLES, *(variable.name for variable in fixed)]), *_RESERVED_NAMES]
        names = to_variable_names([*taken_names, *(variable.name for variable in declared.values())])
        self.columns = dict(zip(declared, names[len(taken_names) :], strict=True))
        variables = [*fixed, *(variable._replace(name=self.columns[key]) for key, variable in declared.items())]
        order, ids = _sort_rows(subject_index, [variable.values for variable in variables])
        self.variables = [Variable("id", _DESIGN_VARIABLES["id"], ids)]
        self.variables += [variable._replace(values=variable.values[order]) for variable in variables]

    def get_column(self, key: object) -> str:
        """Return a variable's name. A baseline that has only numbers is its own covariate column."""
        if isinstance(key, Term) and key not in self.columns:
            key = "baseline", key.baseline
        return self.columns[key]

    def list_columns(self, keys: Iterable[object]) -> list[str]:
        return list(map(self.get_column, keys))

    def iter_rows(self) -> Iterator[tuple[Any, ...]]:
        return zip(*(_convert_to_cells(variable.values) for variable in self.variables), strict=True)


def _align_outcomes(data: StudyData) -> tuple[Array, Mapping[Any, Array]]:
    """Return each row's index in the units, and each outcome by row. A member with no value gets a blank row."""
    by_key: dict[Any, Observations] = {outcome.name: data.read_recorded(outcome) for outcome in data.design.outcomes}
    for outcome in (outcome for outcome in data.design.outcomes if outcome.model.is_censorable):
        by_key[outcome.name, "pseudo"] = data.read_observations(outcome)
    observations = list(by_key.values())
    rows = np.concatenate([item.row for item in observations])
    members = np.concatenate([item.member for item in observations])
    _, first, index = np.unique(index_members(rows, members), return_index=True, return_inverse=True)
    expected_counts = np.maximum(np.max([item.expected_count for item in observations], axis=0), data.is_included)
    blank_counts = np.maximum(expected_counts - np.bincount(rows[first], minlength=expected_counts.size), 0)
    unit_rows = np.concatenate([rows[first], np.repeat(np.arange(blank_counts.size), blank_counts.astype(int))])
    indexes = np.split(index, np.cumsum([item.row.size for item in observations])[:-1])
    values = {key: np.full(unit_rows.size, np.nan) for key in by_key}
    for column, outcome_index, item in zip(values.values(), indexes, observations, strict=True):
        column[outcome_index] = item.value
    return unit_rows.astype(int), values


def _iter_outcome_variables(data: StudyData, values_by_name: Mapping[Any, Array]) -> Iterator[tuple[Any, Variable]]:
    """Yield each outcome's columns with their keys. `values_by_name` has the recorded values by row."""
    for outcome in data.design.outcomes:
        name, values = outcome.name, values_by_name[outcome.name]
        meaning = f"Outcome: {describe_variable(outcome)}"
        if not outcome.model.is_censorable:
            yield name, Variable(name, meaning, values)
            continue
        events = np.where(np.isnan(values), np.nan, values >= 0)
        yield ("days", name), Variable(name, meaning, np.abs(values))
        yield ("event", name), Variable(f"{name}_event", f"1 if {name} ended in the event, and 0 if censored", events)
        meaning = f"The pseudo-value of the restricted mean of {name}, which is what the regression takes"
        yield name, Variable(f"{name}_pseudo", meaning, values_by_name[name, "pseudo"])


def _decode_labels(codes: Array, names: Sequence[str]) -> Array:
    """Return the name for each code, or None for -1."""
    return np.asarray(np.array([*names, None], dtype=object)[codes])


def _iter_factor_variables(data: StudyData) -> Iterator[tuple[Any, Variable]]:
    """Yield the level of each factor of a factorial design by row of the units, with its key."""
    for name, levels in (data.design.factors or {}).items():
        values = _decode_labels(data.units.arm, [cell[name] for cell in data.design.arm_levels.values()])
        yield ("factor", name), Variable(name, f"The level of the factor {name}. The control's is {levels[0]}", values)


def _iter_design_variables(data: StudyData) -> Iterator[Variable]:
    """Yield the arm and the blocks' factors by row of the units. A factor with only one level is omitted."""
    design, units = data.design, data.units
    columns = {"arm": _decode_labels(units.arm, design.arms), "arm_number": (units.arm + 1) % len(design.arms)}
    if np.unique(units.period).size > 1:
        columns["period"] = units.period
    if (probability_group := np.unique(units.probability, return_inverse=True)[1]).any():
        columns["probability_group"] = probability_group + 1
    if len(data.site_names) > 1:
        columns |= {"site": _decode_labels(units.site, data.site_names), "site_number": units.site + 1}
    if design.strata:
        columns |= {"stratum": _decode_labels(units.stratum, design.strata), "stratum_number": units.stratum + 1}
    return (Variable(name, _DESIGN_VARIABLES[name], values) for name, values in columns.items())


def _iter_unit_variables(provenance: Provenance, terms: Iterable[Term]) -> Iterator[tuple[Any, Variable]]:
    """Yield each baseline, covariate column and subgroup variable by row of the units, with its key."""
    design, covariates = provenance.data.design, provenance.data.units.covariates
    for covariate in design.covariates:
        numbers, codes, levels = covariates[covariate.name]
        values = np.where(np.isnan(numbers), _decode_labels(codes, levels), numbers) if levels else numbers
        yield (
            ("baseline", covariate.name),
            Variable(covariate.name, f"Baseline: {describe_variable(covariate)}", values),
        )
    for term in dict.fromkeys(terms):
        if term.kind != "number" or covariates[term.baseline].levels:
            yield term, term.build_variable(covariates[term.baseline])
    for name in dict.fromkeys(fit.subgroup_variable for fit in provenance.fits if fit.subgroup_variable):
        codes, levels = provenance.subgroup_levels[name]
        meaning = f"The subgroup by {name}: " + "; ".join(f"{code} is {level}" for code, level in enumerate(levels, 1))
        yield ("subgroup", name), Variable(f"{name}_subgroup", meaning, np.where(codes < 0, np.nan, codes + 1))


def _sort_rows(subject_index: Array, columns: Sequence[Array]) -> tuple[Array, Array]:
    """Return an order of the rows, and ids in that order, which depend only on the values."""
    keys = [
        np.unique(column.astype(str) if column.dtype == object else column, return_inverse=True)[1]
        for column in columns
    ]
    subject_index = np.unique(subject_index, return_inverse=True)[1]
    sizes = np.bincount(subject_index)
    subject_order = np.lexsort([sizes, *(np.bincount(subject_index, key) / sizes for key in reversed(keys))])
    ids = np.argsort(subject_order)[subject_index] + 1
    order = np.lexsort([*reversed(keys), ids])
    return order, ids[order]


def _convert_to_cells(values: Array) -> list[Any]:
    """Return the values with None for a blank, and as integers if they all are."""
    if values.dtype.kind != "f":
        return list(values.tolist())
    is_blank, numbers = np.isnan(values), np.nan_to_num(values)
    is_integral = np.array_equal(numbers, np.rint(numbers)) and np.abs(numbers).max(initial=0) < 1e15
    cells = (numbers.astype(np.int64) if is_integral else numbers).astype(object)
    cells[is_blank] = None
    return list(cells.tolist())
