"""The tables that describe the sample: baseline balance, attrition, and the outcomes by arm."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tsna_sdk.model.display import notes
from tsna_sdk.model.display.cells import (
    BLANK,
    COUNT,
    P_VALUE,
    build_count_cell,
    build_interval_cell,
    build_number_cell,
    build_p_value_cell,
    build_summary_cell,
    build_text_cell,
    build_text_column,
)
from tsna_sdk.model.display.table import Cell, Column, Row, Table
from tsna_sdk.model.formatting import format_labeled_p_value

if TYPE_CHECKING:
    from tsna_sdk.model.analysis import Analysis, Attrition, BalanceRow

# With more arms, each has a row and not a column.
MAX_ARM_COLUMNS = 4
_SUMMARY_FIELDS = ("count", "mean", "sd")
_STANDARDIZED_DIFFERENCE = Column("Std. diff.", ("standardized_difference",))
BASELINES_NOTE = "All who were randomized. Numbers have their mean (SD), and categories their count (share)."


def _build_arm_column(arm: str) -> Column:
    return Column(arm, tuple(f"{field}: {arm}" for field in _SUMMARY_FIELDS))


def build_balance_table(analysis: Analysis) -> Table:
    """Return each baseline by arm, with each treatment's difference from the control."""
    design, balance = analysis.design, analysis.balance
    if len(design.arms) == 2:
        arm_columns = map(_build_arm_column, design.arms)
        columns = (build_text_column("Baseline"), *arm_columns, _STANDARDIZED_DIFFERENCE, P_VALUE, COUNT)
        rows = [_build_wide_balance_row(analysis, row) for row in balance.rows]
    elif len(design.arms) <= MAX_ARM_COLUMNS:
        p_columns = (Column(f"p, {arm}", (f"p_value: {arm}",)) for arm in design.treatments)
        columns = (build_text_column("Baseline"), *map(_build_arm_column, design.arms), *p_columns, COUNT)
        rows = [_build_wide_balance_row(analysis, row) for row in balance.rows]
    else:
        columns = (build_text_column("Arm"), Column("Value", _SUMMARY_FIELDS), _STANDARDIZED_DIFFERENCE, P_VALUE)
        rows = [arm_row for row in balance.rows for arm_row in _iter_long_balance_rows(analysis, row)]
    table_notes = [BASELINES_NOTE]
    if _STANDARDIZED_DIFFERENCE in columns:
        table_notes.append(f"Std. diff. is the difference from {design.control} in pooled SDs.")
    if any(row.differences for row in balance.rows):
        table_notes.append(f"Each p-value is against {design.control}, from the regression without covariates.")
    if balance.p_value is not None:
        table_notes.append(
            f"Joint test (Hansen and Bowers): chi-squared({balance.degrees_of_freedom}) = {balance.statistic:.2f}, "
            f"{format_labeled_p_value(balance.p_value)}."
        )
    return Table("Baseline balance", columns, tuple(rows), tuple(table_notes), "baseline").drop_blank_columns()


def _build_balance_p_value_cell(row: BalanceRow, arm: str) -> Cell:
    return build_p_value_cell(row.differences[arm].p_value if arm in row.differences else None)


def _build_standardized_cell(row: BalanceRow, arm: str) -> Cell:
    return build_number_cell(row.standardized_differences.get(arm), precision=0.5)


def _build_wide_balance_row(analysis: Analysis, row: BalanceRow) -> Row:
    treatments = analysis.design.treatments
    precision = max(summary.sd or 0 for summary in row.arms.values()) / 10
    cells = (
        build_text_cell(notes.format_baseline_label(analysis.design, row.baseline, row.category)),
        *(build_summary_cell(summary, bool(row.category), precision) for summary in row.arms.values()),
        *([_build_standardized_cell(row, treatments[0])] if len(treatments) == 1 else []),
        *(_build_balance_p_value_cell(row, arm) for arm in treatments),
        build_count_cell(sum(summary.count for summary in row.arms.values())),
    )
    return Row(cells)


