"""Renders a table as plain text and as HTML."""

from textwrap import fill
lazy from html import escape

lazy from tabulate import tabulate

from tsna_sdk.model.display.table import Table
from tsna_sdk.model.html import replace_invalid_xml
from tsna_sdk.model.ids import printable

_TEXT_WIDTH = 79
_MAX_HEADING_WIDTH = 13


def wrap_text(text: str, width: int = _TEXT_WIDTH) -> str:
    return fill(printable(text), width, break_long_words=False, break_on_hyphens=False)


def render_text(table: Table) -> str:
    """Return the table with aligned columns, for a terminal."""
    lines = list(table.iter_lines())
    rows = [
        [("  " if line.is_indented else "") + printable(line.texts[0]), *map(printable, line.texts[1:])]
        for line in lines
        if not line.is_heading
    ]
    grid = tabulate(
        rows,
        [wrap_text(heading, _MAX_HEADING_WIDTH) for heading in table.headings],
        colalign=["left" if column.is_text else "right" for column in table.columns],
        disable_numparse=True,
        preserve_whitespace=True,
    ).split("\n")
    # A group's heading spans the columns, so it is kept out of their widths.
    header, body = grid[: -len(rows)], iter(grid[-len(rows) :])
    texts = [printable(line.texts[0]) if line.is_heading else next(body) for line in lines]
    notes = wrap_text(" ".join(table.notes))
    return "\n".join(text.rstrip() for text in (printable(table.title), *header, *texts, notes) if text)


def escape_html(text: str) -> str:
    return escape(replace_invalid_xml(text))


def render_html(table: Table) -> str:
    """Return the table's element and its notes, without its title."""

    def render_cells(tag: str, texts: tuple[str, ...] | list[str]) -> str:
        classes = ("text name" if column.is_text else "number" for column in table.columns)
        cells = zip(classes, map(escape_html, texts), strict=True)
        return "".join(f'<{tag} class="{name}">{text}</{tag}>' for name, text in cells)

    span = f'colspan="{len(table.columns)}" style="text-align: left"'
    rows = (
        f'<tr class="heading"><th {span}>{escape_html(line.texts[0])}</th></tr>\n'
        if line.is_heading
        else f"<tr>{render_cells('td', line.texts)}</tr>\n"
        for line in table.iter_lines()
    )
    notes = f'<p class="note">{escape_html(" ".join(table.notes))}</p>' if table.notes else ""
    header = render_cells("th", table.headings)
    return f'<table class="results"><thead><tr>{header}</tr></thead>\n{"".join(rows)}</table>{notes}'
