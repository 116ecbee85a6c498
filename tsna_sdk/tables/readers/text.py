"""Reads delimited text, from a file or a zip archive."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO

lazy import chardet
lazy import xlrd

from tsna_sdk.model.errors import TableError
from tsna_sdk.tables.header import find_header_index
from tsna_sdk.tables.names import has_digit
from tsna_sdk.tables.readers import limits
from tsna_sdk.tables.readers.sheet import HEAD_ROWS, NumberedRows, Sheet

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
# In order of preference. Commas come last, since they also occur in names and numbers.
SEPARATORS = "\t;|,"
SAMPLE_CHARACTERS = 500_000
SAMPLE_LINES = 5
# Longer cells, such as a plot's GPS outline, are truncated, because csv.field_size_limit is process-wide.
MAX_CELL_LENGTH = 100_000
# Ends before the second non-ASCII run, so that a later invalid byte affects only its own cell. Data with a NUL, which
# is UTF-16 or binary, is sampled whole.
_ENCODING_SAMPLE = re.compile(rb"(?s).*\x00.*|[\x00-\x7f]*[\x80-\xff]*[\x00-\x7f]*")
# A UTF-8 character as Windows-1252 decodes it.
_MOJIBAKE = re.compile("[Â-ÅÎ-ÑÖ-Û][\xa1-\xbf€‚ƒ„†‡ˆ‰‹˜™›]|Ã[\xa0ŠŒŽšœžŸ‘-”•–—…]|[à-é][\xa1-\xbf€][\xa0-\xbf‘-›™œ]")
_MARKUP = re.compile(r"(?i)\s*(<(\?xml|!doctype|html|head|meta|style|table)\b|MIME-Version:)")


def read_file(path: Path, open_files: ExitStack) -> list[Sheet]:
    return [_read_sheet("", path.name, lambda: path.open("rb"))]


def read_archive(path: Path, open_files: ExitStack) -> list[Sheet]:
    """Return a sheet for each delimited text file in the archive, named by the file's stem."""
    archive = open_files.enter_context(zipfile.ZipFile(path))
    limits.check_uncompressed_size(path.name, archive)
    members = [member for member in archive.infolist() if _is_delimited_text(archive, member)]
    if not members:
        raise TableError(f"{path.name} holds no CSV or tab-separated file. Unpack it, and give the table itself.")
    limits.check_limit(path.name, len(members), limits.MAX_SHEETS, "tables")
    sheets = []
    for member in members:
        member_path = PurePosixPath(member.filename)
        sheets.append(_read_sheet(member_path.stem, member_path.name, partial(archive.open, member)))
        limits.check_compression_ratio(path.name, member)
    return sheets


