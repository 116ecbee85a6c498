"""Lays out text as lines of a given width, so that a panel's height is known before it is drawn."""

from collections.abc import Container, Iterable, Sequence
from datetime import datetime

from rich.console import Console
from rich.style import Style
from rich.text import Text

COLUMN_GAP = 2
MIN_TRUNCATED_WIDTH = 8
_WRAPPING_CONSOLE = Console(color_system=None)

type Cell = Text | str


def wrap_text(text: Cell, width: int, style: str = "") -> list[Text]:
    """Wrap `text` into lines of `width` cells. Empty text has no lines."""
    source = Text(text, style) if isinstance(text, str) else text
    return list(source.wrap(_WRAPPING_CONSOLE, max(width, 1))) if source else []


def join_lines(lines: Iterable[Cell]) -> Text:
    """Join `lines` into one text that never wraps."""
    return Text("\n", no_wrap=True, overflow="ellipsis").join(
        Text(line) if isinstance(line, str) else line for line in lines
    )


def format_table(
    headings: Sequence[str], rows: Iterable[Sequence[Cell]], width: int, left_columns: Container[int] = (0,)
) -> list[Text]:
    """Format a table with a gap between all columns. To fit `width`, truncate the widest of `left_columns`."""
    table = [[Text(cell) if isinstance(cell, str) else cell.copy() for cell in row] for row in rows]
    if headings:
        table.insert(0, [Text(heading, "dim") for heading in headings])
    widths = [max(cell.cell_len for cell in column) for column in zip(*table, strict=True)]
    truncatable = [index for index in range(len(widths)) if index in left_columns]
    for _ in range(sum(widths) + COLUMN_GAP * (len(widths) - 1) - width if truncatable else 0):
        widest = max(truncatable, key=widths.__getitem__)
        widths[widest] -= widths[widest] > MIN_TRUNCATED_WIDTH
    for row in table:
        for index, cell in enumerate(row):
            cell.truncate(widths[index], overflow="ellipsis")
            cell.align("left" if index in left_columns else "right", widths[index])
    return [Text(" " * COLUMN_GAP).join(row) for row in table]


def format_short_time(time: datetime) -> str:
    """Format `time` in the local zone, as in `9 Jan 16:20`."""
    local_time = time.astimezone()
    return f"{local_time.day} {local_time:%b %H:%M}"


def limit_lines(lines: list[Text], height: int) -> list[Text]:
    """Return at most `height` of `lines`, the last of which counts any that are left out."""
    if len(lines) <= height:
        return lines
    return [*lines[: max(height - 1, 0)], Text(f"… {len(lines) - height + 1:,} more lines", "dim")]


def format_key_hints(*hints: tuple[str, str, str]) -> Text:
    """Format each hint's key and label, so that a click runs its action."""
    return Text("   ").join(
        Text.assemble((f" {key} ", "bold reverse"), f" {label}", style=Style(meta={"@click": action}))
        for key, label, action in hints
    )
