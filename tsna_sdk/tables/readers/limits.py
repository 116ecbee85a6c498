"""Limits on a table's size, checked before the data can exhaust memory."""

import re
import zipfile
from collections.abc import Iterator
from typing import IO

from tsna_sdk.model.errors import TableError
from tsna_sdk.tables.readers.sheet import Row

MAX_BYTES = 2 * 1024**3
MAX_ROWS = 10_000_000
# Stata's limit, which is twice Excel's.
MAX_COLUMNS = 32_767
MAX_SHEETS = 1_000
MAX_LINE_BYTES = 5_000_000
# The limit of both Excel and LibreOffice.
MAX_WORKBOOK_ROWS = 1_048_576
# About as many as MAX_BYTES of XML can hold without repeat counts or skipped columns.
MAX_WORKBOOK_CELLS = 100_000_000
MAX_WORKBOOK_ROW_BYTES = 5_000_000
MAX_REPEATED_ROWS = 100_000
# The first rows of all sheets are in memory together.
MAX_HEAD_CELLS = 2_000_000
MAX_HEAD_CHARACTERS = 30_000_000
# Real tables compress by a factor of 5 to 100. The ratio of a small member does no harm.
MAX_COMPRESSION_RATIO = 300
MAX_UNCHECKED_MEMBER_BYTES = 4_000_000

_CHUNK_BYTES = 500_000
# Parts of the tags of rows and shared strings, and of the other elements that a valid workbook can have many of.
_XML_RECORD_MARKERS = (
    b"row ",
    b"row>",
    b"si>",
    b"xf ",
    b"Style ",
    b"style>",
    b"Formatting",
    b"mergeCell",
    b"hyperlink",
    b"definedName",
)
_PARSED_WORKBOOK_MEMBERS = re.compile(
    r"(?i)(content|\[Content_Types]|docProps/\w+|xl/(sharedStrings|styles|workbook|(worksheets|theme)/[^/]+))\.xml"
)


def check_limit(name: str, count: int, limit: int, unit: str) -> None:
    """Raise TableError if the table `name` has more than `limit` of `unit`."""
    if count > limit:
        raise TableError(
            f"{name} is over the limit of {limit:,} {unit}. Check that it is the right file, and split it or delete "
            "unused rows and columns."
        )


def iter_chunks(name: str, stream: IO[bytes], terminators: tuple[bytes, ...], limit: int, unit: str) -> Iterator[bytes]:
    """Yield the stream's chunks, and raise TableError once more than `limit` bytes pass without a terminator."""
    record_bytes = 0
    # Ending at a line break, a chunk does not split a UTF-8 character.
    while chunk := stream.read(_CHUNK_BYTES) + stream.readline(_CHUNK_BYTES):
        first_index = min((index for marker in terminators if (index := chunk.find(marker)) >= 0), default=len(chunk))
        record_bytes += first_index
        check_limit(name, record_bytes, limit, unit)
        if first_index < len(chunk):
            record_bytes = len(chunk) - 1 - max(map(chunk.rfind, terminators))
        yield chunk


def check_uncompressed_size(name: str, archive: zipfile.ZipFile) -> None:
    check_limit(name, sum(member.file_size for member in archive.infolist()), MAX_BYTES, "bytes when uncompressed")


def check_compression_ratio(name: str, member: zipfile.ZipInfo) -> None:
    if member.file_size > max(MAX_UNCHECKED_MEMBER_BYTES, MAX_COMPRESSION_RATIO * member.compress_size):
        raise TableError(
            f"{name} expands from {member.compress_size:,} to {member.file_size:,} bytes, which is over the limit of "
            f"{MAX_COMPRESSION_RATIO} to 1. Check that it is the right file, and save the table as uncompressed CSV."
        )


def check_workbook_archive(name: str, archive: zipfile.ZipFile) -> None:
    """Check the XML of an xlsx or ods file. Its parser holds a whole row or shared string in memory."""
    check_uncompressed_size(name, archive)
    for member in archive.infolist():
        if _PARSED_WORKBOOK_MEMBERS.fullmatch(member.filename):
            check_compression_ratio(name, member)
            with archive.open(member) as stream:
                for _ in iter_chunks(name, stream, _XML_RECORD_MARKERS, MAX_WORKBOOK_ROW_BYTES, "bytes in a row"):
                    pass


class HeadCounter:
    """Limits the total size of the rows from which the sheets' layouts are inferred."""

    def __init__(self, file_name: str) -> None:
        self._file_name = file_name
        self._cell_count = self._character_count = 0

    def add_row(self, row: Row) -> None:
        if row.count(None) + row.count("") == len(row):
            return
        self._cell_count += len(row)
        self._character_count += sum(len(cell) for cell in filter(None, row) if isinstance(cell, str))
        scope = "in the first rows of its sheets"
        check_limit(self._file_name, self._cell_count, MAX_HEAD_CELLS, f"cells {scope}")
        check_limit(self._file_name, self._character_count, MAX_HEAD_CHARACTERS, f"characters {scope}")
