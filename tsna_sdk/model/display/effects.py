"""The tables of effects: against the control, between treatments, of factors, of take-up and within subgroups."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tsna_sdk.model.display import notes
from tsna_sdk.model.display.cells import (
    BLANK,
    COUNT,
    EFFECT,
    INTERVAL,
    P_VALUE,
    STANDARD_ERROR,
    build_comparison_cells,
    build_count_cell,
    build_interval_cell,
    build_number_cell,
    build_p_value_cell,
    build_ratio_cell,
    build_text_cell,
    build_text_column,
)
from tsna_sdk.model.display.table import Cell, Column, Row, Table
from tsna_sdk.model.formatting import format_count

if TYPE_CHECKING:
    from tsna_sdk.model.analysis import Analysis, Estimate, SubgroupAnalysis

# With more treatments, their pairs would fill pages.
MAX_PAIRED_TREATMENTS = 6
_COMPARISON_COLUMNS = (EFFECT, STANDARD_ERROR, INTERVAL, P_VALUE)
_CONTROL_MEAN = Column("Control mean", ("control_mean",))
_ESTIMATE_COLUMNS = (
    _CONTROL_MEAN,
    *_COMPARISON_COLUMNS,
    Column("Holm p", ("adjusted_p_value",)),
    Column("Rand. p", ("randomization_p_value",)),
    Column("Risk ratio (95% CI)", ("risk_ratio", "risk_ratio_low", "risk_ratio_high")),
    COUNT,
)


def build_effects_table(analysis: Analysis) -> Table:
    design = analysis.design
    estimates = [item for item in analysis.select_estimates(estimand="itt") if item.outcome != design.take_up]
    subject = design.treatments[0] if len(design.treatments) == 1 else "each treatment"
    table_notes = [
        f"Intention-to-treat effects of {subject} against {design.control}, whose mean is unadjusted.",
        *notes.describe_models(analysis),
        *notes.describe_adjustment(analysis),
    ]
    if len(design.treatments) > MAX_PAIRED_TREATMENTS:
        table_notes.append("The contrasts between treatments are among the analysis's estimates.")
    title = "Treatment effects" if analysis.is_final else "Interim treatment effects"
    return _build_estimates_table(analysis, title, estimates, [*table_notes, *notes.describe_sample(analysis)])


def build_contrasts_table(analysis: Analysis) -> Table:
    design = analysis.design
    estimates = analysis.select_estimates(estimand="between_treatments")
    estimates = [item for item in estimates if item.outcome != design.take_up and item.effect is not None]
    table_notes = ["From the same regressions as the treatment effects."]
    if len(design.treatments) > 2:
        table_notes.append("Intervals and p-values are adjusted for the number of pairs (Sidak).")
    if len(design.treatments) > MAX_PAIRED_TREATMENTS:
        estimates = []
    return _build_estimates_table(analysis, "Contrasts between treatments", estimates, table_notes)


def build_factorial_table(analysis: Analysis) -> Table:
    estimates = [
        item
        for item in analysis.select_estimates()
        if item.estimand in ("main_effect", "interaction") and item.outcome != analysis.design.take_up
    ]
    table_notes = [
        "From the same regressions as the treatment effects. A main effect averages over the other factors' levels "
        "with equal weights. An interaction is a difference in differences. Each is tested by itself."
    ]
    return _build_estimates_table(analysis, "Main effects and interactions", estimates, table_notes)


def _format_contrast(analysis: Analysis, estimate: Estimate) -> str:
    """Return a row's label. A factorial's arm is put in parentheses if its name has a plus sign."""
    if estimate.estimand == "between_treatments" and analysis.design.factors:
        return " - ".join(f"({arm})" if "+" in arm else arm for arm in estimate.weights)
    return estimate.treatment or estimate.contrast


def _build_estimates_table(
    analysis: Analysis, title: str, estimates: Sequence[Estimate], table_notes: list[str]
) -> Table:
    """Return a row for each estimate, under its outcome unless the trial has only one contrast."""
    summaries = {summary.outcome.name: summary for summary in analysis.outcomes}
    has_one_contrast, rows = len(analysis.arms) == 2, []
    for estimate in estimates:
        summary, is_itt = summaries[estimate.outcome], estimate.estimand == "itt"
        outcome_label = summary.outcome.display_name
        cells = (
            build_text_cell(outcome_label if has_one_contrast else _format_contrast(analysis, estimate)),
            build_number_cell(estimate.control_mean, summary.result.precision) if is_itt else BLANK,
            *build_comparison_cells(estimate),
            build_p_value_cell(estimate.adjusted_p_value),
            build_p_value_cell(estimate.randomization_p_value),
            build_ratio_cell(summary.risk_ratios.get(estimate.treatment or "")),
            build_count_cell(estimate.count),
        )
        rows.append(Row(cells, "" if has_one_contrast else outcome_label))
    if any(estimate.effect is None for estimate in estimates):
        table_notes.append("A dash marks an effect that has no estimate: its arms have no outcomes in a common block.")
    if any(estimate.adjusted_p_value is not None for estimate in estimates):
        table_notes.append("Holm p is also adjusted for the other outcomes of its family, and the interval is not.")
    if any(estimate.randomization_p_value is not None for estimate in estimates):
        draws = format_count(analysis.permutations, "re-randomization")
        table_notes.append(f"Rand. p is the randomization p-value from {draws}, not adjusted for multiplicity.")
        if any(summary.result.model and summary.result.model.slopes == "separate" for summary in analysis.outcomes):
            table_notes.append("Unlike the estimate, it uses the same covariate slopes in every arm.")
    heading = "Outcome" if has_one_contrast else "Treatment" if estimates and estimates[0].treatment else "Contrast"
    columns = (build_text_column(heading), *_ESTIMATE_COLUMNS)
    return Table(title, columns, tuple(rows), tuple(table_notes), "outcome").drop_blank_columns()


def build_take_up_table(analysis: Analysis) -> Table:
    """Return the complier average causal effects, each with its arm's take-up."""
    design, take_up, rows = analysis.design, analysis.recommendation.take_up, []
    shares = take_up.shares if take_up else {}
    for estimate in analysis.select_estimates(estimand="cace"):
        treatment = str(estimate.treatment)
        cells = build_comparison_cells(estimate)
        if not estimate.interval:
            is_recorded = None not in (shares[treatment], shares[design.control])
            cells = (BLANK, BLANK, Cell("unbounded" if is_recorded and estimate.count else "-"), BLANK)
        share_cells = (
            Cell("-" if shares[arm] is None else f"{shares[arm]:.1%}", (shares[arm],))
            for arm in (treatment, design.control)
        )
        row_cells = (build_text_cell(treatment), *share_cells, *cells, build_count_cell(estimate.count))
        rows.append(Row(row_cells, design.outcome_named(estimate.outcome).display_name))
    columns = (
        build_text_column("Treatment"),
        Column("Take-up", ("take_up",)),
        Column("Control take-up", ("control_take_up",)),
        *_COMPARISON_COLUMNS,
        COUNT,
    )
    note = (
        f"Complier average causal effects, with allocation as the instrument for {design.take_up}. They assume that "
        "allocation acts only through take-up. An Anderson-Rubin interval is unbounded if allocation barely changes it."
    )
    return Table("Effects of take-up", columns, tuple(rows), (note,), "outcome").drop_blank_columns()