def _iter_long_balance_rows(analysis: Analysis, row: BalanceRow) -> Iterator[Row]:
    precision = max(summary.sd or 0 for summary in row.arms.values()) / 10
    for arm, summary in row.arms.items():
        cells = (
            build_text_cell(arm),
            build_summary_cell(summary, bool(row.category), precision),
            _build_standardized_cell(row, arm),
            _build_balance_p_value_cell(row, arm),
        )
        yield Row(cells, notes.format_baseline_label(analysis.design, row.baseline, row.category))


def build_outcomes_table(analysis: Analysis) -> Table:
    """Return each outcome's unadjusted values by arm."""
    rows, summaries = [], [item for item in analysis.outcomes if not item.survival]
    for item in summaries:
        for arm, summary in item.arms.items():
            value_cell = build_summary_cell(summary, item.outcome.model.is_proportion, item.result.precision)
            cluster_count = item.result.cluster_counts.get(arm)
            cells = (
                build_text_cell(arm),
                value_cell._replace(values=value_cell.values[1:]),
                build_count_cell(summary.count),
                BLANK if cluster_count is None else build_count_cell(cluster_count),
            )
            rows.append(Row(cells, item.outcome.display_name))
    kinds = {item.outcome.model.is_proportion for item in summaries}
    heading = " or ".join("Events (%)" if is_proportion else "Mean (SD)" for is_proportion in sorted(kinds))
    columns = (build_text_column("Arm"), Column(heading, ("mean", "sd")), COUNT, Column("Clusters", ("clusters",)))
    note = "The values are as recorded, with no adjustment."
    return Table("Outcomes by arm", columns, tuple(rows), (note,), "outcome").drop_blank_columns()


def build_attrition_table(analysis: Analysis) -> Table:
    """Return the missing values by arm, for each outcome that has any, without take-up."""
    outcomes = [item for item in analysis.attrition if item.outcome != analysis.design.take_up]
    rows = [row for item in outcomes if any(item.missing.values()) for row in _iter_attrition(analysis, item)]
    columns = (
        build_text_column("Arm"),
        Column("Missing", ("missing", "expected")),
        Column("Difference", ("difference",)),
        P_VALUE,
        Column("Lee bounds", ("lower_bound", "upper_bound")),
        Column("95% CI", ("bounds_low", "bounds_high")),
    )
    table_notes = [
        f"The difference from {analysis.design.control} in the share missing comes from the outcome's own regression."
    ]
    if len(analysis.arms) > 2:
        table_notes.append("Its p-value is not adjusted for multiplicity.")
    if any(item.bounds for item in analysis.attrition):
        table_notes.append(
            "Lee bounds are the extreme effects on the outcome that unequal attrition could conceal, and the "
            "confidence interval covers both."
        )
    if analysis.design.clustered:
        table_notes.append("Counts are of members.")
    return Table("Attrition", columns, tuple(rows), tuple(table_notes), "outcome").drop_blank_columns()


def _iter_attrition(analysis: Analysis, attrition: Attrition) -> Iterator[Row]:
    summary = next(item for item in analysis.outcomes if item.outcome.name == attrition.outcome)
    for arm, missing in attrition.missing.items():
        expected, difference = missing + attrition.observed[arm], attrition.differences.get(arm)
        cells = (
            build_text_cell(arm),
            Cell(f"{missing:,}/{expected:,} ({missing / expected:.1%})" if expected else "-", (missing, expected)),
            build_number_cell(difference.effect, precision=0.05) if difference else BLANK,
            build_p_value_cell(difference.p_value) if difference else BLANK,
            build_interval_cell(attrition.bounds.get(arm), summary.result.precision),
            build_interval_cell(attrition.bounds_intervals.get(arm), summary.result.precision),
        )
        yield Row(cells, summary.outcome.display_name)
