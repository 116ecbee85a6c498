"""Reads OpenDocument spreadsheets row by row. The libraries for them hold a full grid, or hide error cells."""

import zipfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, iterparse

from tsna_sdk.tables.readers import limits
from tsna_sdk.tables.readers.numeric import convert_workbook_number
from tsna_sdk.tables.readers.sheet import HEAD_ROWS, NumberedRows, Row, Sheet, UncachedFormula

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_CALC = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}"
_MAX_CONSECUTIVE_SPACES = 100
_MAX_REPEAT_DIGITS = 18


def read_ods(path: Path, open_files: ExitStack) -> list[Sheet]:
    """Return the sheets that have any content."""
    archive = open_files.enter_context(zipfile.ZipFile(path))
    limits.check_workbook_archive(path.name, archive)
    # All sheets are in one stream, so one pass collects their first rows and checks the limits.
    head_rows, head_counter = {}, limits.HeadCounter(path.name)
    for name, rows in groupby(_iter_all_rows(path.name, archive), itemgetter(0)):
        head_rows[name] = [(number, row) for _, number, row in islice(rows, HEAD_ROWS)]
        for _, row in head_rows[name]:
            head_counter.add_row(row)
        limits.check_limit(path.name, len(head_rows), limits.MAX_SHEETS, "sheets")

    def iter_rows(sheet_name: str, used_columns: Collection[int] | None) -> NumberedRows:
        if used_columns is None:
            yield from head_rows[sheet_name]
            return
        sheets = groupby(_iter_all_rows(path.name, archive), itemgetter(0))
        yield from ((number, row) for _, number, row in next(rows for name, rows in sheets if name == sheet_name))

    return [Sheet(name, partial(iter_rows, name)) for name in head_rows]


def _iter_all_rows(file_name: str, archive: zipfile.ZipFile) -> Iterator[tuple[str, int, Row]]:
    """Yield each nonempty row with its sheet's name and its number."""
    sheet_name, row_count, repeated_row_count, cell_count = "", 0, 0, 0
    with archive.open("content.xml") as content:
        for event, element in iterparse(content, ("start", "end")):
            if event == "start" and element.tag == f"{_TABLE}table":
                sheet_name, row_count = element.get(f"{_TABLE}name", ""), 0
            elif event == "end" and element.tag == f"{_TABLE}table-row":
                repeat_count = _parse_repeat_count(element.get(f"{_TABLE}number-rows-repeated"))
                if row := _parse_row(file_name, element):
                    repeated_row_count += repeat_count - 1
                    cell_count += repeat_count * len(row)
                    limits.check_limit(file_name, row_count + repeat_count, limits.MAX_WORKBOOK_ROWS, "rows in a sheet")
                    limits.check_limit(file_name, repeated_row_count, limits.MAX_REPEATED_ROWS, "repeated rows")
                    limits.check_limit(file_name, cell_count, limits.MAX_WORKBOOK_CELLS, "cells")
                    yield from ((sheet_name, row_count + offset, row) for offset in range(1, repeat_count + 1))
                row_count += repeat_count
                element.clear()


def _parse_repeat_count(attribute: str | None) -> int:
    """Return a count of at least 1. A truncated count is still over every limit."""
    return 1 if attribute is None else max(1, int(attribute[:_MAX_REPEAT_DIGITS]))


def _parse_row(file_name: str, row: Element) -> list[Any]:
    values: list[Any] = []
    column_count = 0
    for cell in row:
        repeat_count = _parse_repeat_count(cell.get(f"{_TABLE}number-columns-repeated"))
        if (value := _parse_cell(cell)) is not None:
            limits.check_limit(file_name, column_count + repeat_count, limits.MAX_COLUMNS, "columns")
            values += [None] * (column_count - len(values)) + [value] * repeat_count
        column_count += repeat_count
    return values


def _parse_cell(cell: Element) -> Any:
    value_type = "string" if cell.get(f"{_CALC}value-type") == "error" else cell.get(f"{_OFFICE}value-type")
    if value_type in ("float", "percentage", "currency"):
        return convert_workbook_number(float(cell.attrib[f"{_OFFICE}value"]), value_type == "percentage")
    if value_type == "boolean":
        return cell.get(f"{_OFFICE}boolean-value") == "true"
    if value_type == "date" and (date := cell.get(f"{_OFFICE}date-value", ""))[4:5] == "-" and date[:4] != "0000":
        return datetime.fromisoformat(date)
    paragraphs = cell.findall(f"{_TEXT}p")
    if not paragraphs and value_type is None and (formula := cell.get(f"{_TABLE}formula")):
        return UncachedFormula(formula)
    for spaces in cell.iter(f"{_TEXT}s"):
        spaces.text = " " * min(_parse_repeat_count(spaces.get(f"{_TEXT}c")), _MAX_CONSECUTIVE_SPACES)
    return "\n".join("".join(paragraph.itertext()) for paragraph in paragraphs) or cell.get(f"{_OFFICE}string-value")
