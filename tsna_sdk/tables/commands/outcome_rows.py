"""Reads an outcome table's rows, and identifies the subject and the member of each."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

from tsna_sdk.experiment import Experiment
from tsna_sdk.experiment.access import match_unnamed_members
from tsna_sdk.model.censoring import encode_time
from tsna_sdk.model.design import get_logged_name
from tsna_sdk.model.errors import InvalidInput
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.job_results import Problem, Progress
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.record_list import RecordList
from tsna_sdk.tables.cells import describe_cell_error, expand_round_number
from tsna_sdk.tables.commands.areas import AreaCheck
from tsna_sdk.tables.commands.consistency import ArmCheck
from tsna_sdk.tables.commands.members import MemberInference, SubmissionDeduplicator
from tsna_sdk.tables.layout.rows import select_rows
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.mapping.id_columns import find_subject
from tsna_sdk.tables.mapping.roles import OutcomeColumns
from tsna_sdk.tables.options import ImportOptions, list_column_names
from tsna_sdk.tables.parsing.checkboxes import AnswerReader
from tsna_sdk.tables.parsing.codes import ValueCodes
from tsna_sdk.tables.parsing.identifiers import IdReader, read_member_id
from tsna_sdk.tables.parsing.numbers import InvalidCell, ParsedCell, ParsedColumn
from tsna_sdk.tables.parsing.times import TimeReader
from tsna_sdk.tables.readers.numeric import RoundedFloat
from tsna_sdk.tables.readers.sheet import DeclaredMissing, Row, UncachedFormula

KEY_SEPARATOR = "\0"
_UNUSABLE_ID_TYPES = (UncachedFormula, RoundedFloat)


class RowId(NamedTuple):
    """The subject, and the member if any, that a row belongs to."""

    number: int
    subject: str
    member: str | None
    key_suffix: str | None
    """What follows the subject's part of `key`. None if the row lacks a required id."""

    @property
    def key(self) -> str:
        """Equal for rows of the same subject and member. Empty if the row lacks a required id."""
        return "" if self.key_suffix is None else match_key(self.subject) + self.key_suffix


