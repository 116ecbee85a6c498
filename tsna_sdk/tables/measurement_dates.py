"""The dates of measurements in tables: the columns that an import reads, and those that an export writes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from itertools import batched

from tsna_sdk.application.reader import TrialReader
from tsna_sdk.model.design import Design, get_logged_name
from tsna_sdk.model.errors import InvalidInput, TableError
from tsna_sdk.model.formatting import format_list, quote_text
from tsna_sdk.model.ids import get_member_key, match_key
from tsna_sdk.model.job_results import Problem
from tsna_sdk.model.remedies import suggest_options
from tsna_sdk.model.subjects import INACTIVE_STATES, Reading
from tsna_sdk.model.value_dates import ValueDates, check_measurement_date, is_future_time, update_value_dates
from tsna_sdk.model.visits import parse_date
from tsna_sdk.tables.cells import is_blank
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.options import ColumnMapping
from tsna_sdk.tables.parsing.dates import map_text_dates

_EVENTS_PER_QUERY = 2_000

type DateCells = dict[str | None, dict[int, object]]
"""By an outcome's logged name, the nonblank cells of its date column by row number."""


def read_date_cells(table: Table, design: Design, mapping: ColumnMapping, readings: Sequence[Reading]) -> DateCells:
    """Read one date column for all outcomes or, by outcome, the column of that outcome's whole visit."""
    if not mapping:
        return {}
    if isinstance(mapping, Mapping):
        named = {design.outcome_named(name): column for name, column in mapping.items()}
        by_visit = {outcome.due_days: column for outcome, column in named.items()}
        by_visit.pop(None, None)
        columns = {outcome: named.get(outcome, by_visit.get(outcome.due_days)) for outcome in design.outcomes}
    else:
        _check_one_visit_per_row(design, readings)
        columns = dict.fromkeys(design.outcomes, mapping)
    indexes = {outcome: table.find_column(column) for outcome, column in columns.items() if column}
    cells: dict[int, dict[int, object]] = {index: {} for index in indexes.values()}
    for number, row in table.iter_rows(cells.keys()) if cells else ():
        for index, column_cells in cells.items():
            if not is_blank(row[index]):
                column_cells[number] = row[index]
    for column_cells in cells.values():
        text_dates = map_text_dates(set(column_cells.values()))
        column_cells |= {number: text_dates[cell] for number, cell in column_cells.items() if cell in text_dates}
    return {get_logged_name(design, outcome): cells[index] for outcome, index in indexes.items()}


def _check_one_visit_per_row(design: Design, readings: Sequence[Reading]) -> None:
    due_days = {get_logged_name(design, outcome): outcome.due_days for outcome in design.outcomes}
    due_days_by_row: dict[int | None, object] = {}
    for reading in readings:
        days = None if reading.value is None else due_days[reading.outcome]
        if days is not None and due_days_by_row.setdefault(reading.row, days) != days:
            raise TableError(
                f"Row {reading.row} has values of several visits, so one column cannot date them all. Name a column "
                "for one outcome of each visit, as in ",
                suggest_options(date={reading.outcome or design.primary.name: "COLUMN"}),
                ".",
            )


def parse_dates(
    reader: TrialReader, readings: Sequence[Reading], cells: DateCells
) -> tuple[dict[Reading, date], dict[Reading, Problem]]:
    """Return the date of each reading that has a value and a valid date, and a problem for each invalid date."""
    dated = [
        reading for reading in readings if reading.value is not None and reading.row in cells.get(reading.outcome, ())
    ]
    subjects = dict(reader.find_subjects(list({match_key(reading.subject) for reading in dated})))
    dates, problems, now = {}, {}, datetime.now(UTC)
    for reading in dated:
        if (subject := subjects.get(match_key(reading.subject))) and subject.state not in INACTIVE_STATES:
            try:
                day = parse_date(cells[reading.outcome][reading.row or 0])
                check_measurement_date(day, subject, now)
                dates[reading] = day
            except InvalidInput as error:
                message = f"{quote_text(reading.subject)}: {error}"
                problems[reading] = Problem((reading.row or 0,), reading.subject, message)
    return dates, problems


def describe_future_times(reader: TrialReader, readings: Sequence[Reading]) -> list[str]:
    """Return a note that names the subjects whose times to event in `readings` exceed their days since allocation."""
    days_by_key: dict[str, float] = {}
    for reading in readings:
        key = match_key(reading.subject)
        days_by_key[key] = max(days_by_key.get(key, 0), abs(reading.value or 0))
    now, subjects = datetime.now(UTC), reader.find_subjects(list(days_by_key))
    if subject_ids := [row.subject for key, row in subjects if is_future_time(days_by_key[key], row, now)]:
        return [f"Check the times that exceed the days since allocation: {format_list(subject_ids)}."]
    return []


def read_value_dates(reader: TrialReader) -> dict[int, ValueDates]:
    """Return the dates of each subject's values, by its position."""
    dates: dict[int, ValueDates] = defaultdict(dict)
    for events in batched(
        reader.iter_events(["outcome_recorded", "measurement_dated"]), _EVENTS_PER_QUERY, strict=False
    ):
        positions = reader.get_logged_positions([event.subject_id or "" for event in events])
        for position, event in zip(positions, events, strict=True):
            update_value_dates(dates[position], reader.design, event)
    return dates


class DateColumns:
    """An export's dates of measurement, for the outcomes that have due days."""

    def __init__(self, reader: TrialReader) -> None:
        self._dates, outcomes = read_value_dates(reader), reader.design.outcomes
        self._names = {index: outcome.name for index, outcome in enumerate(outcomes) if outcome.due_days is not None}

    def format_cells(self, position: int, member: str | None, values: Sequence[float | None]) -> list[str | None]:
        """Return a cell for each column, given the row's value of every outcome. It is blank if no date was given."""
        dates, member_key = self._dates[position], get_member_key(member)
        days = (
            None if values[index] is None else dates[member_key, name].measured_on
            for index, name in self._names.items()
        )
        return [day.isoformat() if day else None for day in days]
