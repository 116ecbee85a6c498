"""Renders tables as Markdown."""

import re

lazy from tabulate import tabulate

from tsna_sdk.model.display.table import Table
from tsna_sdk.model.ids import printable


def escape_markdown(text: object) -> str:
    """Escape `text` so that Markdown shows it literally, within a table cell or a line."""
    plain = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", str(text))
    plain = plain.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return "<br>".join(plain.splitlines())


def render_markdown(table: Table) -> str:
    """Return the table as a pipe table, between its title and its notes."""

    def escape(text: str) -> str:
        return escape_markdown(printable(text).strip())

    blank_cells = [""] * (len(table.columns) - 1)
    rows = [
        [f"**{escape(line.texts[0])}**", *blank_cells] if line.is_heading else list(map(escape, line.texts))
        for line in table.iter_lines()
    ]
    alignments = ["left" if column.is_text else "right" for column in table.columns]
    grid = tabulate(rows, list(map(escape, table.headings)), "pipe", colalign=alignments, disable_numparse=True)
    notes = [f"Notes: {escape(' '.join(table.notes))}"] if table.notes else []
    return "\n\n".join([f"## {escape(table.title)}", grid, *notes]) + "\n"
