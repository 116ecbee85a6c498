"""Draws effects with their confidence intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy from matplotlib.figure import Figure

from tsna_sdk.model.formatting import format_estimate
from tsna_sdk.model.recommendation import Comparison
from tsna_sdk.report.plotting import (
    AXIS_HEIGHT,
    BLUE,
    GRAY,
    LINE_HEIGHT,
    MARGIN,
    MAX_LABEL_CHARACTERS,
    MAX_TITLE_CHARACTERS,
    WIDTH,
    Canvas,
    count_lines,
    measure_width,
    wrap_text,
)


class ForestRow(NamedTuple):
    """`reference` is drawn as a dashed line: a margin, or the overall effect."""

    label: str
    comparison: Comparison
    reference: float = 0.0


@dataclass(frozen=True)
class ForestPlot:
    """Effects with their intervals. Each panel, keyed by its title, has its own scale."""

    caption: str
    panels: Sequence[tuple[str, Sequence[ForestRow]]]

    def draw(self) -> Figure:
        titles = [wrap_text(title, MAX_TITLE_CHARACTERS) for title, _ in self.panels]
        all_rows = [row for _, rows in self.panels for row in rows]
        labels = {row.label: wrap_text(row.label, MAX_LABEL_CHARACTERS) for row in all_rows}
        row_height = LINE_HEIGHT * (0.5 + max(map(count_lines, labels.values())))
        left = 3 * MARGIN + measure_width(labels.values())
        right = 3 * MARGIN + measure_width(_format_comparison(row.comparison) for row in all_rows)
        width = max(WIDTH, left + right + 2)
        title_heights = [LINE_HEIGHT * (0.6 + count_lines(title)) for title in titles]
        canvas = Canvas(width, sum(title_heights) + row_height * len(all_rows) + AXIS_HEIGHT * len(titles))
        top = 0.0
        for title, title_height, (_, rows) in zip(titles, title_heights, self.panels, strict=True):
            canvas.add_text(MARGIN, top + title_height / 2, title, weight="bold")
            top += title_height
            _draw_intervals(canvas.add_axes(left, top, width - left - right, row_height * len(rows)), rows)
            for row in rows:
                canvas.add_text(MARGIN, top + row_height / 2, labels[row.label])
                canvas.add_text(width - MARGIN, top + row_height / 2, _format_comparison(row.comparison), "right")
                top += row_height
            top += AXIS_HEIGHT
        return canvas.figure


def _format_comparison(comparison: Comparison) -> str:
    return f"{format_estimate(comparison.effect, comparison.precision)} ({comparison.interval_text})"


def _draw_intervals(axes: Any, rows: Sequence[ForestRow]) -> None:
    """Draw each row's effect and interval, which it must have."""
    indexes = np.arange(len(rows))
    lows, highs = np.array([row.comparison.interval for row in rows]).T
    references = np.array([row.reference for row in rows])
    axes.vlines(0, -0.5, len(rows) - 0.5, color="black", linewidth=0.8)
    if references.any():
        axes.vlines(references, indexes - 0.5, indexes + 0.5, color=GRAY, linewidth=0.8, linestyle="dashed")
    axes.hlines(indexes, lows, highs, color=BLUE, linewidth=1.6)
    axes.plot([row.comparison.effect for row in rows], indexes, "o", color=BLUE, markersize=5)
    axes.set_ylim(len(rows) - 0.5, -0.5)