def build_subgroups_table(analysis: Analysis) -> Table:
    """Return the effects within subgroups, without those that are too small for an interval."""
    rows = [row for subgroups in analysis.subgroups for row in _iter_subgroup_rows(analysis, subgroups)]
    columns = (
        build_text_column("Subgroup"),
        build_text_column("Treatment"),
        _CONTROL_MEAN,
        *_COMPARISON_COLUMNS[:-1],
        COUNT,
        Column("Interaction p", ("interaction_p_value",)),
        Column("Holm p", ("adjusted_interaction_p_value",)),
    )
    table_notes = [
        "Each subgroup has its own regression. Intervals are not adjusted for multiple comparisons. "
        "The interaction p-value tests whether the effects differ between a variable's levels."
    ]
    if any(row.cells[-1].text for row in rows):
        table_notes.append("Holm p adjusts it for the other variables.")
    estimates = [estimate for estimate in analysis.estimates if estimate.subgroup]
    if len(rows) < len(estimates):
        table_notes.append("Subgroups that are too small for an interval are not listed.")
    return Table("Effects by subgroup", columns, tuple(rows), tuple(table_notes), "analysis").drop_blank_columns()


def format_subgroup_title(analysis: Analysis, subgroups: SubgroupAnalysis) -> str:
    design = analysis.design
    title = f"{design.outcome_named(subgroups.outcome).display_name}, by {notes.get_label(design, subgroups.variable)}"
    return f"{title} (exploratory)" if subgroups.is_exploratory else title


def _iter_subgroup_rows(analysis: Analysis, subgroups: SubgroupAnalysis) -> Iterator[Row]:
    """Yield one variable's rows. The first has the test of the interaction."""
    title = format_subgroup_title(analysis, subgroups)
    precision = next(item.result.precision for item in analysis.outcomes if item.outcome.name == subgroups.outcome)
    is_adjusted = subgroups.adjusted_p_value != subgroups.p_value
    test_cells = (
        build_p_value_cell(subgroups.p_value),
        build_p_value_cell(subgroups.adjusted_p_value if is_adjusted else None),
    )
    for estimate in analysis.select_estimates(subgroups.outcome, subgroup_variable=subgroups.variable):
        if estimate.interval:
            cells = (
                build_text_cell(str(estimate.subgroup_level)),
                build_text_cell(str(estimate.treatment)) if len(analysis.arms) > 2 else BLANK,
                build_number_cell(estimate.control_mean, precision),
                *build_comparison_cells(estimate)[:-1],
                build_count_cell(estimate.count),
            )
            yield Row((*cells, *test_cells), title)
            test_cells = BLANK, BLANK


def build_sensitivity_table(analysis: Analysis) -> Table:
    design, result = analysis.design, analysis.recommendation
    rows = [
        Row(
            (
                build_text_cell(check.analysis),
                build_number_cell(check.comparison.effect, result.precision),
                build_interval_cell(check.bounds, result.precision),
                build_interval_cell(check.comparison.interval, result.precision),
                build_text_cell(check.favors),
            )
        )
        for check in analysis.sensitivity
    ]
    bounds = Column("Bounds", ("lower_bound", "upper_bound"))
    columns = (build_text_column("Analysis"), EFFECT, bounds, INTERVAL, build_text_column("Favors"))
    table_notes = [
        f"The effect of {result.treatment} against {design.control} on {design.primary.display_name}. The unadjusted "
        f"difference has no blocks or covariates{' and no cap' if design.primary.cap else ''}."
    ]
    if result.model and result.model.adjustment:
        table_notes.append("Its interval is not adjusted for multiplicity.")
    return Table("Sensitivity analyses", columns, tuple(rows), tuple(table_notes)).drop_blank_columns()
