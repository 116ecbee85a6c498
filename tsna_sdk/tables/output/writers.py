"""Writes tables as CSV, xlsx or Stata files. Text is never written as a formula."""

import codecs
import csv
import shutil
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

lazy from xlsxwriter import Workbook
lazy from xlsxwriter.exceptions import FileCreateError

from tsna_sdk.filesystem.files import create_file
from tsna_sdk.model.errors import FileError, InvalidInput
from tsna_sdk.tables.cells import escape_formula
from tsna_sdk.tables.output.stata import StataMetadata, require_backend, write_dta

MAX_XLSX_ROWS = 1_048_576
COLUMN_WIDTH = 14
Rows = Iterable[Sequence[Any]]


def check_extension(target: Path, advice: str = "") -> None:
    """Raise unless the extension names a table format that the installed libraries write. `advice` ends the error."""
    if target.suffix.lower() not in (".csv", ".xlsx", ".dta"):
        raise InvalidInput(f"The file's name must end in .csv, .xlsx or .dta, got {target.name}.{advice}")
    if target.suffix.lower() == ".dta":
        require_backend()


def check_row_count(target: Path, row_count: int) -> None:
    """Raise if `target` is a workbook that cannot hold `row_count` rows and a header."""
    if target.suffix.lower() == ".xlsx" and row_count >= MAX_XLSX_ROWS:
        raise FileError(
            f"An xlsx file must have fewer than {MAX_XLSX_ROWS:,} data rows, got {row_count:,}. Export to a .csv file."
        )


def write_table(
    target: Path,
    header: Sequence[str],
    rows: Rows,
    overwrite: bool,
    private: bool = False,
    stata_metadata: StataMetadata | None = None,
) -> None:
    """Write the table atomically, in the format that the extension of `target` names."""
    with create_file(target, overwrite=overwrite, private=private) as temporary_path:
        if target.suffix.lower() == ".xlsx":
            _write_xlsx(temporary_path, target, chain([header], rows))
        elif target.suffix.lower() == ".dta":
            write_dta(temporary_path, header, rows, stata_metadata or StataMetadata())
        else:
            _write_csv(temporary_path, chain([header], rows))


def _write_csv(temporary_path: Path, rows: Rows) -> None:
    """Write UTF-8, with a byte order mark only if the text is not ASCII."""
    with temporary_path.open("w", encoding="utf-8", newline="") as text:
        csv.writer(text).writerows(
            [escape_formula(cell) if type(cell) is str else cell for cell in row] for row in rows
        )
    with temporary_path.open("rb") as data:
        is_ascii = all(chunk.isascii() for chunk in iter(partial(data.read, 1 << 20), b""))
    # Excel needs the mark to decode UTF-8, but some other programs read it as part of the first heading.
    if not is_ascii:
        with (
            temporary_path.rename(temporary_path.with_name("unmarked")).open("rb") as unmarked,
            temporary_path.open("wb") as marked,
        ):
            marked.write(codecs.BOM_UTF8)
            shutil.copyfileobj(unmarked, marked)


def _write_xlsx(temporary_path: Path, target: Path, rows: Rows) -> None:
    """Stream the rows to a workbook, with each cell typed as text or a number."""
    try:
        with Workbook(temporary_path, {"constant_memory": True, "tmpdir": temporary_path.parent}) as workbook:
            sheet = workbook.add_worksheet("subjects")
            sheet.freeze_panes(1, 0)
            for number, row in enumerate(rows):
                check_row_count(target, number)
                if number == 0:
                    sheet.set_column(0, len(row) - 1, COLUMN_WIDTH)
                for column, cell in enumerate(row):
                    if type(cell) is str and cell.startswith("<r>") and cell.endswith("</r>"):
                        # xlsxwriter would copy such a string into the XML unescaped, as its own rich text.
                        sheet.write_rich_string(number, column, cell[0], cell[1], cell[2:])
                    elif type(cell) is str:
                        sheet.write_string(number, column, cell)
                    elif cell is not None:
                        sheet.write_number(number, column, cell)
    except FileCreateError as error:
        raise error.args[0] from None
