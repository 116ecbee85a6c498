"""Reads Excel workbooks row by row. An error cell is its text, such as #REF!, as in CSV."""

import re
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, suppress
from functools import cache, lru_cache, partial
from io import StringIO
from itertools import pairwise
from pathlib import Path
from typing import Any

lazy import openpyxl
lazy import xlrd

from tsna_sdk.tables.readers import limits
from tsna_sdk.tables.readers.numeric import convert_workbook_number
from tsna_sdk.tables.readers.sheet import NumberedRows, Sheet, UncachedFormula

# Unused columns beyond this many empty ones are not read, since openpyxl would pad every row up to them.
MAX_COLUMN_GAP = 500
# Quoted text, bracketed codes, and escaped or padding characters: a percent sign in these does not scale the value.
_FORMAT_LITERALS = re.compile(r'"[^"]*"|\[[^]]*]|[\\_*].')


@lru_cache(maxsize=256)
def _is_percent_format(number_format: str) -> bool:
    return "%" in _FORMAT_LITERALS.sub("", number_format)


def read_xlsx(path: Path, open_files: ExitStack) -> list[Sheet]:
    """Return the worksheets of an Office Open XML workbook."""

    @cache
    def load_workbook(data_only: bool) -> Any:
        stream = open_files.enter_context(path.open("rb"))
        workbook = openpyxl.load_workbook(stream, read_only=True, data_only=data_only, keep_links=False)
        return open_files.enter_context(closing(workbook))

    def iter_cell_rows(sheet_name: str, data_only: bool, width: int | None) -> Iterator[tuple[int, Any]]:
        worksheet = load_workbook(data_only)[sheet_name]
        # The declared dimensions may be wrong, or span a million empty rows.
        worksheet.reset_dimensions()
        cell_count = 0
        for number, row in enumerate(worksheet.iter_rows(max_col=width), 1):
            limits.check_limit(path.name, number, limits.MAX_WORKBOOK_ROWS, "rows in a sheet")
            if row:
                cell_count += len(row)
                limits.check_limit(path.name, len(row), limits.MAX_COLUMNS, "columns")
                limits.check_limit(path.name, cell_count, limits.MAX_WORKBOOK_CELLS, "cells")
                yield number, row

    with zipfile.ZipFile(path) as archive:
        limits.check_workbook_archive(path.name, archive)
    # openpyxl warns of each unsupported feature, and of each out-of-range date, which it returns as an error cell.
    open_files.enter_context(warnings.catch_warnings(action="ignore", category=UserWarning))
    return [
        Sheet(worksheet.title, _XlsxRows(partial(iter_cell_rows, worksheet.title)).iter_rows, worksheet.max_row or 0)
        for worksheet in load_workbook(True).worksheets
    ]


class _XlsxRows:
    """Reads a worksheet's values. `iter_cell_rows` takes `data_only` and the number of columns, or None for all."""

    def __init__(self, iter_cell_rows: Callable[[bool, int | None], Iterator[tuple[int, Any]]]) -> None:
        self._iter_cell_rows = iter_cell_rows
        self._head_columns: set[int] = set()

    def iter_rows(self, used_columns: Collection[int] | None) -> NumberedRows:
        """Implement `Sheet.iter_rows`."""
        width = None if used_columns is None else self._find_table_width(used_columns)
        # A formula with no cached value looks blank. The sheet's formulas are parsed only once a cell could be one.
        get_formula_rows = cache(lambda: self._iter_cell_rows(False, width))
        for number, row in self._iter_cell_rows(True, width):
            values = [cell.value for cell in row]
            if used_columns is None:
                self._head_columns.update(index for index, value in enumerate(values) if value is not None)
            formula_row = None
            for index in used_columns or ():
                if index >= len(row):
                    continue
                if type(values[index]) in (int, float):
                    values[index] = convert_workbook_number(values[index], _has_percent_format(row[index]))
                elif _is_stored_blank(row[index]):
                    formula_row = formula_row or next(cells for other, cells in get_formula_rows() if other == number)
                    if (cell := formula_row[index]).data_type == "f":
                        values[index] = UncachedFormula(cell.value if isinstance(cell.value, str) else "=...")
            yield number, values

    def _find_table_width(self, used_columns: Collection[int]) -> int | None:
        """Return the number of columns before a wide gap in the first rows, if no used column lies beyond it."""
        last_used = max(used_columns, default=0)
        columns = [last_used, *sorted(index for index in self._head_columns if index > last_used)]
        return next((left + 1 for left, right in pairwise(columns) if right - left > MAX_COLUMN_GAP), None)


def _has_percent_format(cell: Any) -> bool:
    try:
        return bool(cell.has_style) and _is_percent_format(cell.number_format or "")
    except IndexError:  # Some exporters refer to styles that they do not define.
        return False


def _is_stored_blank(cell: Any) -> bool:
    # A cell that is absent from the file has no `row`, and a formula that returned empty text has the type "str".
    return cell.value is None and cell.data_type == "n" and hasattr(cell, "row")


def read_xls(path: Path, open_files: ExitStack) -> list[Sheet]:
    """Return the worksheets of a binary Excel workbook."""
    workbook = xlrd.open_workbook(
        file_contents=path.read_bytes(), on_demand=True, ragged_rows=True, formatting_info=True, logfile=StringIO()
    )
    percent_formats = {key for key, entry in workbook.format_map.items() if _is_percent_format(entry.format_str or "")}
    percent_styles = {index for index, style in enumerate(workbook.xf_list) if style.format_key in percent_formats}

    def convert_cell(cell: Any, is_used: bool) -> Any:
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code.get(cell.value, "#N/A")
        if cell.ctype == xlrd.XL_CELL_DATE:
            with suppress(OverflowError, ValueError):
                return xlrd.xldate_as_datetime(cell.value, workbook.datemode)
            return "#VALUE!"
        if cell.ctype == xlrd.XL_CELL_NUMBER and is_used:
            return convert_workbook_number(cell.value, cell.xf_index in percent_styles)
        return cell.value

    def iter_rows(sheet_name: str, used_columns: Collection[int] | None) -> NumberedRows:
        for number, row in enumerate(workbook.sheet_by_name(sheet_name).get_rows(), 1):
            yield number, [convert_cell(cell, used_columns is not None) for cell in row]

    return [Sheet(name, partial(iter_rows, name)) for name in workbook.sheet_names()]
