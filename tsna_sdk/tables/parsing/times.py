"""Parses a time to event, which a table has in two columns: the days, and whether they ended in the event."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from tsna_sdk.model.censoring import Censored
from tsna_sdk.model.errors import TableError
from tsna_sdk.model.formatting import format_exact
from tsna_sdk.model.outliers import can_be_missing_code
from tsna_sdk.model.remedies import Message, suggest_options
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.parsing.checkboxes import AnswerReader
from tsna_sdk.tables.parsing.codes import ValueCodes
from tsna_sdk.tables.parsing.numbers import InvalidCell, ParsedCell, ParsedColumn
from tsna_sdk.tables.parsing.values import parse_column
from tsna_sdk.tables.readers.sheet import DeclaredMissing, Row

_MAX_TAIL_RATIO = 1.1
# CNSR is CDISC's name. Such a column has the opposite coding.
_CENSORING_HEADING = re.compile(r"(?!.*event).*(?:censor|cnsr|\bcens\b|alive|survived)", re.IGNORECASE)


class EventColumn(NamedTuple):
    position: int
    codes: ValueCodes


class TimeReader(AnswerReader):
    """Reads a row's time and event as one cell, which is a pair."""

    def __init__(self, table: Table, index: int, event_index: int, codes: ValueCodes) -> None:
        super().__init__(table, index, codes)
        self._event_index = event_index
        self.columns_used.add(event_index)

    def read_cell(self, row: Row) -> tuple[Any, Any]:
        return super().read_cell(row), row[self._event_index]


def parse_times(
    cells: Iterable[Any], codes: ValueCodes, table: Table, index: int, event_column: EventColumn
) -> ParsedColumn:
    """Parse each distinct pair of cells as `parse_column` does one. A time with no event is `Censored`."""
    pairs = dict.fromkeys(cells)
    times = parse_column((time for time, _ in pairs), replace(codes, yes=None, no=None), table, index)
    times |= _confirm_long_times(times, table, index)
    events = _parse_events((event for _, event in pairs), table, event_column)
    heading = table.format_headings([event_column.position])
    return {(time, event): _combine_cells(times[time], events[event], heading) for time, event in pairs}


def _confirm_long_times(times: ParsedColumn, table: Table, index: int) -> ParsedColumn:
    """Accept a time such as 999 that looks like a code, if another is nearly as long. Times have a long right tail."""
    others = [time for time in times.values() if type(time) is float and not can_be_missing_code(time)]
    longest, labels = max(others, default=0.0), table.get_labels(index)
    return {
        cell: time.unconfirmed_value
        for cell, time in times.items()
        if isinstance(time, InvalidCell) and cell not in labels
        if 0 < (time.unconfirmed_value or 0) <= _MAX_TAIL_RATIO * longest
        if can_be_missing_code(time.unconfirmed_value or 0)
    }


def _parse_events(cells: Iterable[Any], table: Table, column: EventColumn) -> ParsedColumn:
    """Parse the events as yes or no. Raise if 1 might mean a censored time."""
    events = parse_column(cells, replace(column.codes, is_binary=True), table, column.position)
    heading = table.format_headings([column.position])
    if 2.0 in events.values():
        cause, coding = "contains a 2", suggest_options(yes=2, no=1)
    elif column.codes.yes is None and _CENSORING_HEADING.match(table.columns[column.position]):
        cause, coding = "is named for having no event", suggest_options(yes=0, no=1)
    else:
        return events
    raise TableError(
        f"{heading} {cause}, so 1 could mean an event or a censored time. Give the code for an event as yes, as in ",
        coding,
        ".",
    )


def _combine_cells(time: ParsedCell, event: ParsedCell, heading: str) -> ParsedCell:
    if isinstance(time, DeclaredMissing) or (isinstance(time, InvalidCell) and time.unconfirmed_value is None):
        return time
    if time is None:
        return InvalidCell(f"{heading} has an event, but the time is blank. Fill it in.") if event == 1 else None
    if isinstance(event, InvalidCell):
        advice = "To give its coding, use ", suggest_options(yes=..., no=...), "."
        return InvalidCell(Message(f"{heading}: ", event.message, " ", *advice))
    if event not in (0, 1):
        text = format_exact(event) if isinstance(event, float) else "no value"
        return InvalidCell(f"{heading} must be 1 for an event or 0 for a censored time, got {text}. Fill it in.")
    if event == 1:
        return time
    if isinstance(time, InvalidCell):
        return InvalidCell(time.message, Censored(time.unconfirmed_value or 0))
    # No follow-up yet is the same as a blank.
    return Censored(time) if time else None
