"""Reads a roster's rows, and merges those of one REDCap record."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tsna_sdk.experiment import Experiment
from tsna_sdk.model.errors import TableError
from tsna_sdk.model.formatting import quote_text
from tsna_sdk.model.ids import get_member_key, match_key
from tsna_sdk.model.job_results import Progress
from tsna_sdk.model.record_list import RecordList
from tsna_sdk.model.remedies import Message, suggest_options
from tsna_sdk.tables.cells import describe_cell_error, expand_round_number, is_blank, is_rounded_id
from tsna_sdk.tables.commands.areas import AreaCheck
from tsna_sdk.tables.commands.consistency import ArmCheck
from tsna_sdk.tables.layout.records import RecordLayout
from tsna_sdk.tables.layout.rows import select_rows
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.mapping.id_columns import find_subject
from tsna_sdk.tables.mapping.roles import RosterColumns
from tsna_sdk.tables.names import format_cell
from tsna_sdk.tables.options import RowFilter
from tsna_sdk.tables.parsing.checkboxes import AnswerReader
from tsna_sdk.tables.parsing.codes import CodeResolver
from tsna_sdk.tables.parsing.identifiers import IdReader, StratumReader, read_member_id
from tsna_sdk.tables.parsing.numbers import normalize_code
from tsna_sdk.tables.readers.sheet import Row


class RosterRow(NamedTuple):
    """The unvalidated fields of one subject or member."""

    number: int
    subject: str
    error_message: str | None
    stratum: str | None
    baseline_cells: Sequence[Any]
    member: str | None
    merged_numbers: tuple[int, ...] = ()
    """The numbers of the record's later rows."""

    @property
    def key(self) -> str:
        return f"{match_key(self.subject)}\n{get_member_key(self.member)}"


def read_roster_rows(
    trial: Experiment,
    table: Table,
    columns: RosterColumns,
    where: RowFilter | None,
    resolver: CodeResolver,
    arms: ArmCheck,
    progress: Progress | None,
) -> RecordList[RosterRow]:
    """Read each accepted row or, where a record has several rows, each record. Pass each row to `arms`."""
    answer_readers = [AnswerReader(table, index, resolver.get_codes(index)) for index in columns.baselines.values()]
    id_reader, stratum_reader = IdReader(table, columns.ids, trial), StratumReader(table, columns.strata, trial.design)
    areas = AreaCheck(table, columns.ids, columns.strata, resolver.get_codes(None)) if trial.design.clustered else None
    merger = _RecordMerger(table, columns)
    identifier_columns = [*columns.ids, *columns.strata, *(columns.members or ())]
    consumers = *answer_readers, areas, arms, merger.layout
    used_columns = set(identifier_columns).union(*(consumer.columns_used for consumer in consumers if consumer))
    roster_rows = RecordList(RosterRow, integer_field="number")
    last_row: Row = ()
    rejected_count = 0
    for number, row, is_accepted in select_rows(table, used_columns, where, progress, identifier_columns):
        if not is_accepted:
            rejected_count += 1
            continue
        subject, last_row = id_reader.read(row), row
        expanded_id = expand_round_number(subject)
        if expanded_id and not is_rounded_id(subject) and not find_subject(trial, subject):
            subject = expanded_id
        arms.add_row(subject, row)
        if areas:
            areas.add_row(number, subject, row)
        error_message = None
        for index in identifier_columns:
            error_message = error_message or describe_cell_error(row[index])
        stratum = stratum_reader.read(row) if columns.strata else None
        member = read_member_id(row, columns.members, table.sheet) if columns.members else None
        baseline_cells = [answer_reader.read_cell(row) for answer_reader in answer_readers] or ()
        roster_row = RosterRow(number, subject, error_message, stratum, baseline_cells, member)
        if not (merger.layout.columns_used and merger.merge_row(roster_row, row, roster_rows)):
            roster_rows.append(roster_row)
    _check_not_empty(roster_rows, rejected_count, table, columns)
    if areas:
        areas.check()
    if is_footnote(last_row, roster_rows.get_column("number"), roster_rows.get_column("subject")):
        table.notes.append(f"Skipped row {roster_rows.pop().number}, a footnote.")
    for answer_reader in answer_readers:
        answer_reader.add_note()
    return roster_rows


def _check_not_empty(rows: Sequence[RosterRow], rejected_count: int, table: Table, columns: RosterColumns) -> None:
    """Raise, naming the cause, unless some row has an id."""
    if rejected_count and not rows:
        raise TableError(
            f"Nobody was allocated: all {rejected_count:,} of the roster's rows are rejected submissions, or preview, "
            "test or spam responses. Export it again once it has real ones."
        )
    if not rows:
        raise TableError("The roster has a header but no subjects. Check that it is the right file.")
    if not any(row.subject or row.error_message for row in rows):
        other_columns = (index for index in range(len(table.columns)) if index not in columns.ids)
        raise TableError(
            f"No row has an id in {table.format_headings(columns.ids)}. Name the column that holds the ids with ",
            suggest_options(id=...),
            f": {table.format_headings(other_columns)}.",
        )


def is_footnote(last_row: Row, row_numbers: Sequence[int], subject_ids: Sequence[str]) -> bool:
    """Return whether the last row follows a gap, and is a single cell with more words than any earlier id."""
    texts = [text for text in map(format_cell, last_row) if text]
    follows_gap = len(row_numbers) > 1 and row_numbers[-1] > row_numbers[-2] + 1
    if not follows_gap or len(texts) != 1:
        return False
    return texts[0].count(" ") > 1 + max(subject_id.count(" ") for subject_id in subject_ids[:-1])


class _RecordMerger:
    """Merges the rows that one REDCap record has for different events and repeat instances."""

    def __init__(self, table: Table, columns: RosterColumns) -> None:
        self.layout = RecordLayout(table)
        self._field_names = [
            table.format_headings(columns.strata),
            *(table.format_headings([index]) for index in columns.baselines.values()),
        ]
        # By record: the index of its merged row, and the event and instance keys of its rows.
        self._records: dict[tuple[str, str], tuple[int, set[tuple[str, ...]]]] = {}

    def merge_row(self, roster_row: RosterRow, row: Row, roster_rows: RecordList[RosterRow]) -> bool:
        """Merge `roster_row` into its record's element of `roster_rows`. On False, the caller must append it."""
        record_key, row_key = (self.layout.get_record_id(row), roster_row.key), self.layout.get_row_key(row)
        index, row_keys = self._records.setdefault(record_key, (len(roster_rows), set()))
        is_separate_row = not row_keys or row_key in row_keys
        row_keys.add(row_key)
        if is_separate_row:
            return False
        first = roster_rows[index]
        error_message, merged_cells = first.error_message or roster_row.error_message, []
        old_cells, new_cells = (first.stratum, *first.baseline_cells), (roster_row.stratum, *roster_row.baseline_cells)
        for name, old, new in zip(self._field_names, old_cells, new_cells, strict=True):
            merged_cells.append(new if is_blank(old) and format_cell(new) else old)
            if not is_blank(old) and not is_blank(new) and normalize_code(old) != normalize_code(new):
                error_message = error_message or Message(
                    f"The rows of {quote_text(roster_row.subject)} disagree on {name}: {quote_text(format_cell(old))} "
                    f"and {quote_text(format_cell(new))}. Select one event or instance with ",
                    suggest_options(where=...),
                    ".",
                )
        roster_rows[index] = first._replace(
            error_message=error_message,
            stratum=merged_cells[0],
            baseline_cells=merged_cells[1:],
            merged_numbers=(*first.merged_numbers, roster_row.number),
        )
        return True
