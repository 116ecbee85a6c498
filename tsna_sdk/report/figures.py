"""Chooses the figures of an analysis. One that would show nothing is omitted."""

from collections.abc import Iterator

import numpy as np

from tsna_sdk.analysis.provenance import get_provenance
from tsna_sdk.model.analysis import Analysis, Estimate
from tsna_sdk.model.display.effects import format_subgroup_title
from tsna_sdk.report.forest_plot import ForestPlot, ForestRow
from tsna_sdk.report.histograms import Histograms
from tsna_sdk.report.plotting import Plot
from tsna_sdk.report.survival_plot import SurvivalPlot

# A figure with more rows would not be legible on one page. The tables have them all.
MAX_FOREST_ROWS = 40
_MIN_DISTINCT_VALUES = 3
# Where the central 98% of the values span less of the range than this, they would fill only a few bars.
_MIN_CENTRAL_SHARE = 0.2


def build_plots(analysis: Analysis) -> dict[str, Plot]:
    """Return the figures by name."""
    plots: dict[str, Plot | None] = {
        "effects": _build_effects_plot(analysis),
        "factorial": _build_factorial_plot(analysis),
        **dict(_iter_survival_plots(analysis)),
        "subgroups": _build_subgroups_plot(analysis),
        "distributions": _build_histograms(analysis),
    }
    return {name: plot for name, plot in plots.items() if plot}


def _build_forest_plot(caption: str, panels: Iterator[tuple[str, list[ForestRow]]]) -> ForestPlot | None:
    """Return the first panels that fit, without the rows that have no interval."""
    kept_panels: list[tuple[str, list[ForestRow]]] = []
    row_count = 0
    for title, rows in panels:
        if drawn_rows := [row for row in rows if row.comparison.interval]:
            # A panel's title and axis take the height of two rows.
            row_count += len(drawn_rows) + 2
            if kept_panels and row_count > MAX_FOREST_ROWS:
                return ForestPlot(f"{caption} The table has the rest.", kept_panels)
            kept_panels.append((title, drawn_rows))
    return ForestPlot(caption, kept_panels) if kept_panels else None


def _build_effects_plot(analysis: Analysis) -> ForestPlot | None:
    design = analysis.design
    margins = dict(zip(design.treatments, design.margins, strict=True))

    def build_row(estimate: Estimate) -> ForestRow:
        margin = margins[str(estimate.treatment)] if estimate.outcome == design.primary.name else 0.0
        return ForestRow(str(estimate.treatment), estimate, design.direction * margin)

    panels = (
        (outcome.display_name, list(map(build_row, analysis.select_estimates(outcome.name, "itt"))))
        for outcome in design.outcomes
        if outcome.name != design.take_up
    )
    margin_text = " A dashed line is the margin." if any(design.margins) else ""
    return _build_forest_plot(f"Effects against {design.control}, with 95% confidence intervals.{margin_text}", panels)


def _build_factorial_plot(analysis: Analysis) -> ForestPlot | None:
    design = analysis.design

    def list_rows(outcome_name: str) -> list[ForestRow]:
        return [
            ForestRow(estimate.contrast, estimate, 0.0)
            for estimate in analysis.select_estimates(outcome_name)
            if estimate.estimand in ("main_effect", "interaction")
        ]

    panels = ((item.display_name, list_rows(item.name)) for item in design.outcomes if item.name != design.take_up)
    return _build_forest_plot("Main effects and interactions, with 95% confidence intervals.", panels)


def _iter_survival_plots(analysis: Analysis) -> Iterator[tuple[str, Plot]]:
    """Yield the curves of each time to event, as `survival`, `survival_2` and so on."""
    summaries = [(item.outcome, item.survival) for item in analysis.outcomes if item.survival and item.survival.curves]
    for number, (outcome, survival) in enumerate(summaries, 1):
        caption = "Kaplan-Meier curves up to the horizon. The area under each is its restricted mean survival time."
        plot = SurvivalPlot(caption, outcome.label or outcome.name, analysis.arms, survival)
        yield f"survival_{number}" if number > 1 else "survival", plot


def _build_subgroups_plot(analysis: Analysis) -> ForestPlot | None:
    """Plot the subgroups of the primary outcome, each treatment's together."""
    design = analysis.design
    overall_estimates = analysis.select_estimates(design.primary.name, "itt")

    def list_rows(variable: str) -> list[ForestRow]:
        return [
            ForestRow(
                f"{estimate.treatment}: {estimate.subgroup_level}"
                if len(design.treatments) > 1
                else str(estimate.subgroup_level),
                estimate,
                overall.effect or 0.0,
            )
            for overall in overall_estimates
            for estimate in analysis.select_estimates(design.primary.name, subgroup_variable=variable)
            if estimate.treatment == overall.treatment
        ]

    panels = (
        (format_subgroup_title(analysis, subgroups), list_rows(subgroups.variable))
        for subgroups in analysis.subgroups
        if subgroups.outcome == design.primary.name
    )
    caption = "Effects by subgroup, with unadjusted 95% confidence intervals. A dashed line is the overall effect."
    return _build_forest_plot(caption, panels)


def _build_histograms(analysis: Analysis) -> Histograms | None:
    design, data = analysis.design, get_provenance(analysis).data
    observations = data.read_observations(design.primary)
    if design.primary_model.is_censorable or len(set(observations.value.tolist())) < _MIN_DISTINCT_VALUES:
        return None
    values_by_arm = dict(zip(design.arms, data.split_by_arm(observations), strict=True))
    caption = "The primary outcome's distribution, as shares of each arm."
    low, high = np.quantile(observations.value, (0.01, 0.99), method="nearest")
    if 0 < high - low < _MIN_CENTRAL_SHARE * np.ptp(observations.value):
        values_by_arm = {arm: values.clip(low, high) for arm, values in values_by_arm.items()}
        caption += " The end bars include the values beyond the 1st and 99th percentiles."
    return Histograms(caption, design.primary.display_name, values_by_arm)
