"""Draws the distribution of an outcome in each arm."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
lazy from matplotlib.figure import Figure

from tsna_sdk.report.plotting import (
    AXIS_HEIGHT,
    BLUE,
    GRAY,
    LINE_HEIGHT,
    MARGIN,
    MAX_LABEL_CHARACTERS,
    ORANGE,
    WIDTH,
    Canvas,
    count_lines,
    measure_width,
    wrap_text,
)
from tsna_sdk.stats.arrays import Array

_BIN_COUNT = 30


@dataclass(frozen=True)
class Histograms:
    """A histogram of each arm's values, as shares of the arm and on the same scales. The last arm is the control."""

    caption: str
    axis_label: str
    values_by_arm: Mapping[str, Array]

    def draw(self) -> Figure:
        labels = [wrap_text(arm, MAX_LABEL_CHARACTERS) for arm in self.values_by_arm]
        axis_label = wrap_text(self.axis_label, 2 * MAX_LABEL_CHARACTERS)
        row_height = max(0.9 if len(labels) <= 4 else 0.5, LINE_HEIGHT * (1 + max(map(count_lines, labels))))
        left, plot_height = 3 * MARGIN + measure_width(labels), row_height * len(labels)
        label_height = LINE_HEIGHT * (0.5 + count_lines(axis_label))
        canvas = Canvas(WIDTH, MARGIN + plot_height + AXIS_HEIGHT + label_height)
        plot_width = WIDTH - left - 6 * MARGIN
        axes = canvas.add_axes(left, MARGIN, plot_width, plot_height)
        edges = _choose_bin_edges(np.concatenate(list(self.values_by_arm.values())))
        shares = [np.histogram(values, edges)[0] / max(values.size, 1) for values in self.values_by_arm.values()]
        max_share, fill_ratio = max(map(max, shares)), 0.85
        for index, (label, arm_shares) in enumerate(zip(labels, shares, strict=True)):
            base = len(labels) - 1 - index
            heights = base + fill_ratio * arm_shares / max_share
            axes.stairs(heights, edges, baseline=base, fill=True, color=BLUE if base else ORANGE, linewidth=0)
            canvas.add_text(MARGIN, MARGIN + row_height * (index + 0.6), label)
            tick_y = MARGIN + row_height * (index + 1 - fill_ratio)
            canvas.add_text(left + plot_width + MARGIN, tick_y, f"{max_share:.0%}", color=GRAY, size=8)
        bases = np.arange(len(labels))
        axes.hlines(bases, edges[0], edges[-1], color="black", linewidth=0.6)
        axes.hlines(bases + fill_ratio, edges[0], edges[-1], color=GRAY, linewidth=0.5, linestyle="dotted")
        axes.set(xlim=(edges[0], edges[-1]), ylim=(0, len(labels)))
        label_y = MARGIN + plot_height + AXIS_HEIGHT + label_height / 2 - MARGIN / 2
        canvas.add_text(left + plot_width / 2, label_y, axis_label, "center")
        return canvas.figure


def _choose_bin_edges(values: Array) -> Array:
    """Return equal bins. For integers, each holds the same number of them, or the bars would alternate in height."""
    low, high = values.min(), values.max()
    if not np.array_equal(values, np.rint(values)) or max(-low, high) > 1e12:
        return np.linspace(low, high, _BIN_COUNT + 1)
    step = np.ceil((high - low + 1) / _BIN_COUNT)
    return np.arange(low - 0.5, high + step, step)
