"""Builds one reading for each outcome of each subject or member in a table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, compress, islice

from tsna_sdk.application.reader import StoredValue, TrialReader
from tsna_sdk.experiment import Experiment
from tsna_sdk.experiment.access import query_trial
from tsna_sdk.model.censoring import encode_time
from tsna_sdk.model.design import Design, get_logged_name
from tsna_sdk.model.errors import InvalidInput, OutcomeConflict, TableError
from tsna_sdk.model.formatting import format_count, format_list, format_observation_label, quote_subject
from tsna_sdk.model.ids import clean_name, match_key, printable
from tsna_sdk.model.job_results import Problem, Progress
from tsna_sdk.model.outcome import Outcome
from tsna_sdk.model.record_list import RecordList
from tsna_sdk.model.remedies import Message, suggest_options
from tsna_sdk.model.subjects import Reading
from tsna_sdk.tables.commands.areas import AreaCheck
from tsna_sdk.tables.commands.consistency import ArmCheck
from tsna_sdk.tables.commands.members import average_members, describe_attrition
from tsna_sdk.tables.commands.outcome_rows import KEY_SEPARATOR, OutcomeRows, RowId
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.mapping.id_columns import NO_MEMBER_COLUMN
from tsna_sdk.tables.mapping.roles import OutcomeColumns
from tsna_sdk.tables.options import ImportOptions
from tsna_sdk.tables.parsing.codes import CodeResolver, ValueCodes
from tsna_sdk.tables.parsing.numbers import InvalidCell, ParsedCell, ParsedColumn
from tsna_sdk.tables.parsing.percentages import check_stored_scale
from tsna_sdk.tables.parsing.times import EventColumn, parse_times
from tsna_sdk.tables.parsing.values import parse_column
from tsna_sdk.tables.readers.sheet import DeclaredMissing

_STORED_SAMPLE_SIZE = 200


@dataclass
class TableReadings:
    """The readings of a table, and the rows that gave none."""

    by_outcome: dict[Outcome, RecordList[Reading]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Comparisons of the table with the trial's arms."""

    def join_readings(self) -> RecordList[Reading]:
        """Return the readings of every outcome."""
        if len(self.by_outcome) == 1:
            return next(iter(self.by_outcome.values()))
        readings = RecordList(Reading, integer_field="row")
        for outcome_readings in self.by_outcome.values():
            readings.extend(outcome_readings)
        return readings


def build_readings(
    trial: Experiment, table: Table, columns: OutcomeColumns, options: ImportOptions, progress: Progress | None
) -> TableReadings:
    """Read and parse the table's rows, and merge them into readings."""
    design, codes = trial.design, ValueCodes.from_options(options)
    columns_by_name = {outcome.name: index for outcome, index in columns.outcomes.items()}
    resolver = CodeResolver(codes, table, columns_by_name, [outcome.name for outcome in design.outcomes])
    codes_by_outcome = {
        outcome: _adapt_codes(resolver.get_codes(index), outcome, design) for outcome, index in columns.outcomes.items()
    }
    arms = ArmCheck(table, trial)
    areas = (
        AreaCheck(table, columns.ids, columns.outcomes.values(), codes) if design.clustered or options.average else None
    )
    rows = OutcomeRows(trial, table, columns, options)
    rows.read_rows(codes_by_outcome, areas, arms, progress)
    resolver.check_column_names(chain.from_iterable(rows.cells.values()))

    builder_class = _MeanBuilder if options.average else _ReadingBuilder
    builders = [
        builder_class(trial, table, rows, outcome, index, codes_by_outcome[outcome])
        for outcome, index in columns.outcomes.items()
    ]
    for builder in builders:
        if (event_index := columns.events.get(builder.outcome)) is not None:
            builder.event_column = EventColumn(event_index, resolver.get_codes(event_index))
    # Lazy unless members must be matched, so that only one parsed column is in memory.
    parsed_columns: Iterable[ParsedColumn] = (builder.parse_cells() for builder in builders)
    if rows.has_unnamed_members:
        parsed_columns = list(parsed_columns)
        rows.assign_member_ids(parsed_columns)
    result = TableReadings(problems=list(rows.problems))
    for builder, parsed_column in zip(builders, parsed_columns, strict=True):
        result.by_outcome[builder.outcome] = builder.build_readings(parsed_column)
        result.problems += builder.problems
    result.notes = [*builders[0].list_notes(), *arms.list_notes()]
    return result


