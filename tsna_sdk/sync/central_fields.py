"""Compares an ODK Central export, which has the columns of every form version, with the current form's fields."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice

from pydantic import BaseModel

from tsna_sdk.sync.downloads import ColumnChanges, Record
from tsna_sdk.tables.readers.sheet import Sheet

_METADATA_COLUMNS = {"SubmissionDate", "KEY", "PARENT_KEY", "SubmitterID", "SubmitterName", "AttachmentsPresent"}
_METADATA_COLUMNS |= {"AttachmentsExpected", "Status", "ReviewState", "DeviceID", "Edits", "FormVersion"}
_GEOPOINT_SUFFIXES = ("-Latitude", "-Longitude", "-Altitude", "-Accuracy")


class FormField(BaseModel):
    path: str
    type: str | None = None

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


def find_column_changes(sheet: Sheet, fields: Sequence[FormField]) -> ColumnChanges:
    """Find the retired columns of `sheet`, and those among them whose question moved to another group."""
    header, *first_rows = (row for _, row in islice(sheet.iter_rows(None), 2))
    first_record = dict(zip(header, first_rows[0], strict=False)) if first_rows else {}
    table_path = _find_repeat_path(sheet.name, first_record, fields) if "PARENT_KEY" in header else ""
    question_names = {} if table_path is None else _map_columns_to_names(table_path, fields)
    retired = [column for column in header if column not in question_names and column not in _METADATA_COLUMNS]
    candidates = {}
    for old_column in retired:
        new_columns = [
            column
            for column in header
            if column in question_names and f"-{old_column}".endswith(f"-{question_names[column]}")
        ]
        if len(new_columns) == 1:
            candidates[old_column] = new_columns[0]
    return ColumnChanges(retired, _filter_moved_columns(sheet, candidates) if candidates else {})


def _find_repeat_path(sheet_name: str, first_record: Record, fields: Sequence[FormField]) -> str | None:
    """Return the path of the repeat group that a sheet exports, or None if the form no longer has it."""
    # A sheet is named FORM-REPEAT, with a suffix such as ~2 if several repeat groups have had that name.
    base_name = re.sub(r"~\d+$", "", sheet_name)
    paths = [field.path for field in fields if field.type in ("repeat", None) and base_name.endswith(f"-{field.name}")]
    if base_name != sheet_name and "KEY" in first_record:
        # A row's key is the instance id and the path, as in uuid:1/farm/plot[2].
        key_path = "/" + re.sub(r"\[\d+\]", "", first_record["KEY"]).partition("/")[2]
        return key_path if key_path in paths else None
    return max(paths, key=lambda path: len(path.rpartition("/")[2]), default=None)


def _map_columns_to_names(table_path: str, fields: Sequence[FormField]) -> dict[str, str]:
    """Map each current column of the table at `table_path` to its name without the enclosing groups."""
    prefix = f"{table_path}/"
    descendants = [field for field in fields if field.path.startswith(prefix)]
    nested_prefixes = tuple(f"{field.path}/" for field in descendants if field.type == "repeat")
    group_paths = {field.path.rpartition("/")[0] for field in descendants}
    question_names = {}
    for field in descendants:
        if field.path in group_paths or field.path.startswith(nested_prefixes):
            continue
        column = field.path.removeprefix(prefix).replace("/", "-")
        for suffix in ("", *_GEOPOINT_SUFFIXES):
            question_names[column + suffix] = field.name + suffix
    return question_names


def _filter_moved_columns(sheet: Sheet, candidates: Mapping[str, str]) -> dict[str, str]:
    """Drop the `candidates` that are distinct questions: those answered with a namesake in one row or form version."""
    _, header = next(sheet.iter_rows(None))
    namesakes: dict[str, set[str]] = defaultdict(set)
    for old_column, new_column in candidates.items():
        namesakes[new_column] |= {old_column, new_column}
    columns = {*candidates, *namesakes}
    answered_by_version: dict[object, set[str]] = defaultdict(set)
    for row_number, row in islice(sheet.iter_rows(range(len(header))), 1, None):
        record = dict(zip(header, row, strict=False))
        version = record.get("FormVersion") or row_number
        answered_by_version[version].update(column for column in columns if record.get(column))
    ambiguous_columns = {
        new_column
        for new_column, group in namesakes.items()
        if any(len(group & answered) > 1 for answered in answered_by_version.values())
    }
    return {old: new for old, new in candidates.items() if new not in ambiguous_columns}
