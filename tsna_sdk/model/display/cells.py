"""The columns and cells that several tables share."""

from typing import TYPE_CHECKING

from tsna_sdk.model.display.table import Cell, Column
from tsna_sdk.model.formatting import format_estimate, format_interval, format_p_value
from tsna_sdk.model.recommendation import Comparison, format_ratio

if TYPE_CHECKING:
    from tsna_sdk.model.analysis import Summary

EFFECT = Column("Effect", ("effect",))
STANDARD_ERROR = Column("SE", ("standard_error",))
INTERVAL = Column("95% CI", ("low", "high"))
P_VALUE = Column("p", ("p_value",))
COUNT = Column("N", ("count",))
BLANK = Cell()


def build_text_column(heading: str) -> Column:
    return Column(heading, (heading.lower(),), is_text=True)


def build_text_cell(text: str) -> Cell:
    return Cell(text, (text,))


def build_count_cell(count: int) -> Cell:
    return Cell(f"{count:,}", (count,))


def build_number_cell(value: float | None, precision: float | None) -> Cell:
    """Round the decimals of `value` to the second significant digit of `precision`."""
    return BLANK if value is None else Cell(format_estimate(value, precision), (value,))


def build_interval_cell(ends: tuple[float, float] | None, precision: float | None) -> Cell:
    return Cell(format_interval(ends, precision), ends) if ends else BLANK


def build_p_value_cell(p_value: float | None) -> Cell:
    return BLANK if p_value is None else Cell(format_p_value(p_value), (p_value,))


def build_comparison_cells(comparison: Comparison) -> tuple[Cell, ...]:
    """Return the cells of the effect, its standard error, its interval and its p-value."""
    precision = comparison.precision
    return (
        build_number_cell(comparison.effect, precision) if comparison.effect is not None else Cell("-"),
        build_number_cell(comparison.standard_error, precision),
        build_interval_cell(comparison.interval, precision),
        build_p_value_cell(comparison.p_value),
    )


def build_summary_cell(summary: Summary, is_proportion: bool, precision: float | None = None) -> Cell:
    """Return `mean (SD)`, or `events (percent)`. Its values are the count, the mean and the SD."""
    precision = precision or (summary.sd and summary.sd / 10)
    if summary.mean is None:
        text = "-"
    elif is_proportion:
        text = f"{summary.event_count:,} ({summary.mean:.1%})"
    else:
        text = f"{format_estimate(summary.mean, precision)} ({format_estimate(summary.sd, precision)})"
    return Cell(text, (summary.count, summary.mean, summary.sd))


def build_ratio_cell(ratio: Comparison | None) -> Cell:
    if ratio is None:
        return BLANK
    return Cell(format_ratio(ratio), (ratio.effect, *(ratio.interval or (None, None))))