def _adapt_codes(codes: ValueCodes, outcome: Outcome, design: Design) -> ValueCodes:
    """Return the codes for `outcome`. Among several outcomes, yes and no apply only to the binary ones."""
    if (design.other_outcomes or outcome.model.is_censorable) and not outcome.model.parses_yes_no:
        return replace(codes, yes=None, no=None)
    return replace(codes, is_binary=outcome.model.parses_yes_no)


class _ReadingBuilder:
    """Converts one outcome's cells to a reading for each subject or member. Invalid rows go to `problems`."""

    _is_averaged = False
    event_column: EventColumn | None = None
    """If it is set, each cell is a pair of a time and an event."""

    def __init__(
        self, trial: Experiment, table: Table, rows: OutcomeRows, outcome: Outcome, index: int, codes: ValueCodes
    ) -> None:
        self._trial, self._table, self._rows, self._index, self._codes = trial, table, rows, index, codes
        self.outcome = outcome
        self._cells = rows.cells[outcome]
        self._logged_name = get_logged_name(trial.design, outcome)
        self._is_clustered = trial.design.clustered
        self._blank_labels: list[str] = []
        self.problems: list[Problem] = []

    def parse_cells(self) -> ParsedColumn:
        """Parse the accepted rows' cells. Raise if a binary outcome may be coded as 1 and 2."""
        parsed_column = self._parse_column(compress(self._cells, self._rows.is_accepted), self._codes)
        if self.outcome.model.parses_yes_no and 2.0 in parsed_column.values():
            name = self.outcome.name if self._trial.design.other_outcomes else "The outcome"
            raise TableError(
                f"{name} is binary, but {self._table.format_headings([self._index])} contains a 2, so 1 could mean "
                "yes or no. Specify the coding, as in ",
                suggest_options(yes=1, no=2),
                ", or declare 2 with ",
                self._codes.suggest_missing("2"),
                ".",
            )
        return parsed_column

    def _parse_column(self, cells: Iterable[object], codes: ValueCodes) -> ParsedColumn:
        if self.event_column:
            return parse_times(cells, codes, self._table, self._index, self.event_column)
        return parse_column(cells, codes, self._table, self._index)

    def build_readings(self, parsed_column: ParsedColumn) -> RecordList[Reading]:
        """Return the readings of the accepted rows, and check the rejected rows against the stored values."""
        scale_errors = check_stored_scale(parsed_column, lambda: query_trial(self._trial, self._sample_stored_values))
        readings = RecordList(Reading, integer_field="row")
        readings_by_key = self._aggregate(*self._read_rows(parsed_column | scale_errors, readings))
        if not all(self._rows.is_accepted):
            self.problems += self._check_rejected_rows(readings_by_key)
        readings.extend(readings_by_key.values())
        return readings

    def list_notes(self) -> list[str]:
        """Name the subjects or members whose only row is blank, as distinct from those that have no row."""
        if not self._blank_labels:
            return []
        heading = self._table.format_headings([self._index])
        return [f"Recorded nothing where {heading} is blank or NA: {format_list(self._blank_labels)}."]

    def _read_rows(
        self, parsed_column: ParsedColumn, unique_readings: RecordList[Reading]
    ) -> tuple[dict[str, Reading], set[str]]:
        """Append the reading of each row that no other row affects to `unique_readings`.

        Return one reading for each other `RowId.key`, and the keys that have an invalid row or conflicting rows.
        """
        readings: dict[str, Reading] = {}
        duplicates: dict[str, list[Reading]] = {}
        invalid_keys = set()
        rows = zip(self._rows.row_ids, self._cells, self._rows.may_share_key, strict=True)
        for row_id, cell, may_share_key in compress(rows, self._rows.is_accepted):
            parsed = parsed_column[cell]
            if parsed is None and not (self._is_averaged and row_id.subject):
                if row_id.key_suffix is not None and not may_share_key:
                    self._blank_labels.append(format_observation_label(row_id.subject, row_id.member))
                continue
            try:
                reading = self._build_reading(row_id, parsed)
            except InvalidInput as error:
                prefix = f"{self._format_label(row_id.subject, row_id.member)}: " if row_id.key else ""
                self.problems.append(Problem((row_id.number,), row_id.subject or None, Message(prefix, error)))
                invalid_keys.add(row_id.key)
                continue
            if not (may_share_key or self._is_averaged):
                unique_readings.append(reading)
            elif (first := readings.setdefault(row_id.key, reading)) is not reading:
                duplicates.setdefault(row_id.key, [first]).append(reading)
        for key, same_key_readings in duplicates.items():
            try:
                readings[key] = self._merge_duplicates(same_key_readings)
            except OutcomeConflict as conflict:
                numbers = tuple(reading.row or 0 for reading in same_key_readings)
                self.problems.append(Problem(numbers, readings[key].subject, conflict.message))
                invalid_keys.add(key)
        return readings, invalid_keys

    def _aggregate(self, readings: dict[str, Reading], invalid_keys: set[str]) -> dict[str, Reading]:
        """Return the readings to record, by `_get_stored_key`."""
        for key in invalid_keys:
            readings.pop(key, None)
        return readings

    def _get_stored_key(self, row_key: str) -> str:
        """Return the key of the stored value that a row contributes to."""
        return row_key

    def _build_reading(self, row_id: RowId, parsed: ParsedCell) -> Reading:
        """Return a row's reading, or raise. A blank has neither a value nor a reason."""
        if row_id.key_suffix is None:
            raise InvalidInput(
                f"This row has an outcome but no {'member' if row_id.subject else 'id'}. Fill it in. A merged cell "
                "fills only its first row."
            )
        if isinstance(parsed, InvalidCell):
            # A value that is already stored needs no confirmation.
            unconfirmed = parsed.unconfirmed_value
            if unconfirmed is None or encode_time(unconfirmed) != self._get_stored_value(row_id).value:
                raise InvalidInput(parsed.message)
            parsed = parsed.unconfirmed_value
        value, reason, member = None, "", row_id.member
        if member and self._is_clustered:
            member = clean_name(member, "member")
        if isinstance(parsed, DeclaredMissing):
            reason = f"coded {printable(parsed.code)}"
        elif parsed is not None:
            value = self.outcome.check(parsed)
        return Reading(row_id.subject, value, reason, row_id.number, None, None, self._logged_name, member)

    def _merge_duplicates(self, readings: list[Reading]) -> Reading:
        """Return one of a subject's or member's `readings`. Raise if their values differ."""
        model = self.outcome.model
        if model.is_censorable:
            # The rows of repeated follow-ups agree if the last one extends the others.
            last = max(readings, key=lambda reading: (abs(reading.value or 0), reading.value or 0))
            readings = [reading for reading in readings if not model.extends(reading.value, last.value)]
        values = dict.fromkeys(model.format_value(reading.value) or "missing" for reading in readings)
        if len(values) == 1:
            return min(readings, key=lambda reading: reading.reason)
        first = readings[0]
        raise OutcomeConflict(
            f"{self._format_label(first.subject, first.member)} has {format_count(len(readings), 'row')} in conflict "
            f"({format_list(values, 5)}). Keep the right one or, ",
            self._describe_conflict_remedy(),
            ".",
        )

    def _describe_conflict_remedy(self) -> Message:
        if self._is_clustered:
            return Message(
                "if they are two members, add a column that distinguishes them to ", suggest_options(member=...)
            )
        return Message("if they are members of a cluster, use ", suggest_options(average=True))

    def _check_rejected_rows(self, readings: dict[str, Reading]) -> Iterator[Problem]:
        """Yield a problem for each stored value that was imported from a submission that is now rejected."""
        # The rejected cells are parsed among all cells, as they were before their rejection.
        parsed_column = self._parse_column(self._cells, replace(self._codes, shared=frozenset()))
        reported_keys = set()
        for row_id, cell, is_accepted in zip(self._rows.row_ids, self._cells, self._rows.is_accepted, strict=True):
            parsed, key = parsed_column[cell], self._get_stored_key(row_id.key)
            value = parsed.unconfirmed_value if isinstance(parsed, InvalidCell) else parsed
            if is_accepted or not isinstance(value, float) or not key or key in readings or key in reported_keys:
                continue
            stored = self._get_stored_value(row_id)
            if stored.imported_from and self._is_derived_from(stored.value, value):
                reported_keys.add(key)
                label = self._format_label(row_id.subject, row_id.member if self._is_clustered else None)
                message = f"{label} was imported from a submission that is now rejected. Mark it missing."
                yield Problem((row_id.number,), row_id.subject, message)

    def _is_derived_from(self, stored_value: float | None, row_value: float) -> bool:
        return stored_value == encode_time(row_value)

    def _get_stored_value(self, row_id: RowId) -> StoredValue:
        member = row_id.member if self._is_clustered else None
        return query_trial(
            self._trial, lambda reader: reader.get_stored_value(row_id.subject, self._logged_name, member)
        )

    def _sample_stored_values(self, reader: TrialReader) -> list[float]:
        """Return the outcome's first nonzero stored values."""
        values = (
            observation.value
            for _, observation in reader.iter_observations()
            if observation.outcome == self.outcome.name and observation.value
        )
        return list(islice(values, _STORED_SAMPLE_SIZE))

    def _format_label(self, subject: str, member: str | None) -> str:
        suffix = f" ({self.outcome.name})" if self._trial.design.other_outcomes else ""
        return quote_subject(subject, member or None) + suffix


