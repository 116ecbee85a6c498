"""Writes tables as a Word document, with a journal's three rules."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

lazy from docx import Document
lazy from docx.enum.style import WD_STYLE_TYPE
lazy from docx.enum.table import WD_CELL_VERTICAL_ALIGNMENT
lazy from docx.enum.text import WD_ALIGN_PARAGRAPH
lazy from docx.oxml import OxmlElement
lazy from docx.oxml.ns import qn
lazy from docx.shared import Mm, Pt, RGBColor

from tsna_sdk.model.display.table import Line, Table
from tsna_sdk.model.html import replace_invalid_xml
from tsna_sdk.model.ids import printable

_PAGE_WIDTH_MM, _PAGE_HEIGHT_MM, _MARGIN_MM = 210, 297, 20
_CHARACTER_WIDTH_MM, _CELL_PADDING_MM = 1.6, 4.5
_MAX_COLUMN_CHARACTERS = 30
# A shorter table is kept on one page.
_MAX_UNBROKEN_LINE_COUNT = 30
# Paragraph styles, which authors can restyle in one place: (font size, is right-aligned, is italic, indent).
_TEXT, _NUMBER, _GROUP, _INDENTED, _NOTE = "TableText", "TableNumber", "TableGroup", "TableIndented", "TableNote"
_STYLES = {
    _TEXT: (9, False, False, 0),
    _NUMBER: (9, True, False, 0),
    _GROUP: (9, False, True, 0),
    _INDENTED: (9, False, False, 6),
    _NOTE: (8, False, False, 0),
}


def write_word(tables: Iterable[Table], path: Path) -> None:
    """Write the tables, numbered in order, to a .docx file."""
    document = _create_document()
    for number, table in enumerate(tables, 1):
        document.add_paragraph(_clean_text(f"Table {number}. {table.title}"), "Caption")
        _add_table(document, table)
        document.add_paragraph(_clean_text(" ".join(table.notes)), _NOTE)
    document.save(str(path))


def _clean_text(text: str) -> str:
    return replace_invalid_xml(printable(text))


def _create_document() -> Any:
    """Create an empty A4 document with the tables' styles."""
    document: Any = Document()
    document.core_properties.author = document.core_properties.comments = ""
    section = document.sections[0]
    section.page_width, section.page_height = Mm(_PAGE_WIDTH_MM), Mm(_PAGE_HEIGHT_MM)
    section.left_margin = section.right_margin = section.top_margin = section.bottom_margin = Mm(_MARGIN_MM)
    document.styles["Normal"].font.name = "Times New Roman"
    caption = document.styles["Caption"]
    caption.font.size, caption.font.color.rgb = Pt(10), RGBColor(0, 0, 0)
    caption.paragraph_format.space_before, caption.paragraph_format.space_after = Pt(18), Pt(4)
    caption.paragraph_format.keep_with_next = True
    for name, (size, is_right_aligned, is_italic, indent) in _STYLES.items():
        style = document.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        style.base_style, style.font.size, style.font.italic = document.styles["Normal"], Pt(size), is_italic
        paragraph_format = style.paragraph_format
        paragraph_format.alignment = WD_ALIGN_PARAGRAPH.RIGHT if is_right_aligned else WD_ALIGN_PARAGRAPH.LEFT
        paragraph_format.space_before = paragraph_format.space_after = Pt(1.5)
        paragraph_format.left_indent, paragraph_format.line_spacing = Pt(indent), 1
    return document


def _compute_widths(table: Table, lines: Sequence[Line]) -> list[Any]:
    """Divide the page's width among the columns, in proportion to their longest texts."""
    widths = []
    for index, heading in enumerate(table.headings):
        texts = [*heading.split(), *(line.texts[index] for line in lines if not line.is_heading)]
        widths.append(min(max(map(len, texts)) + 1, _MAX_COLUMN_CHARACTERS) * _CHARACTER_WIDTH_MM + _CELL_PADDING_MM)
    return [Mm(width * (_PAGE_WIDTH_MM - 2 * _MARGIN_MM) / sum(widths)) for width in widths]


def _add_table(document: Any, table: Table) -> None:
    lines = [Line(tuple(table.headings)), *table.iter_lines()]
    grid = document.add_table(0, len(table.columns))
    grid.autofit = False
    for column, width in zip(grid.columns, _compute_widths(table, lines[1:]), strict=True):
        column.width = width
    for index, line in enumerate(lines):
        row = grid.add_row()
        cells = row.cells
        if line.is_heading and len(cells) > 1:
            cells = [cells[0].merge(cells[-1])]
        for column, cell, text in zip(table.columns, cells, line.texts, strict=False):
            paragraph = cell.paragraphs[0]
            text_style = _INDENTED if line.is_indented and cell is cells[0] else _TEXT
            # Assigning a style by name searches every style, which is most of the time for a large table.
            paragraph._p.style = _GROUP if line.is_heading else text_style if column.is_text else _NUMBER
            paragraph.add_run(_clean_text(text))
            paragraph.paragraph_format.keep_with_next = line.is_heading or len(lines) <= _MAX_UNBROKEN_LINE_COUNT
            if index == 0:
                _add_borders(cell, "top", "bottom")
                cell.vertical_alignment = WD_CELL_VERTICAL_ALIGNMENT.BOTTOM
            elif index == len(lines) - 1:
                _add_borders(cell, "bottom")
        if index == 0:
            row._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))


def _add_borders(cell: Any, *edges: str) -> None:
    """Draw a rule on each of the cell's `edges`. python-docx has no call for this."""
    borders = OxmlElement("w:tcBorders")
    borders.extend(OxmlElement(f"w:{edge}", {qn("w:val"): "single", qn("w:sz"): "6"}) for edge in edges)
    cell._tc.get_or_add_tcPr().append(borders)
