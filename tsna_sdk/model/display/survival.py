"""The table of a time-to-event outcome: events, restricted means, hazard ratios and log-rank tests."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tsna_sdk.model.display.cells import (
    COUNT,
    build_count_cell,
    build_p_value_cell,
    build_ratio_cell,
    build_text_cell,
    build_text_column,
)
from tsna_sdk.model.display.notes import list_block_factor_names
from tsna_sdk.model.display.table import Cell, Column, Row, Table
from tsna_sdk.model.formatting import format_estimate, format_exact, format_number, join_words
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.survival import Survival, SurvivalCurve

if TYPE_CHECKING:
    from tsna_sdk.model.analysis import Analysis

_COLUMNS = (
    build_text_column("Arm"),
    COUNT,
    Column("Events", ("events",)),
    Column("Censored", ("censored_before_horizon",)),
    Column("Median", ("median_days",)),
    Column("RMST (SE)", ("restricted_mean", "standard_error")),
    Column("Hazard ratio (95% CI)", ("hazard_ratio", "hazard_ratio_low", "hazard_ratio_high")),
    Column("Log-rank p", ("log_rank_p_value",)),
)


def build_survival_table(analysis: Analysis) -> Table:
    """Return a row for each arm of each time-to-event outcome."""
    summaries = {item.outcome: item.survival for item in analysis.outcomes if item.survival}
    rows = [row for outcome, survival in summaries.items() for row in _iter_rows(outcome, survival)]
    strata = dict.fromkeys(list_block_factor_names(name for item in summaries.values() for name in item.strata))
    notes = [
        "Kaplan-Meier estimates, in days. Censored: before the horizon. RMST: restricted mean survival time, the "
        "mean event-free time up to the horizon.",
        f"The hazard ratio (Cox model, Wald interval) and the log-rank test are against {analysis.design.control}, "
        f"over all follow-up{f', stratified by {join_words(strata)}' if strata else ''}"
        f"{', and cluster-robust' if analysis.design.clustered else ''}. They are not adjusted for covariates, "
        "multiple comparisons or interim analyses.",
    ]
    return Table("Time to event", _COLUMNS, tuple(rows), tuple(notes), "outcome").drop_blank_columns()


def _iter_rows(outcome: Outcome, survival: Survival) -> Iterator[Row]:
    for arm, curve in survival.curves.items():
        cells = (
            build_text_cell(arm),
            *map(build_count_cell, (curve.count, curve.event_count, curve.censored_early_count)),
            Cell(
                "not reached" if curve.median_days is None else format_number(curve.median_days), (curve.median_days,)
            ),
            _build_mean_cell(curve),
            build_ratio_cell(survival.hazard_ratios.get(arm)),
            build_p_value_cell(survival.log_rank_p_values.get(arm)),
        )
        yield Row(cells, f"{outcome.label or outcome.name}, horizon {format_exact(survival.horizon_days)} days")


def _build_mean_cell(curve: SurvivalCurve) -> Cell:
    if curve.restricted_mean is None:
        return Cell(f"ends at day {format_number(curve.follow_up_days)}")
    mean, error = curve.restricted_mean, curve.standard_error
    return Cell(f"{format_estimate(mean, error)} ({format_estimate(error, error)})", (mean, error))