def _is_delimited_text(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
    member_path = PurePosixPath(member.filename)
    if member_path.name.startswith(".") or member.is_dir():
        return False
    if member_path.suffix.lower() != ".xls":
        return member_path.suffix.lower() in (".csv", ".tsv", ".tab")
    with archive.open(member) as stream:
        start = stream.read(100)
    return not start.startswith((xlrd.XLS_SIGNATURE, xlrd.ZIP_SIGNATURE, b"<"))


def _read_sheet(name: str, file_name: str, open_stream: Callable[[], IO[bytes]]) -> Sheet:
    with open_stream() as stream:
        line_count, sample = _scan_lines(file_name, stream)
    detected = chardet.detect(sample, include_encodings=ENCODINGS, no_match_encoding="utf-8", max_bytes=len(sample) + 1)
    encoding = detected["encoding"]
    if encoding is None:
        raise TableError(f"{file_name} is not a table in text. Save it as CSV in UTF-8, or as xlsx.")

    def open_text() -> IO[str]:
        # An invalid byte becomes U+FFFD, which is rejected if its cell is used.
        return io.TextIOWrapper(open_stream(), encoding, errors="replace", newline="")

    with open_text() as text:
        start = text.read(SAMPLE_CHARACTERS)
    if _MARKUP.match(start):
        raise TableError(f"{file_name} is a web page or XML. Open it in a spreadsheet, and save it as CSV or xlsx.")
    separator = _sniff_separator(start)

    def iter_rows(used_columns: Collection[int] | None) -> NumberedRows:
        with open_text() as text:
            # In a file of mixed encodings, a garbled name must not pass for a different name.
            lines = map(partial(_MOJIBAKE.sub, "\ufffd"), text) if encoding == "Windows-1252" else text
            yield from _parse_rows(file_name, lines, separator)

    return Sheet(name, iter_rows, line_count, separator)


def _scan_lines(file_name: str, stream: IO[bytes]) -> tuple[int, bytes]:
    """Check the limits on lines. Return their count, and a sample with the first non-ASCII character, if any."""
    line_count, sample = 0, b""
    for chunk in limits.iter_chunks(file_name, stream, (b"\n", b"\r"), limits.MAX_LINE_BYTES, "bytes in a line"):
        line_count += chunk.count(b"\n") or chunk.count(b"\r")
        limits.check_limit(file_name, line_count, limits.MAX_ROWS, "rows")
        if not sample or (sample.isascii() and not chunk.isascii()):
            sample = chunk
    return line_count, next(_ENCODING_SAMPLE.finditer(sample))[0]


def _sniff_separator(start: str) -> str:
    """Sniff from the header on, since titles, quoted text and decimal commas mislead the sniffer."""
    unquoted = re.sub(r'"([^"]*)"|\'', lambda match: re.sub(r"[\W_]", " ", match[1] or ""), start)
    head = list(islice(((n, line) for n, line in enumerate(unquoted.splitlines()) if line.strip()), HEAD_ROWS))
    index = find_header_index([(n, [cell.strip() for cell in re.split(f"[{SEPARATORS}]", line)]) for n, line in head])
    lines = [line for _, line in head[index:][:SAMPLE_LINES]] or [""]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    try:
        return sniffer.sniff("\n".join(lines), SEPARATORS).delimiter
    except csv.Error:  # The rows differ in length, or there is only one column.
        return max(SEPARATORS, key=lambda separator: lines[0].count(separator) or (separator == ",") / 2)


def _parse_rows(file_name: str, lines: Iterable[str], separator: str) -> NumberedRows:
    reader = csv.reader(_truncate_long_cells(lines, separator), delimiter=separator, strict=True, skipinitialspace=True)
    try:
        previous_line_number = 0
        for number, row in enumerate(reader, 1):
            if len(row) > limits.MAX_COLUMNS:
                limits.check_limit(file_name, len(row), limits.MAX_COLUMNS, "columns")
            is_multiline = reader.line_num > previous_line_number + 1
            if is_multiline and any(_contains_following_rows(row, index, separator) for index in range(len(row))):
                raise csv.Error("a quotation mark swallows the next row")
            previous_line_number = reader.line_num
            yield number, row
    except csv.Error as error:
        raise TableError(
            f"{file_name} cannot be parsed at or before line {reader.line_num} ({error}). "
            "Look there for an unmatched quotation mark, or export it again."
        ) from error


def _contains_following_rows(row: list[str], index: int, separator: str) -> bool:
    """Whether the multiline cell at `index` is really the end of its own row and the rows that follow."""
    cell = row[index]
    first_line, *other_lines = cell.splitlines() or [""]
    if not other_lines or len(row) < 2:
        return False
    # A ditto mark opens a quoted cell that starts and ends at a cell boundary.
    if cell[0] in f"\r\n{separator}" and cell.endswith(separator):
        return True
    expected_counts = [len(row) - 1 - index, *[len(row) - 1] * (len(other_lines) - 1), index]
    continues_with_id = separator == "\t" or has_digit(other_lines[0].partition(separator)[0])
    return continues_with_id and [line.count(separator) for line in (first_line, *other_lines)] == expected_counts


def _truncate_long_cells(lines: Iterable[str], separator: str) -> Iterator[str]:
    cell_pattern = re.compile(f'"[^"]*"|[^"\r\n{re.escape(separator)}]+')

    def truncate_cell(match: re.Match[str]) -> str:
        return match[0] if len(match[0]) < MAX_CELL_LENGTH else f"{match[0][:100]}...{match[0][-1]}"

    def has_long_cell(line: str) -> bool:
        quoted_texts = line.split('"')[1::2]
        return max(map(len, [*line.split(separator), *quoted_texts])) + len('""') >= MAX_CELL_LENGTH

    for line in lines:
        yield cell_pattern.sub(truncate_cell, line) if len(line) >= MAX_CELL_LENGTH and has_long_cell(line) else line
