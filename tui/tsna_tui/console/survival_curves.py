"""Kaplan-Meier curves as text, with their numbers at risk and hazard ratios."""

from rich.text import Text

from tsna_sdk import Analysis
from tsna_sdk.model.formatting import format_number
from tsna_sdk.model.survival import Survival
from tsna_tui.charts import Line, Scale, draw_line_chart
from tsna_tui.console.variables import get_label
from tsna_tui.console.widgets.controls import format_arm_label, get_arm_color, get_arm_marker
from tsna_tui.console.widgets.text_layout import wrap_text

# The chart's left axis, and its markers on the right.
_AXIS_WIDTH, _MARKER_WIDTH = len("100%┤"), 2


def format_survival_curves(analysis: Analysis, width: int, height: int) -> list[Text]:
    """Draw a chart of `height` lines for each time to event that has data."""
    lines = []
    for summary in analysis.outcomes:
        if summary.survival and summary.survival.curves:
            lines.append(Text(f"{get_label(summary.outcome)}: share with no event", "bold"))
            lines += _draw_curves(analysis.arms, summary.survival, width, height)
            lines += wrap_text("\n".join(summary.survival.describe_hazards()), width)
    return lines


def _draw_curves(arms: tuple[str, ...], survival: Survival, width: int, height: int) -> list[Text]:
    """Draw the curves above a row of days, and a row of numbers at risk for each arm."""
    labels = {arm: format_arm_label(arms, arm, width // 4) for arm in survival.curves}
    heading = Text("At risk, day", "dim")
    indent = max(heading.cell_len, *(label.cell_len for label in labels.values())) + 1
    series = [
        Line(curve.list_corners(), get_arm_color(arms, arm), get_arm_marker(arms, arm))
        for arm, curve in survival.curves.items()
    ]
    margin = indent - _AXIS_WIDTH
    chart = draw_line_chart(series, width - margin, height // 2 * 2, (0, 1), True, x_range=(0, survival.horizon_days))
    scale = Scale(0, survival.horizon_days, width - indent - _MARKER_WIDTH)

    def format_row(label: Text, cells: list[str], style: str = "") -> Text:
        label.align("left", indent)
        text = ""
        for day, cell in zip(survival.risk_days, cells, strict=True):
            start = min(scale.get_column(day) - len(cell) // 2, scale.width + _MARKER_WIDTH - len(cell))
            text = text.ljust(max(start, len(text) + bool(text))) + cell
        return label + Text(text, style)

    # The row of days replaces the chart's own labels.
    return [
        *(Text(" " * margin) + line for line in chart.split("\n")[:-1]),
        format_row(heading, [format_number(day) for day in survival.risk_days], "dim"),
        *(format_row(labels[arm], [f"{count:,}" for count in curve.at_risk]) for arm, curve in survival.curves.items()),
    ]
