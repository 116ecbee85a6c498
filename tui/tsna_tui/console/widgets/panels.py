"""Panels that take the focus and open their details, and the layout that fits them to the screen."""

from collections.abc import Callable, Sequence
from itertools import batched
from typing import NamedTuple

from rich.text import Text
from textual.geometry import NULL_OFFSET, NULL_SPACING, Region, Size
from textual.layout import Layout, WidgetPlacement
from textual.widget import Widget

from tsna_tui.console.widgets.text_layout import join_lines, limit_lines

UNLIMITED_HEIGHT = 10_000
MIN_TWO_COLUMN_WIDTH = 116
MIN_CHART_HEIGHT, MAX_CHART_HEIGHT = 5, 18

type Draw = Callable[[int, int], list[Text]]
"""Takes a width and the largest height, and returns lines."""


class Section(NamedTuple):
    """The content of a panel.

    Attributes:
        title: The panel's heading.
        draw: Draws the content.
        explanation: What the details add below the content.
        draw_details: Draws the details' content, if that differs.
        action: What Enter runs in place of opening the details.
        is_chart: Whether it is optional, and takes any height.
        is_full_width: Whether it has a row to itself.
    """

    title: str
    draw: Draw
    explanation: str = ""
    draw_details: Draw | None = None
    action: str = ""
    is_chart: bool = False
    is_full_width: bool = False


class Panel(Widget, can_focus=True):
    """Shows a `Section`, or is hidden. A panel with the class `-lead` always has a box."""

    section: Section | None = None

    def set_section(self, section: Section | None) -> None:
        self.section, self.display = section, section is not None
        if section:
            self.border_title = Text(section.title if self.styles.gutter.bottom else f" {section.title} ")
            # Only a child's request makes Textual discard the parent's cached arrangement.
            self.refresh(layout=True)

    def render(self) -> Text:
        width, height = self.size
        return join_lines(limit_lines(self.section.draw(width, height), height) if self.section and height else [])


class PanelLayout(Layout):
    """Places panels in rows of one or two. Earlier ones get their height first, and charts share what is left."""

    name = "panels"

    def __init__(self) -> None:
        self.placed_panels: list[Panel] = []

    def arrange(self, parent: Widget, children: list[Widget], size: Size, greedy: bool = True) -> list[WidgetPlacement]:
        panels = [(child, child.section) for child in children if isinstance(child, Panel) and child.section]
        column_count = 2 if size.width >= MIN_TWO_COLUMN_WIDTH else 1
        rows: list[Sequence[tuple[Panel, Section]]] = [[item] for item in panels if item[1].is_full_width]
        for is_chart in (False, True):
            items = [item for item in panels if not item[1].is_full_width and item[1].is_chart == is_chart]
            rows += batched(items, column_count, strict=False)
        placements, y = [], 0
        for row, height in zip(rows, _divide_height(rows, size), strict=True):
            width = _get_column_width(row, size)
            for index, (panel, _) in enumerate(row if height else ()):
                region = Region(index * (size.width - width), y, width, height)
                placements.append(WidgetPlacement(region, NULL_OFFSET, NULL_SPACING, panel))
            y += height
        self.placed_panels = [placement.widget for placement in placements if isinstance(placement.widget, Panel)]
        return placements


def _get_column_width(row: Sequence[object], size: Size) -> int:
    return (size.width + 1) // len(row) - 1


def _divide_height(rows: Sequence[Sequence[tuple[Panel, Section]]], size: Size) -> list[int]:
    """Return the height of each row. A row that does not fit gets 0, unless it is a long table, which is cut."""
    frames = [row[0][0].styles.gutter for row in rows]
    table_count = sum(not row[0][1].is_chart for row in rows)
    heights, free_height = [], size.height
    for index, (row, frame) in enumerate(zip(rows, frames, strict=True)):
        width = _get_column_width(row, size) - frame.width
        if index < table_count:
            line_count = max(len(section.draw(width, UNLIMITED_HEIGHT)) for _, section in row)
            height = line_count + frame.height
            if height > free_height:
                is_cut = not index or (2 * height > size.height and free_height > MIN_CHART_HEIGHT)
                height = free_height if is_cut else 0
        else:
            row_count = min(len(rows) - index, free_height // (2 * MIN_CHART_HEIGHT) or 1)
            height = min(free_height // row_count, MAX_CHART_HEIGHT)
            if height - frame.height < MIN_CHART_HEIGHT:
                height = 0
            else:
                height = max(len(section.draw(width, height - frame.height)) for _, section in row) + frame.height
        heights.append(height)
        free_height = max(free_height - height, 0)
    # Spare lines separate the panels that have no box.
    open_indexes = [index for index in range(table_count - 1) if heights[index] and not frames[index].bottom]
    for index in open_indexes[:free_height]:
        heights[index] += 1
    return heights
