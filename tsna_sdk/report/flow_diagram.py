"""Draws the CONSORT flow diagram."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy from matplotlib.figure import Figure

from tsna_sdk.report.plotting import CHARACTER_WIDTH, LINE_HEIGHT, MARGIN, WIDTH, Canvas, count_lines, wrap_text


class Box(NamedTuple):
    title: str
    count_text: str
    remark: str = ""


@dataclass(frozen=True)
class FlowDiagram:
    """A CONSORT diagram. `screening` has the boxes of the screened and of the excluded, or is empty."""

    caption: str
    screening: Sequence[Box]
    root: Box
    branches: Sequence[Sequence[Box]]

    def draw(self) -> Figure:
        column_width, gap = max(WIDTH / len(self.branches), 1.9), 0.3
        width, box_width = column_width * len(self.branches), min(column_width - 0.2, 2.6)
        centers = [column_width * (index + 0.5) for index in range(len(self.branches))]
        levels = [
            [(width / 2, self.root)],
            *(list(zip(centers, boxes, strict=True)) for boxes in zip(*self.branches, strict=True)),
        ]
        if self.screening:
            screened, excluded = self.screening
            levels = [[(width / 2, screened)], [(width / 2 + gap + box_width / 2, excluded)], *levels]
        texts = [[_format_box(box, int((box_width - 0.1) / CHARACTER_WIDTH)) for _, box in level] for level in levels]
        heights = [LINE_HEIGHT * (1 + max(map(count_lines, level_texts))) for level_texts in texts]
        tops = MARGIN + np.cumsum([0, *heights]) + gap * np.arange(len(heights) + 1)
        canvas = Canvas(width, height := tops[-1] - gap + MARGIN)
        axes = canvas.add_axes(0, 0, width, height)
        axes.set(xlim=(0, width), ylim=(height, 0))
        axes.set_axis_off()
        fork_y = tops[len(self.screening) + 1] - gap / 2
        line_style: dict[str, Any] = {"color": "black", "linewidth": 0.8, "zorder": 0}
        axes.vlines(
            [width / 2, *centers],
            [tops[0], *[fork_y] * len(centers)],
            [fork_y, *[tops[-2]] * len(centers)],
            **line_style,
        )
        axes.hlines(fork_y, centers[0], centers[-1], **line_style)
        if self.screening:
            axes.hlines(tops[1] + heights[1] / 2, width / 2, width / 2 + gap, **line_style)
        for level, level_texts, top, box_height in zip(levels, texts, tops, heights, strict=False):
            box_centers = [x for x, _ in level]
            axes.bar(box_centers, box_height, box_width, top, color="white", edgecolor="black", linewidth=0.8)
            for x, text in zip(box_centers, level_texts, strict=True):
                canvas.add_text(x, top + box_height / 2, text, "center")
        return canvas.figure


def _format_box(box: Box, width: int) -> str:
    return "\n".join(wrap_text(text, width) for text in box if text)