class OutcomeRows:
    """The selected rows of an outcome table. `row_ids`, `is_accepted` and each of `cells` are parallel lists.

    Members are identified in the same way whether the trial is clustered or the options request their average.
    """

    def __init__(self, trial: Experiment, table: Table, columns: OutcomeColumns, options: ImportOptions) -> None:
        self._trial, self._table, self._columns, self._options = trial, table, columns, options
        self._id_reader = IdReader(table, columns.ids, trial)
        self.has_unnamed_members = trial.design.clustered and not columns.members
        self.member_columns = columns.members
        self.row_ids = RecordList(RowId, integer_field="number")
        self.is_accepted: list[bool] = []
        self.cells: dict[Outcome, list[Any]] = {outcome: [] for outcome in columns.outcomes}
        self.problems: list[Problem] = []

    def read_rows(
        self,
        codes_by_outcome: Mapping[Outcome, ValueCodes],
        areas: AreaCheck | None,
        arms: ArmCheck,
        progress: Progress | None,
    ) -> None:
        """Read the table once, and pass each accepted row to `areas` and `arms`."""
        table, columns, average = self._table, self._columns, self._options.average
        answer_readers = [
            TimeReader(table, index, columns.events[outcome], codes_by_outcome[outcome])
            if outcome in columns.events
            else AnswerReader(table, index, codes_by_outcome[outcome])
            for outcome, index in columns.outcomes.items()
        ]
        deduplicator = SubmissionDeduplicator(table) if average or self.has_unnamed_members else None
        inference = None
        if average and not list_column_names(self._options.member):
            inference = MemberInference(table, [*columns.ids, *columns.outcomes.values()])
        identifier_columns = [*columns.ids, *columns.members]
        consumers = *answer_readers, areas, arms, deduplicator, inference
        used_columns = set(identifier_columns).union(*(consumer.columns_used for consumer in consumers if consumer))
        targets = list(zip(self.cells.values(), answer_readers, strict=True))
        # Equal cells share one object, to save memory.
        interned_cells: dict[Any, Any] = {}
        selected_rows = select_rows(table, used_columns, self._options.where, progress, identifier_columns)
        for number, row, is_accepted in selected_rows:
            if not (row_id := self._identify_row(number, row)):
                continue
            if is_accepted:
                if deduplicator and deduplicator.is_duplicate(number, row):
                    continue
                arms.add_row(row_id.subject, row)
                if areas:
                    areas.add_row(number, row_id.subject, row)
                if inference:
                    inference.add_row(number, row_id.subject, row)
            self.row_ids.append(row_id)
            self.is_accepted.append(is_accepted)
            for cells, answer_reader in targets:
                cells.append(interned_cells.setdefault(cell := answer_reader.read_cell(row), cell))
        for answer_reader in answer_readers:
            answer_reader.add_note()
        if areas:
            areas.check()
        if inference:
            self.member_columns, members = inference.infer_members()
            for index, (number, subject, *_) in enumerate(self.row_ids):
                self.row_ids[index] = self._build_id(number, subject, members.get(number))

    @cached_property
    def may_share_key(self) -> list[bool]:
        """For each row, whether another's key has the same hash. Read it only after the member ids are assigned."""
        hashes = array("q", (hash(row_id.key) for row_id in self.row_ids))
        counts = Counter(hashes)
        return [counts[key_hash] > 1 for key_hash in hashes]

    def _identify_row(self, number: int, row: Row) -> RowId | None:
        """Return the row's ids. If one of them is an error cell, add a problem and return None."""
        columns = self._columns
        if unusable_cells := [row[index] for index in columns.ids if isinstance(row[index], _UNUSABLE_ID_TYPES)]:
            self.problems.append(Problem((number,), None, unusable_cells[0].error_message))
            return None
        subject = self._id_reader.read(row)
        if (expanded_id := expand_round_number(subject)) and not find_subject(self._trial, subject):
            subject = expanded_id
        if not columns.members:
            return self._build_id(number, subject, None)
        for index in columns.members:
            if message := describe_cell_error(row[index]):
                self.problems.append(Problem((number,), subject, message))
                return None
        return self._build_id(number, subject, read_member_id(row, columns.members, self._table.sheet))

    def _build_id(self, number: int, subject: str, member: str | None) -> RowId:
        """Compute the row's key. In an average, a row without a member id is a member by itself."""
        if not subject:
            key_suffix = None
        elif member:
            key_suffix = KEY_SEPARATOR + match_key(member)
        elif self._options.average:
            key_suffix = f"{KEY_SEPARATOR * 2}{number}"
        else:
            key_suffix = "" if member is None else None
        return RowId(number, subject, member, key_suffix)

    def assign_member_ids(self, parsed_columns: Sequence[ParsedColumn]) -> None:
        """Give a generated member id to each accepted row that has a value. The other rows lose their key."""
        row_ids, columns = list(self.row_ids), list(zip(self.cells.values(), parsed_columns, strict=True))
        indexes_by_cluster = defaultdict(list)
        values_by_index = {}
        for index in compress(range(len(row_ids)), self.is_accepted):
            parsed_row = [parsed_column[cells[index]] for cells, parsed_column in columns]
            if row_ids[index].key and any(parsed is not None for parsed in parsed_row):
                values_by_index[index] = tuple(map(_get_comparable_value, parsed_row))
                indexes_by_cluster[row_ids[index].key].append(index)
        self.row_ids = RecordList(RowId, (row_id._replace(key_suffix=None) for row_id in row_ids), "number")
        outcome_names = [get_logged_name(self._trial.design, outcome) for outcome in self.cells]
        clusters = [
            (row_ids[indexes[0]].subject, [values_by_index[index] for index in indexes])
            for indexes in indexes_by_cluster.values()
        ]
        results = match_unnamed_members(self._trial, outcome_names, clusters)
        for indexes, result in zip(indexes_by_cluster.values(), results, strict=True):
            if isinstance(result, InvalidInput):
                numbers = tuple(row_ids[index].number for index in indexes)
                self.problems.append(Problem(numbers, row_ids[indexes[0]].subject, result.message))
                for index in indexes:
                    self.is_accepted[index] = False
                continue
            for index, member in zip(indexes, result, strict=True):
                self.row_ids[index] = self._build_id(row_ids[index].number, row_ids[index].subject, member)


def _get_comparable_value(parsed: ParsedCell) -> float | str | None:
    """Return a cell's value in the form that `match_unnamed_members` compares with stored values."""
    if isinstance(parsed, InvalidCell):
        parsed = parsed.unconfirmed_value
    return "missing" if isinstance(parsed, DeclaredMissing) else parsed and encode_time(parsed)
