"""A form's downloaded submissions, as tables that the importer can open."""

import csv
import io
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tsna_sdk.filesystem.temporary import create_temporary_directory
from tsna_sdk.model.errors import SyncError
from tsna_sdk.tables.readers import open_sheets
from tsna_sdk.tables.readers.sheet import Sheet

type Record = Mapping[str, Any]


class RecordTable(NamedTuple):
    columns: Sequence[str]
    records: Sequence[Record]


class ColumnChanges(NamedTuple):
    """How one sheet's columns differ from the current version of the form."""

    retired: Collection[str] = ()
    """The columns that new submissions no longer fill."""
    moved: Mapping[str, str] = {}
    """By retired column, the current column of the same question."""


@dataclass(frozen=True)
class Download:
    """The data of one link."""

    archive: bytes
    """A zip file with a CSV file for the submissions, and one for each repeat group."""
    is_empty: bool
    """Whether the server has no submissions at all."""
    changes: Mapping[str, ColumnChanges] = field(default_factory=dict)
    """By sheet name."""
    notes: Sequence[str] = ()
    is_event_empty: bool = False
    """Whether the server has submissions, but none in the event that the link selects."""


def create_archive(tables: Mapping[str, RecordTable]) -> bytes:
    """Write each table to a zip file as a CSV file named by its key."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for sheet_name, table in tables.items():
            text = io.StringIO(newline="")
            writer = csv.DictWriter(text, table.columns, extrasaction="ignore", quoting=csv.QUOTE_ALL)
            writer.writeheader()
            writer.writerows(table.records)
            archive.writestr(f"{sheet_name}.csv", text.getvalue().encode("utf-8-sig", "replace"))
    return buffer.getvalue()


def list_columns(records: Sequence[Record]) -> list[str]:
    """List the keys of `records` in order of first appearance."""
    return list(dict.fromkeys(column for record in records for column in record))


@contextmanager
def open_archive(archive: bytes) -> Iterator[list[Sheet]]:
    """Open a zip file's sheets with the importer's reader, which enforces the size limits."""
    with create_temporary_directory() as directory:
        path = Path(directory, "submissions.zip")
        try:
            path.write_bytes(archive)
        except OSError as error:
            raise SyncError(
                f"The download cannot be written to {directory} ({error.strerror}). Free some disk space."
            ) from None
        with open_sheets(path) as sheets:
            yield sheets
