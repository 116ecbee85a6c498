"""Draws Kaplan-Meier curves above their numbers at risk."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

lazy from matplotlib.figure import Figure

from tsna_sdk.model.formatting import format_number
from tsna_sdk.model.survival import Survival
from tsna_sdk.report import plotting
from tsna_sdk.report.plotting import LINE_HEIGHT, MARGIN, WIDTH

_PLOT_HEIGHT, _KEY_WIDTH, _RIGHT_MARGIN = 2.6, 0.35, 0.35
_TREATMENT_COLORS = (plotting.BLUE, "#1a7f5a", "#7b3fa0", "#b0264f", plotting.GRAY)
_TREATMENT_DASHES = ("solid", "dashdot", "dotted", (0, (6, 1, 1, 1, 1, 1)))


@dataclass(frozen=True)
class SurvivalPlot:
    """The curves of one outcome. The last of `arms` is the control. Dashes tell the arms apart without color."""

    caption: str
    title: str
    arms: Sequence[str]
    survival: Survival

    def draw(self) -> Figure:
        survival, title = self.survival, plotting.wrap_text(self.title, plotting.MAX_TITLE_CHARACTERS)
        labels = {arm: plotting.wrap_text(arm, plotting.MAX_LABEL_CHARACTERS // 2) for arm in survival.curves}
        styles = dict(zip(self.arms[:-1], zip(cycle(_TREATMENT_COLORS), cycle(_TREATMENT_DASHES)), strict=False))
        styles[self.arms[-1]] = plotting.ORANGE, "dashed"
        row_height = LINE_HEIGHT * (0.2 + max(map(plotting.count_lines, labels.values())))
        left = max(_KEY_WIDTH + plotting.measure_width(labels.values()) + 4 * MARGIN, 1.0)
        plot_width, plot_top = WIDTH - left - _RIGHT_MARGIN, LINE_HEIGHT * (1 + plotting.count_lines(title))
        table_top = plot_top + _PLOT_HEIGHT + plotting.AXIS_HEIGHT + 2 * LINE_HEIGHT
        canvas = plotting.Canvas(WIDTH, table_top + row_height * len(labels) + MARGIN)
        canvas.add_text(MARGIN, plot_top / 2, title, weight="bold")
        axes = canvas.add_axes(left, plot_top, plot_width, _PLOT_HEIGHT)
        axes.spines["left"].set_visible(True)
        axes.yaxis.set_visible(True)
        axes.yaxis.set_major_formatter(lambda value, _: f"{value:.0%}")
        axes.set(xlim=(0, survival.horizon_days), ylim=(0, 1.02), ylabel="Share with no event")
        axes.set_xticks(survival.risk_days, map(format_number, survival.risk_days))
        axes.set_xlabel("Days since allocation")
        canvas.add_text(MARGIN, table_top - LINE_HEIGHT / 2, "Number at risk", weight="bold", size=8)
        keys = canvas.add_axes(MARGIN, table_top, _KEY_WIDTH - MARGIN / 2, row_height * len(labels))
        keys.set(xlim=(0, 1), ylim=(len(labels) - 0.5, -0.5))
        keys.set_axis_off()
        for index, (arm, curve) in enumerate(survival.curves.items()):
            color, dashes = styles[arm]
            axes.plot(*zip(*curve.list_corners(), strict=True), color=color, linestyle=dashes, linewidth=1.4)
            keys.plot((0, 1), (index, index), color=color, linestyle=dashes, linewidth=1.4)
            y = table_top + row_height * (index + 0.5)
            canvas.add_text(MARGIN + _KEY_WIDTH, y, labels[arm], size=8)
            for day, count in zip(survival.risk_days, curve.at_risk, strict=True):
                canvas.add_text(left + plot_width * day / survival.horizon_days, y, f"{count:,}", "center", size=8)
        return canvas.figure