class _MeanBuilder(_ReadingBuilder):
    """Builds each member's reading as for a clustered trial, and then averages them. A blank counts as lost."""

    _is_averaged = True
    _means: dict[str, Reading]

    def list_notes(self) -> list[str]:
        return query_trial(self._trial, lambda reader: list(describe_attrition(reader, self._means)))

    def _get_stored_key(self, row_key: str) -> str:
        subject_key, _, _ = row_key.partition(KEY_SEPARATOR)
        return subject_key

    def _aggregate(self, readings: dict[str, Reading], invalid_keys: set[str]) -> dict[str, Reading]:
        """Return each subject's mean, unless one of its rows is invalid or all are blank."""
        members_by_subject = defaultdict(list)
        for key, reading in readings.items():
            members_by_subject[self._get_stored_key(key)].append(reading)
        self._means = {key: average_members(members) for key, members in members_by_subject.items()}
        means = {key: mean for key, mean in self._means.items() if mean.value is not None or mean.reason}
        unidentified_keys = {match_key(problem.subject) for problem in self._rows.problems if problem.subject}
        return super()._aggregate(means, {*map(self._get_stored_key, invalid_keys), *unidentified_keys})

    def _merge_duplicates(self, readings: list[Reading]) -> Reading:
        """Merge a member's rows, ignoring those without a value."""
        observed = [reading for reading in readings if reading.value is not None]
        value = super()._merge_duplicates(observed).value if observed else None
        numbers = format_list((reading.row for reading in readings), 5)
        headings = self._table.format_headings(self._rows.member_columns)
        self._table.notes.append(f"Counted rows {numbers} once: by {headings}, they are one member.")
        return readings[0]._replace(value=value, reason=max(reading.reason for reading in readings))

    def _describe_conflict_remedy(self) -> Message:
        headings = self._table.format_headings(self._rows.member_columns)
        return Message(f"if {headings} does not identify members, use ", suggest_options(member=[NO_MEMBER_COLUMN]))

    def _is_derived_from(self, stored_value: float | None, row_value: float) -> bool:
        """Return True for any stored mean, since all of its subject's rows are rejected."""
        return stored_value is not None
