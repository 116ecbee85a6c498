"""Small charts as Rich text, legible on any theme and without color."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from math import ceil, floor, log10
from typing import NamedTuple

from rich.text import Text

from tsna_sdk.model.formatting import format_number

Point = tuple[float, float]
_BRAILLE_BITS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))


class Line(NamedTuple):
    """One series of a line chart. `marker` is drawn at its end, to identify it without color."""

    points: Sequence[Point]
    style: str = ""
    marker: str = ""


def draw_line_chart(
    lines: Sequence[Line],
    width: int,
    height: int,
    y_range: Point | None = None,
    percent: bool = False,
    x_label: Callable[[float], str] = lambda x: format_number(x, 3),
    x_range: Point | None = None,
) -> Text:
    """Draw `lines` in Braille dots, with axis labels. The result is empty if there are no points or no space."""
    points = [point for line in lines for point in line.points]
    if not points or height < 3 or width < 16:
        return Text()
    x_min, x_max = x_range or (min(x for x, _ in points), max(x for x, _ in points))
    y_min, y_max = y_range or _compute_axis_range([y for _, y in points])
    row_count = height - 1
    ticks = {0: y_max, row_count - 1: y_min} | (
        {row_count // 2: (y_max + y_min) / 2} if row_count > 2 and row_count % 2 else {}
    )
    labels = {row: f"{value:.0%}" if percent else format_number(value, 3) for row, value in ticks.items()}
    label_width = max(map(len, labels.values()))
    column_count = width - label_width - 3
    grid = [[(0, "")] * column_count for _ in range(row_count)]
    markers: dict[int, Text] = {}
    for line in lines:
        dots = [
            (
                (x - x_min) / ((x_max - x_min) or 1) * (2 * column_count - 1),
                (y_max - min(max(y, y_min), y_max)) / (y_max - y_min) * (4 * row_count - 1),
            )
            for x, y in line.points
        ]
        for x, y in _interpolate_dots(dots):
            grid[y // 4][x // 2] = grid[y // 4][x // 2][0] | _BRAILLE_BITS[y % 4][x % 2], line.style
        if dots and line.marker:
            markers.setdefault(round(dots[-1][1]) // 4, Text()).append(line.marker, f"bold {line.style}")
    chart = Text(no_wrap=True, overflow="crop")
    for row, cells in enumerate(grid):
        chart.append(labels.get(row, "").rjust(label_width) + ("┤" if row in labels else "│"), "dim")
        for bits, style in cells:
            chart.append(chr(0x2800 + bits) if bits else " ", style)
        chart.append_text(markers.get(row, Text())[:2]).append("\n")
    return chart.append(" " * (label_width + 1) + _align_to_ends(x_label(x_min), x_label(x_max), column_count), "dim")


def _compute_axis_range(values: list[float]) -> Point:
    """Return the range of `values`, widened to a tenth of their magnitude so that noise does not fill the plot."""
    low, high = min(values), max(values)
    padding = max(abs(high) / 10 - (high - low), 0) / 2
    return (low - padding, high + padding) if high or low else (0, 1)


def _interpolate_dots(dots: list[Point]) -> list[tuple[int, int]]:
    """Return the dot coordinates on the straight segments between consecutive `dots`."""
    path = [(round(x), round(y)) for x, y in dots[:1]]
    for (x0, y0), (x1, y1) in pairwise(dots):
        step_count = int(max(abs(x1 - x0), abs(y1 - y0))) + 1
        path += [
            (round(x0 + (x1 - x0) * step / step_count), round(y0 + (y1 - y0) * step / step_count))
            for step in range(1, step_count + 1)
        ]
    return path


def _align_to_ends(first: str, last: str, width: int) -> str:
    """Put `first` at the left and `last` at the right of a line of `width` characters."""
    return first + last.rjust(max(width - len(first), len(last) + 1))


def draw_bar(share: float, width: int) -> Text:
    filled_width = round(min(max(share, 0), 1) * width)
    return Text.assemble(("━" * filled_width, "bold"), ("┄" * (width - filled_width), "dim"))


class Scale(NamedTuple):
    """Maps the values from `low` to `high` onto `width` columns."""

    low: float
    high: float
    width: int

    def get_column(self, value: float) -> int:
        column = round((value - self.low) / (self.high - self.low or 1) * (self.width - 1))
        return min(max(column, 0), self.width - 1)

    def list_ticks(self) -> list[float]:
        """List the multiples of 1, 2 or 5 times a power of ten that are in range, as many as have room."""
        min_step = (self.high - self.low) / min(max(self.width / 8, 5), 12)
        if not 0 < min_step < float("inf"):
            return [self.low]
        step = next(step for factor in (1, 2, 5, 10) if (step := factor * 10 ** floor(log10(min_step))) >= min_step)
        return [index * step for index in range(ceil(self.low / step), floor(self.high / step) + 1)]


def draw_axis(scale: Scale) -> list[Text]:
    """Draw a horizontal axis as two lines: its ticks, and their labels."""
    ruler, labels = ["─"] * scale.width, ""
    for tick in scale.list_ticks():
        column, label = scale.get_column(tick), format_number(tick, 6)
        start = max(min(column - len(label) // 2, scale.width - len(label)), 0)
        if not labels or start > len(labels):
            ruler[column], labels = "┬", labels.ljust(start) + label
    return [Text("".join(ruler), "dim"), Text(labels, "dim")]


def draw_interval(
    scale: Scale, estimate: float | None, interval: Point | None, marker: str, style: str, rules: Mapping[float, str]
) -> Text:
    """Draw `marker` at `estimate` within its `interval`, over the vertical `rules`, which are characters by value."""
    cells = [Text(" ")] * scale.width
    if interval:
        start, end = map(scale.get_column, interval)
        cells[start : end + 1] = [Text("━", style)] * (end + 1 - start)
    for value, character in rules.items():
        cells[scale.get_column(value)] = Text(character)
    if interval:
        cells[start], cells[end] = Text("┣", style), Text("┫", style)
    if estimate is not None:
        cells[scale.get_column(estimate)] = Text(marker, f"bold {style}")
    return Text().join(cells)


def draw_histogram(
    shares: Sequence[float], max_share: float, value_range: Point, width: int, height: int, style: str
) -> list[Text]:
    """Draw a bar for each of `shares`, with both axes. The vertical one ends at `max_share`."""
    row_count, margin = height - 2, 5
    scale = Scale(*value_range, width - margin)
    # A nonempty bin has a height of at least one eighth of a row, so that a single outlier is visible.
    eighths = [max(share > 0, round(8 * row_count * share / (max_share or 1))) for share in shares]
    lines = []
    for row in reversed(range(row_count)):
        levels = (eighths[column * len(shares) // scale.width] for column in range(scale.width))
        bars = "".join(" ▁▂▃▄▅▆▇█"[min(max(level - 8 * row, 0), 8)] for level in levels)
        label = f"{max_share:.0%}┤" if row == row_count - 1 else "│"
        lines.append(Text.assemble((label.rjust(margin), "dim"), (bars, style)))
    ruler, labels = draw_axis(scale)
    return [*lines, Text("0%└".rjust(margin), "dim") + ruler, Text(" " * margin) + labels]


class Segment(NamedTuple):
    """One part of a stacked bar. Of its `labels`, the first that fits is drawn."""

    share: float
    labels: Sequence[str]
    style: str


def draw_stacked_bar(segments: Sequence[Segment], width: int) -> Text:
    """Draw `segments`, whose shares sum to 1, as one bar. A gap separates them without color."""
    bar, total_share = Text(), 0.0
    for segment in segments:
        total_share += segment.share
        bar.append(" " if bar else "")
        segment_width = max(round(total_share * width) - bar.cell_len, 0)
        label = next((label for label in map(Text, segment.labels) if label.cell_len <= segment_width), Text())
        label.align("center", segment_width)
        bar.append(label.plain, f"bold reverse {segment.style}")
    return bar
