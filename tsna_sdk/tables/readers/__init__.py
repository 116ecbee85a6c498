"""Opens a file of any supported format as sheets of rows."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

lazy import xlrd

from tsna_sdk.model.errors import TableError, TsnaError
from tsna_sdk.tables.readers import excel, limits, ods, statistical, text
from tsna_sdk.tables.readers.sheet import NumberedRows, Sheet

Reader = Callable[[Path, ExitStack], list[Sheet]]

# Excel 2 to 4, and some exporters, write records with no container around them.
_BIFF_SIGNATURES = (b"\x09\x00\x04\x00", b"\x09\x02", b"\x09\x04", b"\x09\x08")


def _read_xls_by_content(path: Path, open_files: ExitStack) -> list[Sheet]:
    """Choose the reader by the file's signature, since many programs name any table .xls so that Excel opens it."""
    with path.open("rb") as stream:
        is_biff = stream.read(4).startswith(_BIFF_SIGNATURES)
    readers = {"xls": excel.read_xls, "xlsx": excel.read_xlsx, "ods": ods.read_ods}
    return readers.get("xls" if is_biff else xlrd.inspect_format(str(path)), text.read_file)(path, open_files)


_READERS: dict[str, Reader] = {
    ".csv": text.read_file,
    ".tsv": text.read_file,
    ".tab": text.read_file,
    ".txt": text.read_file,
    ".zip": text.read_archive,
    ".xlsx": excel.read_xlsx,
    ".xlsm": excel.read_xlsx,
    ".xls": _read_xls_by_content,
    ".ods": ods.read_ods,
    ".dta": statistical.read_file,
    ".sav": statistical.read_file,
    ".zsav": statistical.read_file,
}
ENDINGS = tuple(_READERS)
_UNSUPPORTED_FORMATS = {
    "an SPSS portable file": (".por",),
    "a SAS file": (".sas7bdat", ".xpt"),
    "an R data file": (".rds", ".rda", ".rdata"),
    "a binary Excel workbook": (".xlsb",),
    "an Apple Numbers file": (".numbers",),
    "a link to a Google sheet": (".gsheet",),
    "a Parquet or Arrow file": (".parquet", ".feather", ".arrow"),
    "a JSON file": (".json", ".jsonl", ".geojson"),
    "an XML file or a web page": (".xml", ".fods", ".html", ".htm"),
    "a document": (".pdf", ".doc", ".docx", ".odt", ".rtf"),
    "a database": (".mdb", ".accdb", ".dbf", ".db", ".sqlite", ".csdb"),
    "an EpiData file": (".rec", ".epx"),
    "a compressed file": (".gz", ".bz2", ".xz", ".7z", ".rar", ".tar"),
}


@contextmanager
def open_sheets(path: Path) -> Iterator[list[Sheet]]:
    """Yield a file's sheets, which can be read until the block ends. An unknown extension is read as text."""
    extension = path.suffix.lower()
    if not path.is_file():
        raise TableError(f"There is no file at {path}. Check the path.")
    for description, extensions in _UNSUPPORTED_FORMATS.items():
        if extension in extensions:
            raise TableError(
                f"{path.name} is {description}, which TSNA does not read. Save it as CSV, xlsx, dta or sav."
            )
    with ExitStack() as open_files:
        with _translate_errors(path):
            limits.check_limit(path.name, path.stat().st_size, limits.MAX_BYTES, "bytes")
            sheets = _READERS.get(extension, text.read_file)(path, open_files)
        limits.check_limit(path.name, len(sheets), limits.MAX_SHEETS, "sheets")
        head_counter = limits.HeadCounter(path.name)

        def iter_rows(sheet: Sheet, used_columns: Collection[int] | None) -> NumberedRows:
            with _translate_errors(path), closing(sheet.iter_rows(used_columns)) as rows:
                if used_columns is not None:
                    yield from rows
                for number, row in rows:
                    head_counter.add_row(row)
                    yield number, row

        def open_rows(sheet: Sheet, used_columns: Collection[int] | None) -> NumberedRows:
            # An unfinished generator would keep the file open, and Windows could not delete it.
            return open_files.enter_context(closing(iter_rows(sheet, used_columns)))

        yield [replace(sheet, iter_rows=partial(open_rows, sheet)) for sheet in sheets]


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except TsnaError:
        raise
    except MemoryError:
        raise TableError(f"{path.name} does not fit in memory. Split it, or delete unused columns.") from None
    except Exception as error:  # The libraries' exceptions have no common base class.
        cause = "a number has thousands of digits" if "set_int_max_str_digits" in str(error) else error
        raise TableError(f"Could not read {path.name} ({cause}). Check that it opens, or save it as CSV.") from error
