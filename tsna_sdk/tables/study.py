"""Analyzes a trial that was randomized elsewhere, from a table with a row for each subject or member."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tsna_sdk.model.baselines import Value
from tsna_sdk.model.covariate import MAX_CATEGORIES, Covariate
from tsna_sdk.model.design import MAX_BUDGET, ClusterWeight, Design
from tsna_sdk.model.design_fields import MAX_TREATMENTS, parse_covariates, parse_outcomes
from tsna_sdk.model.errors import InvalidInput, TableError
from tsna_sdk.model.formatting import format_count, format_exact, format_list, quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.remedies import suggest_options
from tsna_sdk.stats.arrays import Array
from tsna_sdk.tables.layout.sheets import open_table
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.mapping.columns import find_required_column
from tsna_sdk.tables.mapping.event_columns import find_event_column
from tsna_sdk.tables.options import ColumnNames, ImportOptions, MissingCodes, RowFilter, list_column_names
from tsna_sdk.tables.parsing.arms import ARM_HEADINGS
from tsna_sdk.tables.parsing.codes import CodeResolver, ValueCodes
from tsna_sdk.tables.parsing.columns import ColumnParser, Groups, read_rows_with_arms
from tsna_sdk.tables.sources import SourceLike, to_source
from tsna_sdk.tables.study_layout import build_units, check_arm_sizes, combine_groups, index_arms, index_cells
lazy from tsna_sdk.analysis.columns import CovariateValues
lazy from tsna_sdk.analysis.monitoring import Monitoring
lazy from tsna_sdk.analysis.outcomes import Analyzer
lazy from tsna_sdk.analysis.randomization import check_permutations
lazy from tsna_sdk.analysis.study import build_analysis
lazy from tsna_sdk.analysis.table_data import TableData
lazy from tsna_sdk.model.analysis import Analysis
lazy from tsna_sdk.stats.permutations import GroupShuffler

# The analysis does not use a design's budget, but any number of arms must fit in it.
_MIN_BUDGET = 2 * (MAX_TREATMENTS + 2)


class _ColumnIndexes(NamedTuple):
    arms: list[int]
    strata: list[int]
    clusters: list[int]
    outcomes: dict[str, int]
    baselines: dict[str, int]
    events: dict[str, int]


class _ParsedColumns(NamedTuple):
    arms: list[Groups]
    strata: Groups | None
    clusters: Groups | None
    outcomes: dict[str, Outcome]
    """With their types as the values show them."""
    covariates: list[Covariate]
    """With the categories of those whose numbers are codes."""
    values: dict[str, Array]
    baselines: dict[str, CovariateValues]


def analyze_table(
    source: SourceLike,
    *,
    outcome: str | Outcome | Sequence[str | Outcome] = "outcome",
    arm: str | None = None,
    control: object = None,
    factor: ColumnNames = None,
    lag: Mapping[str, str] | None = None,
    event: Mapping[str, str] | None = None,
    horizon_days: float | None = None,
    baseline: str | Covariate | Sequence[str | Covariate] | None = None,
    categorical: ColumnNames = None,
    label: Mapping[str, str] | None = None,
    stratum: ColumnNames = None,
    cluster: ColumnNames = None,
    cluster_weight: ClusterWeight = "members",
    subgroup: str | Covariate | Sequence[str | Covariate] | None = None,
    take_up: str | None = None,
    permutations: int = 0,
    missing: MissingCodes | None = None,
    accept: Collection[object] | None = None,
    where: RowFilter | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    yes: object = None,
    no: object = None,
) -> Analysis:
    """Analyze a trial that was randomized elsewhere, from a table with a row for each subject or cluster member.

    Args:
        source: A CSV, TSV, zip, xlsx, xls, ods, Stata or SPSS file, or a pandas or polars data frame.
        outcome: The columns of outcomes, the primary one first. An `Outcome` also gives a goal, a label or a family,
            or declares a composite of other columns. A column of only yes and no, or 1 and 0, is binary.
        arm: The column of arms, if it is not obvious. Rows with no arm are left out. Unlabeled numeric codes are named
            `control` and `treatment`, or `treatment 1`, `treatment 2` and so on.
        control: The control's code or label, if it is not obvious. For a factorial, such a level by factor.
        factor: In place of `arm`, two columns or more whose combinations of levels are a factorial design's arms.
        lag: By outcome, the column of its own baseline. Only that outcome is adjusted for it.
        event: By outcome that is a time in days, the column that is yes for an event and no for a censored time.
        horizon_days: The horizon of those outcomes, unless an `Outcome` gives its own.
        baseline: The columns that every outcome is adjusted for.
        categorical: The baselines and subgroups whose numbers are codes for categories.
        label: By outcome or baseline, its name in the tables.
        stratum: The column of the strata or pairs within which arms were assigned. Several columns are crossed.
        cluster: The column of the clusters that were randomized, if any. Several columns identify one together.
        cluster_weight: What counts equally in the effect: `members`, or `equal` for each cluster.
        subgroup: The columns of baselines by which to estimate separate effects. No outcome is adjusted for them.
        take_up: The yes-or-no column of who received a treatment.
        permutations: How many times to permute the arms within the strata, for randomization p-values.
        missing: Codes or labels for a missing value, each as `CODE` or `COLUMN=CODE`; or codes by column.
        accept: Measurements that look like such codes.
        where: Read only the rows that have these values, by column.
        sheet: The sheet, if several have the columns.
        decimal: The decimal mark, `.` or `,`, if a column is ambiguous.
        yes: The code or label for yes.
        no: The code or label for no.

    Returns:
        The analysis, which says that the randomization is not verified.

    Raises:
        TableError: The file, a column or a value cannot be read, or the arms, strata and clusters are inconsistent.
        InvalidInput: An argument is invalid.

    Example:
        >>> _ = Path("past.csv").write_text("group,kg\\n1,9\\n1,7\\n1,8\\n0,4\\n0,6\\n0,5\\n", "utf-8")
        >>> print(tables.analyze_table("past.csv", arm="group", outcome="kg").estimates[0])
        3.00 (0.73 to 5.27), p = 0.021
    """
    check_permutations(permutations)
    factors, source = list_column_names(factor), to_source(source)
    if factors and (arm or len(factors) < 2):
        raise InvalidInput("factor must name at least 2 columns, in place of arm. For one column, use only arm.")
    outcomes = _declare_times(_list_outcomes(outcome, lag or {}, take_up), event or {}, horizon_days)
    shared, subgroups = parse_covariates(baseline), parse_covariates(subgroup)
    own = [Covariate(item.baseline) for item in outcomes if item.baseline]
    covariates = _merge_covariates([*shared, *subgroups, *own])
    outcomes, covariates = _apply_labels(outcomes, covariates, label or {})
    categorical_names = _resolve_categorical(covariates, list_column_names(categorical))
    entered = [item for item in outcomes if not item.components]
    codes = ValueCodes.from_options(ImportOptions(missing=missing, accept=accept, decimal=decimal, yes=yes, no=no))

    event_names = {match_key(str(name).strip()): column for name, column in (event or {}).items()}

    def map_columns(table: Table) -> _ColumnIndexes:
        times = [item for item in entered if item.model.is_censorable]
        events = {item.name: find_event_column(table, item, event_names.get(match_key(item.name))) for item in times}
        return _ColumnIndexes(
            arms=list(map(table.find_column, factors)) or [find_required_column(table, arm, ARM_HEADINGS, "arm")],
            strata=table.find_columns(list_column_names(stratum)),
            clusters=table.find_columns(list_column_names(cluster)),
            outcomes={item.name: table.find_column(item.name) for item in entered},
            baselines={item.name: table.find_column(item.name) for item in covariates},
            events={name: index for name, index in events.items() if index is not None},
        )

    expected_names = [*(factors or [arm or "arm"]), *(item.name for item in entered)]
    with open_table(source, None, sheet, expected_names, map_columns) as (table, indexes):
        _check_roles(table, indexes)
        parser = _read_rows(table, indexes, codes, where)
    parsed = _parse_columns(parser, table, indexes, entered, covariates, categorical_names)
    strata, clusters = parsed.strata, parsed.clusters
    arm_codes, arm_fields = (
        index_cells(factors, parsed.arms, control) if factors else index_arms(parsed.arms[0], control, table.notes)
    )
    design = Design(
        budget=min(max(arm_codes.size, _MIN_BUDGET), MAX_BUDGET),
        method="balanced",
        outcome=[parsed.outcomes.get(item.name, item) for item in outcomes],
        baseline=parsed.covariates,
        subgroups=[item.name for item in subgroups],
        take_up=take_up,
        clustered=clusters is not None,
        cluster_weight=cluster_weight,
        **arm_fields,
    )
    # A table may have more pairs than a design may declare strata, so these names bypass that limit.
    design = design.model_copy(update={"strata": tuple(strata.names.values()) if strata else ()})
    check_arm_sizes(design, arm_codes)
    units = replace(build_units(arm_codes, strata, clusters), covariates=parsed.baselines)
    shared_names = [item.name for item in covariates[: len(shared)]]
    analyzer = Analyzer(TableData(design, units, parsed.values, source.name, shared_names, table.notes), Monitoring())
    shuffler = GroupShuffler(*map(units.select_unit_values, (units.arm, units.stratum)))
    return build_analysis(analyzer, analyzer.primary_result, permutations, shuffler)


def _list_outcomes(raw_value: Any, lag: Mapping[str, str], take_up: str | None) -> list[Outcome]:
    """Return the outcomes with their own baselines, followed by any components and take-up that are not among them."""
    by_key = {match_key(outcome.name): outcome for outcome in parse_outcomes(raw_value)}
    for name in [name for outcome in by_key.values() for name in outcome.components]:
        by_key.setdefault(match_key(name), Outcome(name))
    if take_up:
        by_key[match_key(take_up)] = replace(by_key.get(match_key(take_up)) or Outcome(take_up), binary=True)
    if not isinstance(lag, Mapping):
        raise InvalidInput(f"lag must map outcomes to columns, as in {{'post': 'pre'}}, got {quote_text(lag)}.")
    for name, column in lag.items():
        key = match_key(_match_name(name, [outcome.name for outcome in by_key.values()], "lag", "outcomes"))
        by_key[key] = replace(by_key[key], baseline=column)
    return list(by_key.values())


def _declare_times(outcomes: list[Outcome], event: Mapping[str, str], horizon_days: float | None) -> list[Outcome]:
    """Return `outcomes`, with a horizon for each one that `event` names."""
    if not isinstance(event, Mapping):
        raise InvalidInput(f"event must map outcomes to columns, as in {{'days': 'died'}}, got {quote_text(event)}.")
    if horizon_days is not None and not event:
        example = suggest_options(event={outcomes[0].name: "COLUMN"})
        raise InvalidInput("horizon_days requires the column of events. Name it, as in ", example, ".")
    by_key = {match_key(outcome.name): outcome for outcome in outcomes}
    for name in event:
        key = match_key(_match_name(name, [outcome.name for outcome in outcomes], "event", "outcomes"))
        if (horizon := by_key[key].horizon_days or horizon_days) is None:
            raise InvalidInput(
                f"{by_key[key].name} is a time to event, so it needs the day up to which the arms are compared. Give ",
                suggest_options(horizon_days=...),
                ".",
            )
        by_key[key] = replace(by_key[key], horizon_days=horizon)
    return list(by_key.values())


def _merge_covariates(covariates: list[Covariate]) -> list[Covariate]:
    """Return one covariate for each name, in order. It is the first that declares more than its name, if any does."""
    by_key: dict[str, Covariate] = {}
    for covariate in covariates:
        first = by_key.setdefault(match_key(covariate.name), covariate)
        if first == Covariate(first.name):
            by_key[match_key(covariate.name)] = replace(covariate, name=first.name)
    return list(by_key.values())


def _apply_labels(
    outcomes: list[Outcome], covariates: list[Covariate], label: Mapping[str, str]
) -> tuple[list[Outcome], list[Covariate]]:
    """Return `outcomes` and `covariates`, each with the label that `label` gives its name, if any."""
    if not isinstance(label, Mapping):
        raise InvalidInput(f"label must map names to text, as in {{'kg': 'Yield'}}, got {quote_text(label)}.")
    names = [*(item.name for item in outcomes), *(item.name for item in covariates)]
    labels = {_match_name(name, names, "label", "outcomes or baselines"): text for name, text in label.items()}
    return (
        [replace(item, label=labels.get(item.name, item.label)) for item in outcomes],
        [replace(item, label=labels.get(item.name, item.label)) for item in covariates],
    )


def _resolve_categorical(covariates: list[Covariate], categorical: Sequence[str]) -> set[str]:
    """Return the declared spellings of the names in `categorical`."""
    names = [item.name for item in covariates]
    return {_match_name(name, names, "categorical", "baselines or subgroups") for name in categorical}


def _match_name(raw_name: object, names: Sequence[str], parameter: str, kinds: str) -> str:
    """Return the one of `names` that `raw_name` matches. The error names `parameter` and the `kinds` that it takes."""
    for name in names:
        if match_key(name) == match_key(str(raw_name).strip()):
            return name
    remedy = f"Use: {format_list(names)}." if names else "Declare it as one."
    raise InvalidInput(f"{parameter} must name {kinds}, got {quote_text(raw_name)}. {remedy}")


def _check_roles(table: Table, indexes: _ColumnIndexes) -> None:
    """Raise if one column has two roles that exclude each other."""
    roles: dict[int, str] = {}
    columns_by_role = {
        "the arm": indexes.arms,
        "an outcome": indexes.outcomes.values(),
        "a baseline": indexes.baselines.values(),
    }
    for role, columns in columns_by_role.items():
        for index in columns:
            if index in roles:
                uses = f"{roles[index]} and {role}" if roles[index] != role else f"{role} twice"
                raise TableError(f"The column {table.format_headings([index])} is named as {uses}. Name it once.")
            roles[index] = role
    for name, index in indexes.events.items():
        if index == indexes.outcomes[name] or index in indexes.arms:
            raise TableError(f"The column {table.format_headings([index])} cannot also hold the events of {name}.")


def _read_rows(table: Table, indexes: _ColumnIndexes, codes: ValueCodes, where: RowFilter | None) -> ColumnParser:
    """Return a parser of the accepted rows that have an arm."""
    value_columns = indexes.outcomes | indexes.baselines
    used_columns = [*indexes.arms, *indexes.strata, *indexes.clusters, *value_columns.values()]
    used_columns += indexes.events.values()
    return read_rows_with_arms(table, indexes.arms, used_columns, CodeResolver(codes, table, value_columns), where)


def _parse_columns(
    parser: ColumnParser,
    table: Table,
    indexes: _ColumnIndexes,
    outcomes: list[Outcome],
    covariates: list[Covariate],
    categorical_names: set[str],
) -> _ParsedColumns:
    """Parse every column. Raise TableError for invalid cells, or for an outcome or a baseline that has no values."""
    typed = [
        (item, parser.parse_times(item, indexes.outcomes[item.name], indexes.events[item.name]))
        if item.name in indexes.events
        else parser.parse_outcome(item, indexes.outcomes[item.name])
        for item in outcomes
    ]
    baselines = {item.name: parser.parse_baseline(item, indexes.baselines[item.name]) for item in covariates}
    declared = {item.name: item for item in covariates}
    for name in categorical_names:
        declared[name], baselines[name] = _convert_to_categories(declared[name], baselines[name])
    strata = [parser.parse_groups(index) for index in indexes.strata]
    parsed = _ParsedColumns(
        arms=[parser.parse_arms(index) for index in indexes.arms],
        strata=combine_groups(strata),
        clusters=combine_groups([parser.parse_groups(index, is_required=True) for index in indexes.clusters]),
        outcomes={outcome.name: outcome for outcome, _ in typed},
        covariates=list(declared.values()),
        values={outcome.name: values for outcome, values in typed},
        baselines={name: CovariateValues.from_values(values) for name, values in baselines.items()},
    )
    parser.raise_problems()
    empty_names = [name for name, values in parsed.values.items() if np.isnan(values).all()]
    empty_names += [name for name, values in parsed.baselines.items() if values.is_missing.all()]
    if empty_names:
        raise TableError(f"The column {quote_text(empty_names[0])} has no values. Check that it is the right one.")
    if blank_count := np.count_nonzero(np.any([column.codes < 0 for column in strata], axis=0)):
        table.notes.append(f"A blank stratum, in {format_count(int(blank_count), 'row')}, is a stratum of its own.")
    return parsed


def _convert_to_categories(covariate: Covariate, values: list[Value | None]) -> tuple[Covariate, list[Value | None]]:
    """Return `covariate` with its distinct `values` as categories in ascending order, and `values` as text."""
    distinct_values = sorted(set(values) - {None}, key=lambda value: (isinstance(value, str), value))
    if len(distinct_values) > MAX_CATEGORIES:
        raise TableError(
            f"The categorical column {quote_text(covariate.name)} must have at most {MAX_CATEGORIES:,} values, got "
            f"{len(distinct_values):,}. Check that it is the right one."
        )
    if not any(isinstance(value, float) for value in distinct_values):
        return covariate, values
    texts = {value: format_exact(value) for value in distinct_values}
    categories = list(texts.values()) if len(texts) > 1 else []
    return replace(covariate, categories=categories), list(map(texts.get, values))
