"""Reads the dates on which a roster's subjects were given the arms that it records."""

import re
from collections.abc import Collection
from datetime import date

from tsna_sdk.model.design import Design
from tsna_sdk.model.errors import InvalidInput, TableError
from tsna_sdk.model.formatting import format_count, format_lines, format_list, quote_text
from tsna_sdk.model.ids import match_key
from tsna_sdk.model.remedies import suggest_options
from tsna_sdk.model.roster import Roster
from tsna_sdk.model.value_dates import parse_allocation_date
from tsna_sdk.tables.layout.table import Table
from tsna_sdk.tables.names import simplify_name
from tsna_sdk.tables.parsing.arms import has_value
from tsna_sdk.tables.parsing.codes import ValueCodes
from tsna_sdk.tables.parsing.dates import map_text_dates
from tsna_sdk.tables.readers.sheet import Row

_ALLOCATION = r"(rand|randomi[sz](ed|ation)|allocat(ed|ion)|assign(ed|ment))"
_DATE_HEADING = re.compile(rf"date(of)?{_ALLOCATION}|{_ALLOCATION}(date|on|at)")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class AllocationDateReader:
    """Collects the dates that `assigned_on` gives: a column's, one for everyone, or none if it is "".

    If it is None, the only column that is named like a date of allocation is read.
    """

    def __init__(self, table: Table, design: Design, assigned_on: str | date | None, codes: ValueCodes) -> None:
        self._table, self._codes = table, codes
        self._common_date: date | None = None
        self._cells_by_key: dict[str, set[object]] = {}
        self.columns: list[int] = []
        """The column of dates, if there is one."""
        if isinstance(assigned_on, date) or _ISO_DATE.fullmatch(str(assigned_on)):
            self._common_date = parse_allocation_date(assigned_on)
        elif assigned_on:
            self.columns = [table.find_column(assigned_on)]
        elif assigned_on is None:
            self.columns = _infer_date_columns(table, design)

    def add_row(self, subject_id: str, row: Row) -> None:
        for index in self.columns:
            if has_value(row[index], self._table.get_labels(index), self._codes):
                self._cells_by_key.setdefault(match_key(subject_id), set()).add(row[index])

    def parse_dates(self, roster: Roster, keys: Collection[str]) -> dict[str, date]:
        """Return the date of each of `keys` that has one. Raise TableError, naming each invalid date."""
        if not self.columns:
            return dict.fromkeys(keys, self._common_date) if self._common_date else {}
        text_dates = map_text_dates(set[object]().union(*self._cells_by_key.values()))
        dates, problems, undated_ids = {}, [], []
        for key in keys:
            subject_id, cells = roster.by_key[key].subject, self._cells_by_key.get(key, ())
            try:
                days = {parse_allocation_date(text_dates.get(cell, cell)) for cell in cells}
            except InvalidInput as error:
                problems.append(f"{quote_text(subject_id)}: {error}")
                continue
            if len(days) > 1:
                problems.append(
                    f"The rows of {quote_text(subject_id)} disagree: {format_list(sorted(map(str, days)))}."
                )
            elif days:
                dates[key] = days.pop()
            else:
                undated_ids.append(subject_id)
        heading = self._table.format_headings(self.columns)
        if problems:
            raise TableError(
                f"Nobody was allocated. Fix these in the column {heading}, or name other dates with ",
                suggest_options(assigned_on=...),
                ":\n",
                format_lines(problems),
            )
        if dates:
            first, last = min(dates.values()), max(dates.values())
            self._table.notes.append(f"Read the dates of allocation from {heading}: {first} to {last}.")
        if undated_ids:
            self._table.notes.append(
                f"{heading} is blank for {format_count(len(undated_ids), 'subject')}: {format_list(undated_ids, 5)}. "
                "Until a date is given, days count from the day of entry."
            )
        return dates


def _infer_date_columns(table: Table, design: Design) -> list[int]:
    """Return the only column that is named like a date of allocation, if any. A trial with due dates requires it."""
    indexes = [index for index, heading in enumerate(table.columns) if _DATE_HEADING.fullmatch(simplify_name(heading))]
    has_due_dates = any(outcome.due_days is not None or outcome.horizon_days for outcome in design.outcomes)
    if len(indexes) > 1 or (has_due_dates and not indexes):
        raise TableError(
            "When were these arms given? Follow-up counts from that day. Give one date as YYYY-MM-DD, or a column, "
            "with ",
            suggest_options(assigned_on=...),
            f": {table.format_headings(indexes or table.user_columns)}.",
        )
    return indexes
